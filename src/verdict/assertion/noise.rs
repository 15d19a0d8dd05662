//! The noise of a formula's operands: sampling within each run, and drift between runs. Gates and `compare` share it.
//!
//! Where a formula has the same figure of two runs or targets, their noise is split in two. What they share moves both
//! together, so it cancels out of a ratio and stays in a limit such as `max(a, b) < 1s`. The rest is a [`Pair`]'s.

use itertools::Itertools;

use super::pair::Pair;
use super::propagation::{Measured, Operands, propagate};
use crate::plan::{Range, Scenario};
use crate::query::FigureNoise;
use crate::stats::{Blocks, Scale, confidence_at_look, normal};
use crate::verdict::outcome::Test;

/// Each figure that is paired doubles the work, so any further ones in a formula are taken as unpaired.
const MOST_PAIRED_FIGURES: usize = 6;
/// Stands for shared noise that nothing bounds. It must be finite to cancel out of a ratio.
const FARTHEST_SHIFT: f64 = 20.0;

/// The standard deviation of a figure on an unchanged server, as a share of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drift {
    between_runs: f64,
    between_targets: f64,
}

impl Drift {
    pub const DEFAULT: Self = Self { between_runs: Scenario::DEFAULT_DRIFT, between_targets: Scenario::DEFAULT_DRIFT };

    pub fn of(plan: &Scenario) -> Self {
        Self { between_runs: plan.drift_between_runs(), between_targets: plan.drift_between_targets() }
    }

    /// For a formula of these operands. Figures of one run and target drift together.
    fn among<'m, 'a: 'm>(self, operands: impl Iterator<Item = &'m Measured<'a>> + Clone) -> f64 {
        if !operands.clone().map(|it| it.scope.baseline).all_equal() {
            self.between_runs
        } else if !operands.map(|it| &it.scope.target).all_equal() {
            self.between_targets
        } else {
            0.0
        }
    }
}

pub struct Noise<'o, 'a> {
    operands: &'o Operands<'a>,
    /// That of each operand which is not paired.
    drift: f64,
    roles: Vec<Role>,
    groups: Vec<usize>,
}

enum Role {
    Alone,
    /// It is the figure at this position, which others are paired with.
    Anchor(usize),
    PairedWith(usize, Pair),
}

/// The ranges of the operands at one confidence.
pub struct NoisyRanges<'n> {
    groups: &'n [usize],
    /// Without and with the noise that is not shared, for each way in which shared noise may have moved them.
    cases: Vec<[Vec<Range>; 2]>,
}

impl NoisyRanges<'_> {
    pub fn of(&self, formula: impl Fn(&[Range]) -> Range) -> Range {
        let results = self.cases.iter().map(|[exact, noisy]| propagate(exact, noisy, self.groups, &formula));
        results.reduce(Range::union).unwrap_or(Range::ANY)
    }

    /// The same, with shared noise left as it was measured.
    pub fn of_unshifted(&self, formula: impl Fn(&[Range]) -> Range) -> Range {
        let [exact, noisy] = &self.cases[0];
        propagate(exact, noisy, self.groups, &formula)
    }

    pub fn are_bounded(&self) -> bool {
        self.cases[0][1].iter().all(|range| range.high.is_finite())
    }
}

impl<'o, 'a> Noise<'o, 'a> {
    pub fn new(operands: &'o Operands<'a>, drift: Drift) -> Self {
        let roles = roles(operands.all(), drift);
        let groups = dependent_groups(operands.all(), &roles);
        let has_spread = operands.all().iter().filter_map(noise_of).any(|noise| noise.spread.is_some());
        // A reference's spread takes the place of drift between it and this run.
        let drifting = operands.all().iter().filter(|it| !(has_spread && it.scope.baseline));
        Self { operands, drift: drift.among(drifting), roles, groups }
    }

    /// Each operand's sampling noise alone, as if it were in no comparison.
    pub fn of_each_alone(operands: &'o Operands<'a>) -> Self {
        let roles: Vec<_> = operands.all().iter().map(|_| Role::Alone).collect();
        Self { operands, drift: 0.0, groups: dependent_groups(operands.all(), &roles), roles }
    }

