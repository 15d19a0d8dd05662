//! A scenario passes only if the load of its measured stages was delivered and recorded.

use crate::measure::Ending;
use crate::query::{Delivery, Reason};
use crate::verdict::message;
use crate::verdict::outcome::{Problem, Verdict};

pub fn problems(delivery: &Delivery) -> Vec<Problem> {
    let plan = delivery.case.plan;
    let mut problems = Vec::new();
    for (delivery, span) in delivery.all_loads() {
        let stage = delivery.stage(span);
        // A warm-up need not be perfect, and a probe is judged by itself. But no record of either may be lost.
        let counts =
            |reason: &&Reason| stage.is_some_and(|it| it.is_measured()) || matches!(reason, Reason::LostRecords { .. });
        let name = span_name(delivery, span);
        problems
            .extend(delivery.span_shortfalls(span).iter().filter(counts).map(|it| message::problem(it, Some(&name))));
    }
    let of_run = delivery.run_shortfalls();
    let is_ending = |reason: &&Reason| matches!(reason, Reason::Interrupted | Reason::Aborted | Reason::Broken);
    problems.extend(of_run.iter().filter(|reason| !is_ending(reason)).map(|reason| message::problem(reason, None)));
    if delivery.case.recording.ending != Ending::Complete || !of_run.is_empty() {
        return problems;
    }
    for target in plan.targets.iter().map(|target| target.name.as_str()) {
        for stage in delivery.skipped_stages(target).filter(|stage| stage.is_measured()) {
            let name = message::stage_name(&stage.name, plan.if_several(target));
            problems.push(message::problem(&Reason::NothingSent, Some(&name)).at(&stage.quote));
        }
        if problems.is_empty() && !measured_something(delivery, target) {
            let on = message::on_target(plan.if_several(target));
            let message = format!("nothing was measured{on}: no request came due outside a warm-up");
            problems.push(Problem::new(Verdict::Fail, message).at(&plan.quote));
        }
    }
    problems
}

fn measured_something(delivery: &Delivery, target: &str) -> bool {
    delivery.spans.iter().enumerate().any(|(index, delivered)| {
        delivered.span.target == target && delivered.requests > 0 && delivery.stage(index).is_some_and(|it| !it.warmup)
    })
}

pub fn span_name(delivery: &Delivery, span: usize) -> String {
    let span = delivery.span(span);
    let stage = message::stage_name(&span.stage, delivery.case.plan.if_several(&span.target));
    span.tenant.iter().map(|tenant| format!("tenant `{tenant}` in ")).chain([stage]).collect()
}
