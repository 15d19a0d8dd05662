//! A Prometheus histogram of durations.

use std::time::Duration;

/// In seconds.
const BOUNDS: [f64; 14] = [0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 60.0, f64::INFINITY];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Histogram {
    /// For each bound, the observations up to it.
    cumulative: [u64; BOUNDS.len()],
    sum_s: f64,
}

impl Histogram {
    pub fn observe(&mut self, time: Duration) {
        let seconds = time.as_secs_f64();
        self.sum_s += seconds;
        self.cumulative[BOUNDS.partition_point(|bound| *bound < seconds)..].iter_mut().for_each(|count| *count += 1);
    }

    pub fn render(&self, name: &str, labels: &str) -> String {
        let bucket = |(bound, count): (&f64, u64)| {
            let bound = if bound.is_finite() { format!("{bound:?}") } else { "+Inf".into() };
            format!("{name}_bucket{{{labels},le=\"{bound}\"}} {count}\n")
        };
        let buckets: String = BOUNDS.iter().zip(self.cumulative).map(bucket).collect();
        let count = self.cumulative[BOUNDS.len() - 1];
        format!("{buckets}{name}_sum{{{labels}}} {:?}\n{name}_count{{{labels}}} {count}\n", self.sum_s)
    }
}