    pub fn exists(&self) -> bool {
        let is_noisy = |noise: &FigureNoise| {
            !matches!(noise.blocks, Blocks::Exact(_)) || noise.spread.is_some() || self.has_drift()
        };
        self.operands.all().iter().filter_map(noise_of).any(is_noisy)
    }

    pub fn has_drift(&self) -> bool {
        self.drift > 0.0
    }

    /// `None` if the operands are all of one run and target.
    pub fn test(&self) -> Option<Test> {
        let all = self.operands.all();
        let of_operand = |(operand, role): (&Measured, &Role)| match role {
            Role::PairedWith(_, pair) => Some(pair.test()),
            Role::Alone => noise_of(operand).map(|it| if it.spread.is_some() { Test::History } else { Test::Unpaired }),
            Role::Anchor(_) => None,
        };
        let is_one_side = all.iter().map(|it| (it.scope.baseline, &it.scope.target)).all_equal();
        all.iter().zip(&self.roles).filter_map(of_operand).max().filter(|_| !is_one_side)
    }

    /// The confidence that its bounds need, for a verdict to have `confidence`. It is higher if a stage may stop early.
    pub fn at_this_look(&self, confidence: f64) -> f64 {
        let of_this_run = self.operands.all().iter().filter(|it| !it.scope.baseline).filter_map(noise_of);
        let budget_used = of_this_run.filter_map(|noise| noise.budget_used).reduce(f64::min);
        budget_used.map_or(confidence, |used| confidence_at_look(confidence, used))
    }

    /// In runs `growth` times as long.
    pub fn ranges(&self, confidence: f64, growth: f64) -> NoisyRanges<'_> {
        let shifts = anchors(&self.roles).map(|anchor| self.shared_shifts(anchor, confidence, growth));
        let shifted = shifts.multi_cartesian_product().filter(|shifts| !shifts.is_empty());
        let reaches: Vec<_> =
            (0..self.roles.len()).map(|position| self.own_reach(position, confidence, growth)).collect();
        let case = |shifts: Vec<Shift>| {
            let exact: Vec<_> = (0..self.roles.len()).map(|position| self.shifted(position, &shifts)).collect();
            let noisy = exact.iter().zip(&reaches).map(|(range, reach)| reach.around(*range)).collect();
            [exact, noisy]
        };
        NoisyRanges { groups: &self.groups, cases: [Vec::new()].into_iter().chain(shifted).map(case).collect() }
    }

    /// The noise that an operand shares with no other.
    fn own_reach(&self, position: usize, confidence: f64, growth: f64) -> Reach {
        match &self.roles[position] {
            Role::Alone => self.whole_reach(position, confidence, growth),
            Role::Anchor(_) => Reach::NONE,
            Role::PairedWith(_, pair) => {
                let reach = pair.reach(confidence, growth);
                Reach { scale: pair.scale, below: reach, above: reach }
            }
        }
    }

    fn whole_reach(&self, position: usize, confidence: f64, growth: f64) -> Reach {
        let operand = &self.operands.all()[position];
        let Some((noise, value)) = noise_of(operand).zip(operand.estimate.value) else { return Reach::NONE };
        let (low, high) = noise.blocks.bounds(confidence, growth);
        let (drift_below, drift_above) = match noise.spread {
            Some(spread) => {
                let moved = |sign: f64| spread.scale.moved(value, sign * spread.reach(confidence));
                (value - moved(-1.0), moved(1.0) - value)
            }
            None => {
                let reach = normal(confidence) * self.drift * noise.drift_scale / (noise.runs as f64).sqrt();
                (reach, reach)
            }
        };
        let (below, above) = ((value - low).max(0.0), (high - value).max(0.0));
        Reach { scale: Scale::Linear, below: below.hypot(drift_below), above: above.hypot(drift_above) }
    }

    /// The two ends of an anchor's noise, which the operands that are paired with it share.
    fn shared_shifts(&self, anchor: usize, confidence: f64, growth: f64) -> [Shift; 2] {
        let operand = &self.operands.all()[anchor];
        let value = operand.estimate.value.unwrap_or(0.0);
        let scale = if operand.measure.is_share() || value <= 0.0 { Scale::Linear } else { Scale::Logarithmic };
        let bounds = self.whole_reach(anchor, confidence, growth).around(Range::point(value));
        let distance = |end| scale.distance(value, end).clamp(-FARTHEST_SHIFT, FARTHEST_SHIFT);
        [bounds.low, bounds.high].map(|end| Shift { anchor, scale, distance: distance(end) })
    }

    fn shifted(&self, position: usize, shifts: &[Shift]) -> Range {
        let range = self.operands.ranges()[position];
        let (Role::Anchor(anchor) | Role::PairedWith(anchor, _)) = self.roles[position] else { return range };
        let Some(Shift { scale, distance, .. }) = shifts.iter().find(|shift| shift.anchor == anchor) else {
            return range;
        };
        Range::new(scale.moved(range.low, *distance), scale.moved(range.high, *distance))
    }
}

