//! Notices when benchrun's own cores are full. Replies then wait to be read.

use std::time::Duration;

use crate::measure::Moment;

const FULL: f64 = 0.95;

pub struct CpuMonitor {
    threads: usize,
    last: Option<(Moment, Duration)>,
}

impl CpuMonitor {
    pub fn new(threads: usize) -> Self {
        Self { threads, last: None }
    }

    /// The time of the last call, if the cores have been full since. `cpu` is the process's CPU time so far.
    pub fn full_since(&mut self, now: Moment, cpu: Duration) -> Option<Moment> {
        let (then, cpu_then) = self.last.replace((now, cpu))?;
        (cpu.saturating_sub(cpu_then) >= (now - then).mul_f64(FULL * self.threads as f64)).then_some(then)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_are_full_at_95_percent_of_all_threads() {
        let full_since = |threads, cpu_ms: u64| {
            let mut monitor = CpuMonitor::new(threads);
            monitor.full_since(1000.0.into(), Duration::ZERO);
            monitor.full_since(2000.0.into(), Duration::from_millis(cpu_ms))
        };
        assert_eq!([full_since(1, 990), full_since(1, 900), full_since(2, 990)], [Some(1000.0.into()), None, None]);
    }
}
