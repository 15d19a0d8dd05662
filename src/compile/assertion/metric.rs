//! Reads a metric with its selectors and statistic: `baseline.stage("peak").ttft.p99`.

use std::mem;

use super::context::{RuleContext, Within};
use crate::compile::expression::evaluate::{Evaluator, Mode};
use crate::compile::expression::term::{Dimension, Term};
use crate::compile::problems::{Checked, suggest};
use crate::compile::schema::value_type as types;
use crate::compile::schema::value_type::ValueType;
use crate::compile::scope::metric_names;
use crate::plan::{
    Condition, ErrorKind, Measure, Operand, PortableMetric, RequestMetric, Selector, ServerStatistic, Statistic, Total,
    Unit,
};
use crate::syntax::{Expr, Segment, Span, Verb, Word};

const SELECTORS: [&str; 7] = ["baseline", "stage", "target", "tenant", "model", "dataset", "turn"];
const STATISTICS: [&str; 9] = ["mean", "median", "min", "max", "sd", "count", "p90", "p95", "p99"];

impl<'a> Evaluator<'a> {
    pub fn metric(&mut self, context: RuleContext<'a>, segments: &[Segment], span: &Span) -> Checked<Term> {
        let count = segments.iter().take_while(|segment| SELECTORS.contains(&segment.name.text.as_str())).count();
        let mut selector = Selector::default();
        for segment in &segments[..count] {
            self.select(&mut selector, segment)?;
        }
        let [metric, rest @ ..] = &segments[count..] else {
            return Err(span.error("a selector must be followed by a metric, such as `.ttft.p99`").into());
        };
        let (measure, dimension) = self.measure(context, metric, rest, span)?;
        self.spend(16 + (span.end - span.start) / 8, span)?;
        let mut operand = Operand { text: span.one_line(), selector, measure };
        check_context(&operand, context).map_err(|message| span.error(message))?;
        if operand.selector.tenant.is_none() && !matches!(operand.measure, Measure::Server { .. } | Measure::Capacity) {
            operand.selector.tenant = context.tenant.map(String::from);
        }
        if let Some(parts) = context.parts {
            parts.bind(&mut operand, context, span)?;
        }
        self.operands.push(operand);
        Ok(Term::variable(self.operands.len() - 1, dimension))
    }

    fn select(&mut self, selector: &mut Selector, segment: &Segment) -> Checked<()> {
        let name = segment.name.text.as_str();
        let slot = match name {
            "stage" => Some(&mut selector.stage),
            "target" => Some(&mut selector.target),
            "tenant" => Some(&mut selector.tenant),
            "model" => Some(&mut selector.model),
            "dataset" => Some(&mut selector.dataset),
            _ => None,
        };
        let repeated = match slot {
            Some(slot) => {
                let [argument] = arguments(segment, &format!("{name}(\"name\")"))?;
                slot.replace(self.argument(name, argument, &types::NAME)?).is_some()
            }
            None if name == "turn" => {
                let [argument] = arguments(segment, "turn(1)")?;
                selector.turn.replace(self.argument(name, argument, &types::POSITIVE_COUNT)?).is_some()
            }
            None => {
                let [] = arguments(segment, "baseline.")?;
                mem::replace(&mut selector.baseline, true)
            }
        };
        if repeated {
            return Err(segment.name.span.error(format!("this metric already has a `{name}` selector")).into());
        }
        Ok(())
    }

    fn argument<T>(&self, of: &str, expr: &Expr, value_type: &ValueType<T>) -> Checked<T> {
        value_type.read(self.scope, &format!("the argument of `{of}`"), expr)
    }

