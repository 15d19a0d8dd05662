//! Statistics of a server's histogram, from the increase of its buckets. Each is a range, since a bucket does not say
//! where in it an observation lay.

use crate::measure::{Bucket, Histogram, nearest_rank};
use crate::plan::{Range, Statistic};
use crate::query::estimate::Estimate;
use crate::query::reason::Reason;

/// A measured time is never exactly a bucket's bound. So `< 500ms` can pass when the bucket ends at 0.5 s.
const INSIDE_BOUND: f64 = 1e-9;

/// Some observations that all lie in one range.
#[derive(Clone, Copy)]
struct Group {
    range: Range,
    count: f64,
}

/// What one series gained between two scrapes.
pub struct Observations {
    groups: Vec<Group>,
    sum: Option<f64>,
}

impl Observations {
    /// `None` if a bucket fell or changed its bounds, so that the two readings are not of one series.
    pub fn between(earlier: Option<&Histogram>, later: &Histogram, scale: f64, is_time: bool) -> Option<Self> {
        // A histogram that is new began empty.
        let (earlier, earlier_sum) = earlier.map_or((&[][..], Some(0.0)), |it| (&it.buckets[..], it.sum));
        let count_in = |buckets: &[Bucket], wanted: &Bucket| {
            buckets.iter().find(|bucket| bucket.up_to == wanted.up_to).map_or(0.0, |bucket| bucket.count)
        };
        if earlier.iter().any(|bucket| count_in(&later.buckets, bucket) < bucket.count) {
            return None;
        }
        let margin = if is_time { INSIDE_BOUND } else { 0.0 };
        let gained = |bucket: &Bucket| {
            let high = bucket.up_to.map_or(f64::INFINITY, |bound| bound * scale * (1.0 - margin));
            let low = (bucket.above * scale * (1.0 + margin)).min(high);
            Group { range: Range::new(low, high), count: bucket.count - count_in(earlier, bucket) }
        };
        Some(Self {
            groups: later.buckets.iter().map(gained).filter(|group| group.count > 0.0).collect(),
            sum: later.sum.zip(earlier_sum).map(|(later, earlier)| (later - earlier) * scale),
        })
    }

    pub fn count(&self) -> f64 {
        total_count(&self.groups)
    }
}

/// Whose load was on the server between two scrapes.
#[derive(Clone, Copy)]
pub struct Origin {
    /// The part of the time with load that belongs to the figure.
    pub share: f64,
    /// benchrun sent a burst after a stall of its own.
    pub had_burst: bool,
}

impl Origin {
    pub fn is_shared(self) -> bool {
        self.share < 1.0
    }
}

/// The observations of all the intervals that a figure rests on.
#[derive(Default)]
pub struct Spread {
    by_bucket: Groups,
    /// For the mean. Where the sum is known, an interval's observations all stand at their mean.
    by_sum: Groups,
}

#[derive(Default)]
struct Groups {
    own: Vec<Group>,
    /// Any number of these may be of other load.
    shared: Vec<Group>,
    /// `own`, with the observations of a burst as low as they might have been without it.
    without_bursts: Vec<Group>,
    /// All of them, each counted by the chance that it is the figure's.
    likely: Vec<Group>,
}

impl Spread {
    pub fn add(&mut self, observations: &Observations, origin: Origin) {
        let count = observations.count();
        let at_mean = observations.sum.map(|sum| [Group { range: Range::point(sum / count), count }]);
        let at_mean = at_mean.as_ref().map_or(&observations.groups[..], |group| group);
        self.by_bucket.add(&observations.groups, &observations.groups, origin);
        // The sum does not bound a part of the observations.
        self.by_sum.add(if origin.is_shared() { &observations.groups } else { at_mean }, at_mean, origin);
    }

