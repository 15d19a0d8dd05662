//! Notices when benchrun's own cores are full. Replies then wait to be read.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::measure::Moment;

const FULL: f64 = 0.95;
const SHORTEST_REPORTED: Duration = Duration::from_secs(2);

pub struct CpuMonitor {
    threads: usize,
    last: Option<(Moment, Duration)>,
    full_for: Duration,
}

pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

impl CpuMonitor {
    pub fn new(threads: usize) -> Self {
        Self { threads, last: None, full_for: Duration::ZERO }
    }

    /// `cpu` is the process's CPU time so far.
    pub fn observe(&mut self, now: Moment, cpu: Duration) {
        let Some((then, cpu_then)) = self.last.replace((now, cpu)) else { return };
        if cpu.saturating_sub(cpu_then) >= (now - then).mul_f64(FULL * self.threads as f64) {
            self.full_for += now - then;
        }
    }

    pub fn warning(&self) -> Option<String> {
        (self.full_for >= SHORTEST_REPORTED).then(|| {
            format!(
                "the client had no CPU to spare for {:.0}s, so latencies may include its own delay in reading; \
                 give benchrun more cores, or split the load with `--shard`",
                self.full_for.as_secs_f64()
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_full_cores_draw_a_warning() {
        let warning = |threads, cpu_ms_each_second: u64| {
            let mut cpu_monitor = CpuMonitor::new(threads);
            for second in 0..4 {
                cpu_monitor.observe(
                    Moment::from_micros(second * 1_000_000),
                    Duration::from_millis(second * cpu_ms_each_second),
                );
            }
            cpu_monitor.warning()
        };
        assert!(warning(1, 990).is_some_and(|text| text.contains("for 3s")));
        assert_eq!([warning(1, 900), warning(2, 990)], [None, None]);
    }
}