    fn measure(
        &mut self,
        context: RuleContext<'a>,
        metric: &Segment,
        rest: &[Segment],
        span: &Span,
    ) -> Checked<(Measure, Dimension)> {
        let name = metric.name.text.as_str();
        if let Some(found) = RequestMetric::named(name) {
            let [] = arguments(metric, name)?;
            if rest.is_empty() && context.within == Within::Request {
                return Ok((Measure::OfRequest(found), found.unit().into()));
            }
            let statistic = statistic(suffix(name, rest, span)?, &[])?;
            let dimension = if statistic == Statistic::Count { Dimension::Count } else { found.unit().into() };
            return Ok((Measure::Statistic(found, statistic), dimension));
        }
        let found = match name {
            "server" => return self.server(metric, rest, span),
            "attainment" | "goodput" => {
                let [condition] = arguments(metric, &format!("{name}(ttft < 500ms)"))?;
                let condition = self.inner_condition(RuleContext { within: Within::Request, ..context }, condition)?;
                match name {
                    "goodput" => (Measure::Goodput(condition), Dimension::PerSecond),
                    _ => (Measure::Attainment(condition), Dimension::Share),
                }
            }
            "recovery" => {
                let [condition, window] = arguments(metric, "recovery(ttft.p95 < 500ms, 5s)")?;
                let condition = self.inner_condition(RuleContext { within: Within::Window, ..context }, condition)?;
                let window = types::WINDOW.read(self.scope, "the window of `recovery`", window)?;
                (Measure::Recovery { condition, window }, Dimension::Time)
            }
            "errors" | "error_rate" if metric.arguments.as_ref().is_some_and(|given| !given.is_empty()) => {
                let total = if name == "errors" { Total::Errors } else { Total::ErrorRate };
                (Measure::OfKind(total, self.error_kind(metric)?), total.unit().into())
            }
            "capacity" => arguments::<0>(metric, name).map(|_| (Measure::Capacity, Dimension::Plain))?,
            _ => {
                let total = Total::named(name).ok_or_else(|| {
                    let error = metric.name.span.error(format!("unknown metric `{name}`"));
                    suggest(error, name, "metrics", metric_names().chain(SELECTORS))
                })?;
                let dimension = if total.deployment_key().is_some() { Dimension::Plain } else { total.unit().into() };
                arguments::<0>(metric, name).map(|_| (Measure::Total(total), dimension))?
            }
        };
        match rest.first() {
            Some(Segment { name: extra, .. }) => {
                Err(extra.span.error(format!("`{name}` is a single number, so it has no `.{}`", extra.text)).into())
            }
            None => Ok(found),
        }
    }

    fn error_kind(&self, metric: &Segment) -> Checked<ErrorKind> {
        let [argument] = arguments(metric, &format!("{}(\"timeout\")", metric.name.text))?;
        let name = self.argument(&metric.name.text, argument, &types::NAME)?;
        ErrorKind::named(&name).ok_or_else(|| {
            let error = argument.span.error(format!("unknown kind of error `{name}`"));
            suggest(error, &name, "kinds", ErrorKind::ALL.iter().map(|kind| kind.name())).into()
        })
    }

    fn server(&self, metric: &Segment, rest: &[Segment], span: &Span) -> Checked<(Measure, Dimension)> {
        let [name] = arguments(metric, "server(\"queue\")")?;
        let name = self.argument("server", name, &types::NAME)?;
        let suffix = suffix(&format!("server(\"{name}\")"), rest, span)?;
        let (statistic, dimension) = match suffix.text.as_str() {
            "increase" => (ServerStatistic::Increase, Dimension::Plain),
            "rate" => (ServerStatistic::Rate, Dimension::PerSecond),
            _ => match statistic(suffix, &["increase", "rate"])? {
                Statistic::Count => (ServerStatistic::Gauge(Statistic::Count), Dimension::Count),
                other => {
                    let unit = PortableMetric::named(&name).map(|it| it.unit).filter(|unit| *unit != Unit::Number);
                    (ServerStatistic::Gauge(other), unit.map_or(Dimension::Plain, Dimension::from))
                }
            },
        };
        Ok((Measure::Server { name, statistic }, dimension))
    }

