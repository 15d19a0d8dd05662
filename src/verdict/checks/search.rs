//! A search must find a good load, and not be limited by the client.

use crate::measure::figure::number;
use crate::measure::{Ending, ProbeOutcome};
use crate::plan::{Load, Stage};
use crate::query::{Bracket, Case};
use crate::verdict::message;
use crate::verdict::outcome::{Problem, ReasonCode, Verdict};

pub fn problems(case: Case) -> Vec<Problem> {
    let searches = case.plan.stages.iter().filter(|stage| matches!(stage.load, Load::Search(_)));
    let searches = searches.filter(|_| case.recording.ending == Ending::Complete);
    searches.flat_map(|stage| case.plan.targets.iter().filter_map(move |it| problem(case, stage, &it.name))).collect()
}

fn problem(case: Case, stage: &Stage, target: &str) -> Option<Problem> {
    let bracket = Bracket::new(case.recording, target, &stage.name);
    let limited = bracket.undecided().filter(|probe| probe.client_limited).min_by(|a, b| a.load.total_cmp(&b.load));
    let lowest = bracket.probes.iter().copied().min_by(|a, b| a.load.total_cmp(&b.load));
    let (finding, probe, reason) = match (limited, bracket.good, bracket.undecided().last()) {
        (Some(probe), ..) => ("was limited by the client", Some(probe), Some(ReasonCode::ClientLimit)),
        (_, Some(_), _) => return None,
        (_, None, Some(probe)) if probe.outcome == ProbeOutcome::Good => {
            ("could not show any load to be good", Some(probe), Some(ReasonCode::StageCut))
        }
        (_, None, Some(probe)) => ("could not show any load to be good", Some(probe), Some(ReasonCode::WeakProbe)),
        (_, None, None) if lowest.is_none() => ("sent no probe", None, Some(ReasonCode::NothingSent)),
        (_, None, None) => ("found no good load", lowest, None),
    };
    let on = message::on_target(case.plan.if_several(target));
    let why = probe.map(|probe| match probe.outcome {
        ProbeOutcome::Good => format!("; it ended before a longer probe could confirm {}", number(probe.load)),
        _ => format!("; at {}, {}", number(probe.load), probe.reasons.join("; ")),
    });
    let message = format!("search `{}`{on} {finding}{}", stage.name, why.unwrap_or_default());
    let help = probe.and_then(|probe| probe.help.clone()).or(reason.map(|code| message::remedy(code).to_owned()));
    let verdict = if reason.is_some() { Verdict::Inconclusive } else { Verdict::Fail };
    Some(Problem { help, reason, ..Problem::new(verdict, message).at(&stage.quote) })
}