#[derive(Clone, Copy)]
struct Shift {
    anchor: usize,
    scale: Scale,
    distance: f64,
}

/// How far noise may have moved a figure.
struct Reach {
    scale: Scale,
    below: f64,
    above: f64,
}

impl Reach {
    const NONE: Self = Self { scale: Scale::Linear, below: 0.0, above: 0.0 };

    fn around(&self, range: Range) -> Range {
        range.union(Range::new(self.scale.moved(range.low, -self.below), self.scale.moved(range.high, self.above)))
    }
}

fn noise_of<'m>(operand: &'m Measured) -> Option<&'m FigureNoise> {
    operand.estimate.noise.as_deref()
}

fn anchors(roles: &[Role]) -> impl Iterator<Item = usize> {
    roles.iter().filter_map(|role| if let Role::Anchor(anchor) = role { Some(*anchor) } else { None }).unique()
}

/// A baseline's figures are the first to become anchors, since only they may have a spread.
fn roles(operands: &[Measured], drift: Drift) -> Vec<Role> {
    let mut roles: Vec<_> = operands.iter().map(|_| Role::Alone).collect();
    for anchor in (0..operands.len()).sorted_by_key(|&position| !operands[position].scope.baseline) {
        let (before, is_free) = (&operands[anchor], |position: &usize| matches!(roles[*position], Role::Alone));
        if !is_free(&anchor) || anchors(&roles).count() == MOST_PAIRED_FIGURES {
            continue;
        }
        let role_of = |position: usize| {
            let after = &operands[position];
            if after.measure == before.measure && after.scope == before.scope {
                return Some((position, Role::Anchor(anchor)));
            }
            let pair = Pair::new(before, after, drift.among([before, after].into_iter()))?;
            let has_own_spread = noise_of(after).is_some_and(|noise| noise.spread.is_some());
            (!has_own_spread).then_some((position, Role::PairedWith(anchor, pair)))
        };
        let found: Vec<_> = (0..operands.len()).filter(is_free).filter_map(role_of).collect();
        if found.iter().any(|(_, role)| matches!(role, Role::PairedWith(..))) {
            found.into_iter().for_each(|(position, role)| roles[position] = role);
        }
    }
    roles
}

/// A label for each operand, the same for those that may err together: they share requests, or each is half of a pair.
fn dependent_groups(operands: &[Measured], roles: &[Role]) -> Vec<usize> {
    let is_paired = |position: usize| matches!(roles[position], Role::PairedWith(..));
    let mut groups: Vec<usize> = (0..operands.len()).collect();
    for (a, b) in (0..operands.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        if !operands[a].scope.is_independent_of(&operands[b].scope) || (is_paired(a) && is_paired(b)) {
            let (from, to) = (groups[a], groups[b]);
            groups.iter_mut().filter(|group| **group == from).for_each(|group| *group = to);
        }
    }
    groups
}
