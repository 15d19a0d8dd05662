//! A scenario's clock, and a timer finer than tokio's, which rounds up to a millisecond.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use crate::measure::Moment;

/// The CPU time that this process has used.
pub fn cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// It reads zero until it is started, so that setting up is never measured.
#[derive(Clone)]
pub struct Clock {
    origin: Arc<OnceLock<Origin>>,
    start_at: Option<DateTime<Utc>>,
}

/// Moment zero, on the monotonic clock and on the wall clock.
#[derive(Clone, Copy)]
struct Origin {
    instant: Instant,
    time: DateTime<Utc>,
}

impl Clock {
    pub fn new(start_at: Option<DateTime<Utc>>) -> Self {
        Self { origin: Arc::default(), start_at }
    }

    /// One that has been running since `time`.
    pub fn started_at(time: DateTime<Utc>) -> Self {
        let now = Origin::now();
        let elapsed = (now.time - time).to_std().unwrap_or_default();
        let instant = now.instant.checked_sub(elapsed).unwrap_or(now.instant);
        Self { origin: Arc::new(Origin { instant, time }.into()), start_at: None }
    }

    /// Starts it now, or at `start_at` if that is still to come. Returns the wall-clock time of moment zero.
    pub async fn start(&self) -> DateTime<Utc> {
        if self.origin.get().is_none() {
            let now = Origin::now();
            let wait = self.start_at.and_then(|time| (time - now.time).to_std().ok()).unwrap_or_default();
            sleep_until(now.instant + wait).await;
            self.origin.get_or_init(|| Origin { instant: now.instant + wait, time: now.time + wait });
        }
        self.origin().time
    }

    pub fn now(&self) -> Moment {
        Moment::default() + self.origin.get().map_or(Duration::ZERO, |origin| origin.instant.elapsed())
    }

    pub fn instant(&self, moment: Moment) -> Instant {
        self.origin().instant + (moment - Moment::default())
    }

    /// Rounded up, so that a timer that is set for the moment does not fire before the instant.
    pub fn moment_of_instant(&self, instant: Instant) -> Moment {
        Moment::default() + (instant.saturating_duration_since(self.origin().instant) + Duration::from_nanos(999))
    }

    pub fn moment_of_time(&self, time: DateTime<Utc>) -> Moment {
        Moment::default() + (time - self.origin().time).to_std().unwrap_or_default()
    }

    fn origin(&self) -> Origin {
        self.origin.get().copied().unwrap_or_else(Origin::now)
    }
}

impl Origin {
    fn now() -> Self {
        Self { instant: Instant::now(), time: Utc::now() }
    }
}

/// A precise sleep. It holds a timerfd only for its last few milliseconds, so thousands may wait at once.
pub async fn sleep_until(deadline: Instant) {
    const PRECISE_PART: Duration = Duration::from_millis(3);
    if deadline > Instant::now() + PRECISE_PART {
        tokio::time::sleep_until((deadline - PRECISE_PART).into()).await;
    }
    if deadline > Instant::now() {
        match Timer::new() {
            Ok(mut timer) => timer.wait_until(deadline).await,
            Err(_) => tokio::time::sleep_until(deadline.into()).await,
        }
    }
}

pub use timer::Timer;

#[cfg(target_os = "linux")]
mod timer {
    use rustix::time::{
        Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
    };
    use tokio::net::unix::pipe::Receiver;

    use super::*;

    /// It wakes through the same queue as the sockets, even for a deadline that has passed. So a sender that is
    /// behind cannot starve the readers, and the lateness of a wake-up shows how late tokens are being read.
    pub struct Timer {
        /// The timerfd. tokio's pipe type is the only way to watch it without `unsafe`.
        file: Receiver,
        armed_for: Option<Instant>,
    }

    impl Timer {
        pub fn new() -> io::Result<Self> {
            let file = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
            Ok(Self { file: Receiver::from_owned_fd_unchecked(file)?, armed_for: None })
        }

        /// Dropping the future and asking for the same deadline again costs nothing.
        pub async fn wait_until(&mut self, deadline: Instant) {
            if self.try_wait_until(deadline).await.is_err() {
                tokio::time::sleep_until(deadline.into()).await;
            }
            self.armed_for = None;
        }

        async fn try_wait_until(&mut self, deadline: Instant) -> io::Result<()> {
            loop {
                let now = Instant::now();
                let has_fired = self.armed_for.is_some_and(|armed| armed.max(deadline) <= now);
                if self.armed_for != Some(deadline) && !has_fired {
                    // A wait of zero would disarm it.
                    let wait = deadline.saturating_duration_since(now).max(Duration::from_nanos(1));
                    let it_value = Timespec::try_from(wait).map_err(io::Error::other)?;
                    let once = Itimerspec { it_value, it_interval: Timespec::default() };
                    timerfd_settime(&self.file, TimerfdTimerFlags::empty(), &once)?;
                    self.armed_for = Some(deadline);
                }
                self.file.readable().await?;
                // Arming resets the count of expiries, so the file need not be read: this only clears its readiness.
                let _ = self.file.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
                self.armed_for = None;
                if Instant::now() >= deadline {
                    return Ok(());
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod timer {
    use super::*;

    /// Without timerfd, sends are up to two milliseconds late, which `lag` shows.
    pub struct Timer;

    impl Timer {
        pub fn new() -> io::Result<Self> {
            Ok(Self)
        }

        pub async fn wait_until(&mut self, deadline: Instant) {
            tokio::task::yield_now().await;
            if deadline > Instant::now() {
                tokio::time::sleep_until(deadline.into()).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_timer_never_wakes_early_even_after_a_dropped_wait() {
        let mut timer = Timer::new().unwrap();
        for micros in [0, 50, 700, 2_500] {
            let dropped = Instant::now() + Duration::from_micros(20);
            let _ = futures_util::FutureExt::now_or_never(timer.wait_until(dropped));
            tokio::time::sleep(Duration::from_millis(1)).await;
            let deadline = Instant::now() + Duration::from_micros(micros);
            timer.wait_until(deadline).await;
            assert!(Instant::now() >= deadline);
        }
    }

    #[tokio::test]
    async fn moment_zero_is_the_start_time_that_was_asked_for() {
        let asked = Utc::now() + Duration::from_millis(30);
        let clock = Clock::new(Some(asked));
        assert_eq!(clock.now(), Moment::default());
        assert!(clock.start().await >= asked);
        assert!(Utc::now() >= asked);
    }
}
