//! One look for `until = decided`: judges what has been recorded, on a thread of its own while any load goes on.

use std::thread;

use tokio::sync::oneshot;

use super::sender::Sender;
use crate::control::EndedPart;
use crate::engine::driver::{Halt, client_error};
use crate::measure::{Ending, Evidence};
use crate::query::Case;
use crate::summary::AssertionResult;

/// Whether every assertion that sees the stage with this index is decided for the sender's targets.
/// The verdict's own bounds stay valid however often they are looked at.
pub async fn is_decided(sender: &mut Sender, index: usize) -> Result<bool, Halt> {
    let (driver, stage) = (&mut sender.driver, &sender.plan.stages[index]);
    let rules: Vec<_> = sender.plan.assertions.iter().filter(|rule| rule.sees(stage)).cloned().collect();
    let plan = sender.plan.clone();
    let targets: Vec<_> = sender.destinations.iter().map(|it| it.context.server.target.name.clone()).collect();

    let read_back = driver.read_back();
    let mut recording = driver.snapshot();
    let unended = driver.stages.last().map(|block| {
        let next = (block.block_first.unwrap_or(0) + block.span.started, sender.clock.now());
        driver.oldest_in_flight().unwrap_or(next)
    });
    let judge = sender.judge.clone();
    let look = move || {
        let whole = read_back()?;
        let ended = unended.and_then(|(index, due)| EndedPart::cut(&mut recording, &*whole, index, due));
        let evidence: &dyn Evidence = if let Some(ended) = &ended { ended } else { &*whole };
        let result = judge(Case { plan: &plan, recording: &recording, evidence });
        let assertions = result.map_err(|error| Halt::Ended(client_error(error)))?.assertions;
        let is_ours = |it: &&AssertionResult| it.target.as_ref().is_none_or(|target| targets.contains(target));
        let sees_stage =
            |it: &&AssertionResult| rules.iter().any(|rule| (&rule.quote, &rule.stage) == (&it.source, &it.stage));
        Ok(assertions.iter().filter(is_ours).filter(sees_stage).all(AssertionResult::is_decided))
    };
    let (reply, answer) = oneshot::channel();
    let spawned = thread::Builder::new().name("look".into()).spawn(move || drop(reply.send(look())));
    spawned.map_err(|error| Halt::Ended(client_error(error)))?;
    let answer = driver.run_during(answer).await?;
    answer.map_err(|_| Halt::Ended(Ending::Broken("the thread that judges the run so far failed".into())))?
}
