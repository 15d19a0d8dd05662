//! Checks that a rule uses only metrics that a run of its scenario can measure.

use itertools::Itertools;

use crate::compile::problems::{Checked, suggest};
use crate::compile::targets::resolved::ResolvedTarget;
use crate::plan::{Dataset, Length, Load, Measure, Operand, Selector, Source, Stage, Stages, Task};
use crate::syntax::{Span, Verb};

/// Where a rule is written, which decides the metrics that it may use.
#[derive(Clone, Copy)]
pub struct RuleContext<'a> {
    /// `None` for an slo on its own, which could be used anywhere.
    pub parts: Option<&'a ScenarioParts<'a>>,
    pub stage: Option<&'a str>,
    pub tenant: Option<&'a str>,
    pub verb: Verb,
    pub within: Within,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Within {
    Whole,
    /// Under `every` or inside `recovery`.
    Window,
    /// Inside `attainment` or `goodput`.
    Request,
}

pub struct ScenarioParts<'a> {
    pub stages: &'a Stages,
    pub targets: &'a [ResolvedTarget],
    pub datasets: &'a [Dataset],
}

impl ScenarioParts<'_> {
    /// Checks an operand. If it needs a stage and only one fits, that stage is filled in.
    pub fn bind(&self, operand: &mut Operand, context: RuleContext, span: &Span) -> Checked<()> {
        self.check_selectors(&operand.selector, span)?;
        self.check_streaming(operand, span)?;
        self.check_deployment(operand, span)?;
        let stage = operand.selector.stage.as_deref().or(context.stage);
        let stage = stage.and_then(|name| self.stages.named(name));
        self.check_tenant(operand, stage, span)?;
        let is_search = |stage: &Stage| matches!(stage.load, Load::Search(_));
        let mut measured = self.stages.iter().filter(|stage| !stage.warmup && !is_search(stage));
        let text = &operand.text;
        let candidates: Vec<_> = match (&operand.measure, stage) {
            (Measure::Capacity, Some(stage)) if !is_search(stage) => {
                return Err(span
                    .error(format!("only a `search` has a `capacity`, and `{}` is a stage", stage.name))
                    .into());
            }
            (Measure::Recovery { .. }, Some(stage)) if is_search(stage) => {
                return Err(span.error(format!("`recovery` needs a stage, and `{}` is a search", stage.name)).into());
            }
            (_, Some(_)) => return Ok(()),
            (Measure::Capacity, None) => self.stages.iter().filter(|stage| is_search(stage)).collect(),
            (Measure::Recovery { .. }, None) => measured.collect(),
            _ if context.verb == Verb::Assert && context.within != Within::Request && measured.next().is_none() => {
                let error = span.error(format!("no stage counts towards `{text}`"));
                return Err(error.help("warm-ups and the probes of a search stay out of a scenario's metrics").into());
            }
            _ => return Ok(()),
        };
        match candidates.as_slice() {
            [only] => operand.selector.stage = Some(only.name.clone()),
            [] if operand.measure == Measure::Capacity => {
                return Err(span.error("only a `search` has a `capacity`, and this scenario has none").into());
            }
            _ => {
                let error = span.error(format!("`{text}` belongs to one stage"));
                return Err(error.help("move the assertion into it, or put `stage(\"name\").` in front").into());
            }
        }
        Ok(())
    }

    fn check_selectors(&self, selector: &Selector, span: &Span) -> Checked<()> {
        let loads = || self.stages.iter().flat_map(Stage::loads);
        if selector.stage.as_ref().is_some_and(|name| self.stages.named(name).is_none()) {
            check_name("stage", &selector.stage, self.stages.iter().map(|stage| stage.name.as_str()), span)?;
        }
        check_name("tenant", &selector.tenant, loads().filter_map(Stage::tenant_name), span)?;
        check_name("dataset", &selector.dataset, self.datasets.iter().map(|dataset| dataset.name.as_str()), span)?;
        if self.targets.iter().all(|resolved| resolved.traits.is_some()) {
            check_name("target", &selector.target, self.targets.iter().map(|found| found.target.name.as_str()), span)?;
            // A target that names no model uses the server's, which only a run can tell.
            let keeps_models =
                self.datasets.iter().any(|it| matches!(&it.source, Source::Recorded(it) if it.keep_model));
            for resolved in self.selected(selector).filter(|it| !it.target.models.is_empty() && !keeps_models) {
                let of_tenants = loads().filter_map(|load| load.tenant.as_ref()?.model.as_ref());
                let models = resolved.target.models.keys().chain(of_tenants).map(String::as_str);
                check_name("model", &selector.model, models, span)?;
            }
        }
        let most_turns = self.datasets.iter().map(|dataset| match dataset.turns {
            None if dataset.source.may_have_sessions() => f64::INFINITY,
            None => 1.0,
            Some(Length::Fixed(most) | Length::Uniform { high: most, .. }) => most.ceil(),
            Some(_) => f64::INFINITY,
        });
        let most_turns = most_turns.fold(1.0, f64::max);
        match selector.turn {
            Some(turn) if f64::from(turn) > most_turns => {
                Err(span.error(format!("no dataset of this scenario has {turn} `turns`")).into())
            }
            _ => Ok(()),
        }
    }

    /// `stage` is the one that the operand is about, or `None` for all that are measured.
    fn check_tenant(&self, operand: &Operand, stage: Option<&Stage>, span: &Span) -> Checked<()> {
        let Some(tenant) = operand.selector.tenant.as_deref() else { return Ok(()) };
        let has_it = |stage: &Stage| stage.load_of(Some(tenant)).is_some();
        let error = match stage {
            Some(stage) if !has_it(stage) => span
                .error(format!("stage `{}` has no tenant `{tenant}`", stage.name))
                .help("in a tenant, every metric is that tenant's; to compare with other load, assert outside it"),
            None if !self.stages.iter().any(|stage| stage.is_measured() && has_it(stage)) => span
                .error(format!("tenant `{tenant}` sends only in a warm-up"))
                .help("warm-ups stay out of a scenario's metrics, so put `stage(\"name\").` in front"),
            _ => return Ok(()),
        };
        Err(error.into())
    }

    fn check_streaming(&self, operand: &Operand, span: &Span) -> Checked<()> {
        let (Measure::Statistic(metric, _) | Measure::OfRequest(metric)) = operand.measure else { return Ok(()) };
        let unstreamed = self.selected(&operand.selector).find(|resolved| !resolved.target.stream);
        match unstreamed {
            Some(ResolvedTarget { target, traits: Some(traits) }) if metric.needs_streaming() => {
                let reason = match traits.streams && traits.task == Task::Text && target.custom.is_none() {
                    true => format!("the target `{}` has `stream = false`", target.name),
                    false => format!("the backend `{}` does not stream", target.backend),
                };
                let error = span.error(format!("there is no `{}` to measure: {reason}", metric.name()));
                Err(error.help("use `latency`").into())
            }
            _ => Ok(()),
        }
    }

    /// A baseline has targets of its own.
    fn check_deployment(&self, operand: &Operand, span: &Span) -> Checked<()> {
        let Measure::Total(total) = operand.measure else { return Ok(()) };
        let Some(key) = total.deployment_key().filter(|_| !operand.selector.baseline) else { return Ok(()) };
        let mut known = self.selected(&operand.selector).filter(|resolved| resolved.traits.is_some());
        match known.find(|resolved| resolved.target.deployment.conversion(total).is_none()) {
            Some(ResolvedTarget { target, .. }) => {
                let error = span.error(format!("`{}` needs the `{key}` of the target `{}`", total.name(), target.name));
                Err(error.help(format!("set `{key}` in the target, for its whole deployment")).into())
            }
            None => Ok(()),
        }
    }

    fn selected(&self, selector: &Selector) -> impl Iterator<Item = &ResolvedTarget> {
        let wanted = selector.target.clone();
        self.targets.iter().filter(move |resolved| wanted.as_ref().is_none_or(|name| *name == resolved.target.name))
    }
}

fn check_name<'n>(
    kind: &str,
    wanted: &Option<String>,
    known: impl Iterator<Item = &'n str> + Clone,
    span: &Span,
) -> Checked<()> {
    match wanted {
        Some(wanted) if known.clone().all(|name| name != wanted) => {
            let error = span.error(format!("this scenario has no {kind} `{wanted}`"));
            Err(suggest(error, wanted, &format!("{kind}s"), known.unique()).into())
        }
        _ => Ok(()),
    }
}
