//! The probes of a search, each drained and judged before the next is chosen.

use super::sender::{ProbeStep, Sender};
use crate::control;
use crate::engine::active_stage::ActiveProbe;
use crate::engine::driver::{Halt, client_error};
use crate::measure::{Doubt, Probe, ProbeOutcome};
use crate::plan::Search;

pub async fn run(sender: &mut Sender, index: usize, search: &Search) -> Result<(), Halt> {
    let stage = sender.plan.stages[index].clone();
    let first = sender.driver.recording.probes.len();
    let mut was_held_back = false;
    loop {
        let probes = &sender.driver.recording.probes[first..];
        let next = if was_held_back { control::confirmation(probes) } else { control::next_probe(search, probes) };
        let Some(next) = next else { break };
        let number = (sender.driver.recording.probes.len() - first) as u32;
        if sender.requests_left == Some(0) {
            return Err(Halt::Undelivered(Doubt::SearchCut { stage: stage.name }));
        }
        if number > 0 {
            sender.pause().await?;
        }
        sender.send_whole(index, &next.stage(search, &stage), Some(ProbeStep { number, probe: next })).await?;
        sender.drain().await?;
        // A `require` on a server's counter needs a reading after the probe's last reply.
        sender.scrape().await?;
        let evidence = sender.driver.read_back()()?;
        let stalls = sender.driver.stalls.stalls();
        let Some(active) = sender.driver.stages.last_mut() else { break };
        let Some(ActiveProbe { judge, .. }) = active.probe.take() else { break };
        let probe = judge.finish(&active.span(), stalls, &*evidence);
        let probe = probe.map_err(|error| Halt::Ended(client_error(error)))?;
        if active.was_held_back() {
            // The probe did not offer its load, so it says nothing about the server. Nor would a higher one.
            let reasons = vec!["the target's `max_rate` held its load back".into()];
            let outcome = ProbeOutcome::Inconclusive;
            sender.driver.recording.probes.push(Probe { outcome, reasons, help: None, ..probe });
            was_held_back = true;
            continue;
        }
        sender.driver.recording.probes.push(probe);
    }
    Ok(())
}
