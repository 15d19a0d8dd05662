//! Judges a scenario's assertions, with its baseline, and gives them as a result holds them.

use itertools::Itertools;

use super::causes::FailedAssertion;
use super::overview::Overview;
use super::result::{AssertionResult, BaselineResult, Quantiles};
use crate::plan::Scenario;
use crate::query::{Answer, Listener, Missing, Outlook, Reason};
use crate::verdict::{Baseline, Finding, Placed, Problem, Queries, Results, Verdict, message};

pub struct Assertions<'a> {
    pub results: Vec<AssertionResult>,
    /// The rules that were not skipped.
    pub judged: Vec<Placed<'a>>,
    pub failures: Vec<FailedAssertion>,
    pub baseline: Option<BaselineResult>,
    pub baseline_curves: Vec<Quantiles>,
    /// Why the baseline is not shown, unless an assertion says so.
    pub warning: Option<String>,
}

impl<'a> Assertions<'a> {
    /// `answers` are those of `judged` to the queries of `rules`.
    pub fn judge(
        plan: &Scenario,
        judged: Results,
        baseline: Baseline,
        rules: Vec<Placed<'a>>,
        mut queries: Queries<'a>,
        answers: Vec<Answer>,
    ) -> Self {
        if let Baseline::History(_) = baseline {
            queries.ask_baseline_for_recoveries();
        }
        let mut overview =
            if let Baseline::Found(Results::Run(case)) = baseline { Some(Overview::new(case)) } else { None };
        let listeners = overview.iter_mut().map(|overview| overview as &mut dyn Listener).collect();
        let (of_baseline, defect) = baseline.answer(judged, (plan, &rules), &queries.of_baseline, listeners);
        let findings = queries.findings(plan, &rules, [answers, of_baseline]);
        let (shown, baseline_curves) = match (baseline, overview) {
            _ if defect.is_some() => (None, Vec::new()),
            (Baseline::Found(Results::Run(case)), Some(overview)) => {
                let figures = overview.finish();
                let name = |of: &str| case.plan.if_several(of).map_or("baseline".into(), |of| format!("baseline {of}"));
                let curves = figures.distributions.into_iter().map(|it| Quantiles { of: name(&it.of), ..it }).collect();
                let (metrics, targets, timelines) = (figures.metrics, figures.targets, figures.timelines);
                (
                    Some(BaselineResult { started_at: Some(case.recording.started_at), metrics, targets, timelines }),
                    curves,
                )
            }
            (Baseline::Found(Results::External(it)), _) => (
                Some(BaselineResult { started_at: it.started_at, metrics: it.metrics(), ..BaselineResult::default() }),
                Vec::new(),
            ),
            _ => (None, Vec::new()),
        };
        let is_reported = findings.iter().any(|finding| matches!(finding.missing, Some(Missing::Unusable(_))));
        let failures = findings.iter().enumerate().filter_map(FailedAssertion::of).collect();
        let results: Vec<_> = rules.iter().zip(findings).map(|(rule, finding)| result(plan, rule, finding)).collect();
        let judged = rules.into_iter().zip(&results).filter(|(_, it)| !it.skipped).map(|(rule, _)| rule).collect();
        Self { results, judged, failures, baseline: shown, baseline_curves, warning: defect.filter(|_| !is_reported) }
    }

    /// The scenario's verdict, and whether it passes only because every assertion was skipped.
    pub fn verdict(&self, problems: &[Problem]) -> (Verdict, bool) {
        let verdicts = problems.iter().map(|it| it.verdict).chain(self.results.iter().map(|it| it.verdict));
        let verdict = verdicts.max().unwrap_or(Verdict::Pass);
        (verdict, verdict == Verdict::Pass && self.judged.is_empty() && !self.results.is_empty())
    }
}

fn result(plan: &Scenario, placed: &Placed, finding: Finding) -> AssertionResult {
    let (rule, reason) = (placed.rule, finding.reason.as_ref().map(message::code));
    AssertionResult {
        text: rule.text.clone(),
        line: rule.quote.line,
        stage: rule.stage.clone(),
        tenant: rule.tenant.clone(),
        target: placed.own_target().and_then(|target| plan.if_several(target)).map(String::from),
        verdict: finding.verdict,
        skipped: finding.is_excused(),
        measured: finding.measured.and_then(|side| side.value),
        limit: finding.limit.and_then(|side| side.value),
        unit: finding.unit,
        count: finding.count,
        range: finding.measured.map(|side| side.range.into()),
        coverage: finding.coverage,
        interval: finding.interval,
        reason,
        help: reason.map(|code| message::remedy(code).to_owned()),
        test: finding.test,
        smallest_change: match finding.reason {
            Some(Reason::Noise { smallest_change, .. }) => smallest_change,
            _ => None,
        },
        requests_needed: match finding.reason {
            Some(Reason::Noise { outlook: Outlook::Requests { more, .. }, .. }) => Some(more),
            _ => None,
        },
        detail: finding.detail(),
        warnings: finding.warnings.into_iter().unique().collect(),
        what_changed: None,
        worst_requests: Vec::new(),
        source: rule.quote.clone(),
    }
}