    fn inner_condition(&mut self, context: RuleContext<'a>, expr: &Expr) -> Checked<Condition> {
        // The metric around it has the tenant, which may be another than the rule's.
        let outer = mem::replace(&mut self.mode, Mode::Rule(RuleContext { tenant: None, ..context }));
        let condition = self.condition(expr);
        self.mode = outer;
        condition
    }
}

fn arguments<'s, const N: usize>(segment: &'s Segment, usage: &str) -> Checked<&'s [Expr; N]> {
    let given = segment.arguments.as_deref().unwrap_or_default().try_into();
    given.map_err(|_| segment.name.span.error(format!("`{}` is written like `{usage}`", segment.name.text)).into())
}

/// The one name that follows a metric.
fn suffix<'s>(metric: &str, rest: &'s [Segment], span: &Span) -> Checked<&'s Word> {
    match rest {
        [Segment { name, arguments: None }] => Ok(name),
        _ => {
            let error = span.error(format!("`{metric}` needs one statistic after it"));
            Err(error.help(format!("write `{metric}.p99`, `{metric}.mean` or `{metric}.max`")).into())
        }
    }
}

fn statistic(word: &Word, others: &[&str]) -> Checked<Statistic> {
    let digits = word.text.strip_prefix('p').filter(|rest| rest.chars().all(|c| c.is_ascii_digit() || c == '.'));
    Ok(match (word.text.as_str(), digits.and_then(|digits| digits.parse::<f64>().ok())) {
        ("mean", _) => Statistic::Mean,
        ("median", _) => Statistic::Percentile(50.0),
        ("min", _) => Statistic::Min,
        ("max", _) => Statistic::Max,
        ("sd", _) => Statistic::Sd,
        ("count", _) => Statistic::Count,
        (_, Some(rank)) if rank > 0.0 && rank <= 100.0 => Statistic::Percentile(rank),
        (text, Some(_)) => {
            let error = word.span.error(format!("a percentile is above 0 and at most 100, found `{text}`"));
            return Err(error.help("fractions have a point: `p99.9`").into());
        }
        (text, None) => {
            let error = word.span.error(format!("unknown statistic `{text}`"));
            return Err(suggest(error, text, "statistics", STATISTICS.into_iter().chain(others.iter().copied())).into());
        }
    })
}

/// Refuses a metric that has no meaning in this kind of rule, whatever the scenario.
fn check_context(operand: &Operand, context: RuleContext) -> Result<(), String> {
    let Operand { text, selector, measure } = operand;
    let keyword = context.verb.keyword();
    let is_live = context.verb != Verb::Assert;
    let needs_whole_stage = matches!(measure, Measure::Capacity | Measure::Recovery { .. });
    let narrows_requests = selector.model.is_some() || selector.dataset.is_some() || selector.turn.is_some();
    Err(match measure {
        Measure::OfRequest(_) if *selector == Selector::default() => return Ok(()),
        Measure::OfRequest(_) => "a selector goes in front of `attainment` or `goodput`, not inside".into(),
        _ if context.within == Within::Request => {
            format!("`attainment` and `goodput` judge each request, so they take `ttft` and the like, not `{text}`")
        }
        _ if needs_whole_stage && context.within == Within::Window => format!("`{text}` has no value in a window"),
        _ if needs_whole_stage && is_live => {
            format!("`{text}` is known only after its stage, too late for `{keyword}`")
        }
        Measure::Server { .. } | Measure::Capacity if narrows_requests => {
            format!("`{text}` cannot be narrowed to a model, a dataset or a turn")
        }
        Measure::Server { .. } | Measure::Capacity if selector.tenant.is_some() => {
            format!("`{text}` is of the whole server, so it cannot be narrowed to a tenant")
        }
        _ if is_live && (selector.baseline || selector.stage.is_some() || selector.target.is_some()) => {
            format!("`{keyword}` sees only the load that is running, so it takes no `baseline`, `stage` or `target`")
        }
        _ => return Ok(()),
    })
}