    /// `None` if nothing was observed.
    pub fn estimate(&self, statistic: Statistic) -> Option<Estimate> {
        let groups = if statistic == Statistic::Mean { &self.by_sum } else { &self.by_bucket };
        if groups.likely.is_empty() {
            return None;
        }
        if statistic == Statistic::Sd {
            return Some(Estimate::unknown(Range::NOT_NEGATIVE, Reason::WideBuckets));
        }
        let (likely, of_own) = (likely_value(&groups.likely, statistic), range_of(&groups.own, &[], statistic));
        // It starts inside the range of its own observations, so that each cause is blamed only for what it adds.
        let mut estimate = Estimate::exact(likely.max(of_own.low).min(of_own.high), None);
        estimate.value = Some(likely);
        if !groups.own.is_empty() {
            estimate.widen(of_own, Reason::WideBuckets);
        }
        estimate.widen(range_of(&groups.own, &groups.shared, statistic), Reason::SharedScrapeInterval);
        estimate.widen(range_of(&groups.without_bursts, &groups.shared, statistic), Reason::ClientDelay);
        Some(estimate)
    }
}

impl Groups {
    fn add(&mut self, bounds: &[Group], likely: &[Group], origin: Origin) {
        likely.iter().for_each(|&group| merge(&mut self.likely, Group { count: group.count * origin.share, ..group }));
        for &group in bounds {
            let lowered = Group { range: Range { low: group.range.low.min(0.0), ..group.range }, ..group };
            let without_burst = if origin.had_burst { lowered } else { group };
            if origin.is_shared() {
                merge(&mut self.shared, without_burst);
            } else {
                merge(&mut self.own, group);
                merge(&mut self.without_bursts, without_burst);
            }
        }
    }
}

/// Buckets repeat from one interval to the next, and means do not.
fn merge(groups: &mut Vec<Group>, new: Group) {
    let is_bucket = new.range.low < new.range.high;
    match groups.iter_mut().take_while(|_| is_bucket).find(|group| group.range == new.range) {
        Some(group) => group.count += new.count,
        None => groups.push(new),
    }
}

/// The statistic is least with the lowest few of the shared groups, and greatest with the highest few.
fn range_of(own: &[Group], shared: &[Group], statistic: Statistic) -> Range {
    let extreme = |end: fn(Range) -> f64, lowest_first: bool| {
        let at_end = |group: &Group| Group { range: Range::point(end(group.range)), ..*group };
        let mut optional = sorted(shared.iter().map(at_end));
        if !lowest_first {
            optional.reverse();
        }
        let with_first =
            |taken: usize| own.iter().map(at_end).chain(optional[..taken].iter().copied()).collect::<Vec<_>>();
        let choices = (usize::from(own.is_empty())..=optional.len()).map(with_first);
        let values = choices.map(|groups| likely_value(&groups, statistic));
        values.reduce(if lowest_first { f64::min } else { f64::max })
    };
    let (low, high) = (extreme(|range| range.low, true), extreme(|range| range.high, false));
    Range::new(low.unwrap_or(0.0), high.unwrap_or(f64::INFINITY))
}

/// Like Prometheus, it takes a group's observations to be evenly spread, and those of the last bucket to be at its start.
fn likely_value(groups: &[Group], statistic: Statistic) -> f64 {
    let (groups, total) = (sorted(groups.iter().copied()), total_count(groups));
    let at = |Range { low, high }: Range, part: f64| if high.is_finite() { low + (high - low) * part } else { low };
    let rank = match statistic {
        Statistic::Min => total.min(1.0),
        Statistic::Percentile(percent) => (nearest_rank(percent, (total.round() as u64).max(1)) as f64).min(total),
        Statistic::Mean => return groups.iter().map(|group| at(group.range, 0.5) * group.count).sum::<f64>() / total,
        _ => total,
    };
    let (mut below, mut value) = (0.0, f64::NAN);
    for group in groups {
        if below < rank {
            value = at(group.range, ((rank - below) / group.count).min(1.0));
        }
        below += group.count;
    }
    value
}

fn sorted(groups: impl Iterator<Item = Group>) -> Vec<Group> {
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by(|a, b| a.range.high.total_cmp(&b.range.high));
    groups
}

fn total_count(groups: &[Group]) -> f64 {
    groups.iter().map(|group| group.count).sum()
}
