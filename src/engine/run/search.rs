//! The probes of a search, each drained and judged before the next is chosen.

use super::sender::{ProbeStep, Sender};
use crate::control;
use crate::engine::active_stage::ActiveProbe;
use crate::engine::driver::{Halt, client_error};
use crate::measure::{Doubt, Probe, ProbeOutcome};
use crate::plan::{Search, Stage};

pub async fn run(sender: &mut Sender, index: usize, search: &Search) -> Result<(), Halt> {
    let stage = sender.plan.stages[index].clone();
    let first = sender.driver.recording.probes.len();
    while let Some(load) = control::next_probe(search, &sender.driver.recording.probes[first..]) {
        let number = (sender.driver.recording.probes.len() - first) as u32;
        if sender.requests_left == Some(0) {
            return Err(Halt::Undelivered(Doubt::SearchCut { stage: stage.name }));
        }
        if number > 0 {
            sender.pause().await?;
        }
        let probe_stage = Stage { load: search.probe_load(load), ..stage.clone() };
        sender.send_whole(index, &probe_stage, Some(ProbeStep { number, load })).await?;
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
            break;
        }
        sender.driver.recording.probes.push(probe);
    }
    Ok(())
}
