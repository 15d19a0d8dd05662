//! A stage in rounds. Each round sends one block to every target, and drains it before the next target's begins.
//!
//! With `interleave`, a block has that length. With only `until = decided` there is one target, and a block lasts until
//! a look finds the assertions decided. If the replies that were then in flight undo that, another block follows.

use std::time::Duration;

use super::look;
use super::sender::{Part, Sender};
use crate::control::Looks;
use crate::engine::driver::{Driver, Halt};
use crate::engine::schedule::scheduler::{Extent, Pace};
use crate::plan::{Load, Stage};

/// How far a stage has come, which is the same on every target at the end of a round.
#[derive(Clone, Copy, Default)]
struct Position {
    time: Duration,
    /// The index of the next request.
    requests: u64,
}

struct Rounds<'a> {
    sender: &'a mut Sender,
    index: usize,
    stage: Stage,
    /// The most requests that the stage may send to each target.
    limit: Option<u64>,
    /// For each lane. It is lent to the driver while the lane's block runs.
    paces: Vec<Option<Pace>>,
    position: Position,
    looks: Looks,
}

pub async fn run(sender: &mut Sender, index: usize) -> Result<(), Halt> {
    let stage = sender.plan.stages[index].clone();
    let paces = (0..sender.destinations.len())
        .map(|lane| Some(sender.pace(lane, sender.plan.first_load(index), &stage)))
        .collect();
    let (limit, position, looks) = (sender.request_limit(&stage), Position::default(), Looks::default());
    let mut rounds = Rounds { sender, index, stage, limit, paces, position, looks };
    let is_decided = rounds.send_all().await?;
    rounds.finish(is_decided);
    Ok(())
}

/// AB, BA, AB: over each two rounds, a steady drift of the machine costs every target the same.
fn order(round: u64, lanes: usize) -> impl Iterator<Item = usize> {
    (0..lanes).map(move |turn| if round.is_multiple_of(2) { turn } else { lanes - 1 - turn })
}

impl Rounds<'_> {
    /// True if it stopped early because the assertions were decided.
    async fn send_all(&mut self) -> Result<bool, Halt> {
        let mut rounds = 0;
        loop {
            self.send_round(rounds).await?;
            rounds += 1;
            if self.is_over() {
                return Ok(false);
            }
            let may_stop = match self.sender.plan.interleave {
                Some(_) => self.stage.until_decided && self.looks.take_after_round(rounds),
                None => true,
            };
            if may_stop && look::is_decided(self.sender, self.index).await? {
                return Ok(true);
            }
        }
    }

    async fn send_round(&mut self, round: u64) -> Result<(), Halt> {
        let Position { time: from, requests: first } = self.position;
        let time_left = self.stage.duration.map(|duration| duration.saturating_sub(from));
        let duration = [self.sender.plan.interleave, time_left].into_iter().flatten().min();
        let mut extent = Extent { from, duration, requests: self.limit.map(|limit| limit - first) };
        let mut reached = self.position;
        for (turn, lane) in order(round, self.paces.len()).enumerate() {
            let own = self.send_block(lane, extent).await?;
            // A closed loop's slower target leaves out the rest of its block, so that the next round is alike for all.
            reached.requests = reached.requests.max(own.requests);
            if turn == 0 {
                reached.time = own.time;
            }
            if self.counts_only_requests() {
                extent = Extent { from, duration: None, requests: Some(own.requests - first) };
            }
        }
        self.position = reached;
        Ok(())
    }

    /// Whether it is a closed loop that every target must see to its last request, however long that takes. The
    /// first target of a round then sets the size of the block.
    fn counts_only_requests(&self) -> bool {
        self.stage.duration.is_none()
            && matches!(&self.stage.load, Load::Concurrency { curve } if curve.formula.is_constant())
    }

    /// Returns how far it took the stage.
    async fn send_block(&mut self, lane: usize, extent: Extent) -> Result<Position, Halt> {
        let (pace, first) = (self.paces[lane].take().expect("the last block gave it back"), self.position.requests);
        let load = self.sender.plan.first_load(self.index);
        let part =
            Part { stage: &self.stage, load, destination: lane, pace, extent, block_first: Some(first), probe: None };
        self.sender.begin(self.index, vec![part]).await?;
        if self.sender.plan.interleave.is_none() {
            self.run_until_decided().await?;
        }
        self.sender.drain().await?;
        self.sender.scrape().await?;
        let scheduler = self.sender.driver.retire().expect("the block was the driver's last stage");
        let time = scheduler.position(self.sender.clock.now());
        let reached = Position { time, requests: first + scheduler.planned() };
        self.paces[lane] = Some(scheduler.into_pace());
        Ok(reached)
    }

    /// Looks while the load goes on, and ends the running block at the first look that decides.
    async fn run_until_decided(&mut self) -> Result<(), Halt> {
        let (clock, budget, first) = (self.sender.clock.clone(), self.budget(), self.position.requests);
        // `None` once the block has sent everything.
        let share_used = |driver: &Driver| {
            let block = driver.stages.last().filter(|block| !block.scheduler.is_finished())?;
            Some(budget(Position { time: block.scheduler.position(clock.now()), requests: first + block.span.started }))
        };
        loop {
            let next = self.looks.next_share();
            self.sender.driver.run_until(|driver| share_used(driver).is_none_or(|share| share >= next)).await?;
            let Some(share) = share_used(&self.sender.driver) else { return Ok(()) };
            self.looks.take_at_share(share);
            if look::is_decided(self.sender, self.index).await? {
                self.sender.driver.stages.last_mut().into_iter().for_each(|it| it.scheduler.end_early(clock.now()));
                return Ok(());
            }
        }
    }

    /// Gives the share of its `duration` or its `requests` that the stage has used at a position.
    fn budget(&self) -> impl Fn(Position) -> f64 + use<> {
        let (duration, limit) = (self.stage.duration, self.limit);
        move |Position { time, requests }| {
            let of_time = duration.map_or(0.0, |duration| time.div_duration_f64(duration));
            of_time.max(limit.map_or(0.0, |limit| requests as f64 / limit as f64))
        }
    }

    fn is_over(&mut self) -> bool {
        let Position { time, requests } = self.position;
        let has_run_out = match &mut self.paces[0] {
            Some(Pace::Open(timetable)) => !timetable.has_more() && timetable.end() < time + Duration::from_micros(1),
            _ => self.stage.duration.is_some_and(|duration| time >= duration),
        };
        has_run_out || self.limit.is_some_and(|limit| requests >= limit)
    }

    fn finish(self, is_decided: bool) {
        let decided_at = is_decided.then(|| self.budget()(self.position));
        // Later stages send the same requests wherever this one stopped, so that runs stay comparable.
        let planned = self.stage.planned_requests().filter(|_| is_decided).unwrap_or(0);
        let used = self.position.requests.max(planned.min(self.limit.unwrap_or(u64::MAX)));
        let cut_to = self.sender.use_up(self.index, &self.stage, used, self.position.time);
        for span in self.sender.driver.recording.spans.iter_mut().rev().take(self.paces.len()) {
            (span.cut_to, span.decided_at) = (cut_to, decided_at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_other_round_runs_backwards() {
        let rounds = |lanes| (0..3).flat_map(move |round| order(round, lanes)).collect::<Vec<_>>();
        assert_eq!(rounds(2), [0, 1, 1, 0, 0, 1]);
        assert_eq!(rounds(3), [0, 1, 2, 2, 1, 0, 0, 1, 2]);
    }
}
