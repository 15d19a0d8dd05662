//! The condition of a rule: comparisons of metrics, joined by `and`, `or` and `not`.

use std::mem;

use super::context::RuleContext;
use crate::compile::expression::evaluate::{Evaluator, Mode};
use crate::compile::expression::term::{Dimension, Term};
use crate::compile::problems::Checked;
use crate::plan::{Comparison, Condition, Measure, Operand, Quantity, Relation, ServerStatistic, ms_per_unit};
use crate::syntax::{Diagnostic, Expr, ExprKind, Operator, Span, Verb};

impl Evaluator<'_> {
    pub fn condition(&mut self, expr: &Expr) -> Checked<Condition> {
        // `abort if error_rate > 1` sets an upper limit too.
        let describes_failure = matches!(self.mode, Mode::Rule(RuleContext { verb: Verb::Abort, .. }));
        self.subcondition(expr, describes_failure)
    }

    /// `negated` says that the run is good when this part does not hold.
    fn subcondition(&mut self, expr: &Expr, negated: bool) -> Checked<Condition> {
        match &expr.form {
            ExprKind::Not(inner) => return Ok(Condition::Not(Box::new(self.subcondition(inner, !negated)?))),
            ExprKind::Chain(first, rest) => {
                let (operator, second) = &rest[0];
                let relation = match operator {
                    Operator::And | Operator::Or => {
                        let parts = [&**first].into_iter().chain(rest.iter().map(|(_, part)| part));
                        let parts = parts.map(|part| self.subcondition(part, negated)).collect::<Checked<_>>()?;
                        return Ok(if *operator == Operator::And {
                            Condition::All(parts)
                        } else {
                            Condition::Any(parts)
                        });
                    }
                    Operator::Less => Some(Relation::Less),
                    Operator::AtMost => Some(Relation::AtMost),
                    Operator::Greater => Some(Relation::Greater),
                    Operator::AtLeast => Some(Relation::AtLeast),
                    Operator::Equal | Operator::Unequal => Some(Relation::Equal),
                    _ => None,
                };
                if let Some(relation) = relation {
                    let compared = Condition::Compare(Box::new(self.comparison(first, relation, second, negated)?));
                    return Ok(if *operator == Operator::Unequal {
                        Condition::Not(Box::new(compared))
                    } else {
                        compared
                    });
                }
            }
            _ => {}
        }
        self.side(expr)?;
        let error = expr.span.error(format!("`{}` is not a comparison", expr.span.one_line()));
        Err(error.help("compare a metric with a limit: `ttft.p99 < 500ms`").into())
    }

    fn comparison(&mut self, left: &Expr, relation: Relation, right: &Expr, negated: bool) -> Checked<Comparison> {
        let span = left.span.to(&right.span);
        let (mut left_term, mut left_side) = self.side(left)?;
        let (mut right_term, mut right_side) = self.side(right)?;
        if right_term.dimension == Dimension::Time {
            read_as_duration(&mut left_term, &mut left_side);
        } else if left_term.dimension == Dimension::Time {
            read_as_duration(&mut right_term, &mut right_side);
        }
        if left_side.operands.is_empty() && right_side.operands.is_empty() {
            let error = span.error("this comparison has no metric, so no run could change it");
            return Err(error.help("compare a metric with a limit: `ttft.p99 < 500ms`").into());
        }
        let limit = [(&left_term, &left.span), (&right_term, &right.span)];
        let limit = limit.into_iter().find_map(|(term, span)| Some((term.constant()?, term, span)));
        let dimension = left_term.comparable(&right_term).map_err(|message| match limit {
            Some((value, term, span)) if term.dimension == Dimension::Plain => {
                let value = Term::plain(value);
                span.error(message)
                    .label(format!("{value} what?"))
                    .help(format!("give it a unit: `{value}ms`, `{value}s`"))
            }
            _ => span.error(message),
        })?;
        let comparison = Comparison { left: left_side, relation, right: right_side, unit: dimension.unit() };
        if let Some((value, term, limit_span)) = limit {
            let is_share =
                [&left_term, &right_term].iter().any(|side| side.dimension == Dimension::Share && *side != term);
            check_limit(value, term, is_share, limit_span).map_or(Ok(()), Err)?;
            if is_share && value == 1.0 && term.dimension == Dimension::Plain && is_upper_limit(&comparison, negated) {
                let error = limit_span.error("as the upper limit of a share, `1` means 100%");
                return Err(error.help("write `1%`, or `100%` if that is meant").into());
            }
        }
        if always_holds(&comparison) {
            return Err(span.error("this comparison holds whatever is measured").into());
        }
        Ok(comparison)
    }

    fn side(&mut self, expr: &Expr) -> Checked<(Term, Quantity)> {
        let outer = mem::take(&mut self.operands);
        let term = self.term(expr);
        let operands = mem::replace(&mut self.operands, outer);
        let term = term?;
        self.spend(8 + 4 * term.size(), &expr.span)?;
        let formula = term.formula();
        Ok((term, Quantity { formula, operands }))
    }
}

/// A server's metric is a bare number, but beside a duration it has the unit that its name gives, such as `_seconds`.
fn read_as_duration(term: &mut Term, side: &mut Quantity) {
    if term.dimension == Dimension::Plain
        && let [Operand { measure: Measure::Server { name, statistic: ServerStatistic::Gauge(_) }, .. }] =
            &*side.operands
        && let Some(unit) = ms_per_unit(name)
        && let Ok(duration) = term.combine(Operator::Multiply, &Term::new(unit, Dimension::Time))
    {
        side.formula = duration.formula();
        *term = duration;
    }
}

fn check_limit(value: f64, limit: &Term, is_share: bool, span: &Span) -> Option<Diagnostic> {
    if !value.is_finite() {
        return Some(span.error("a limit must be a finite number"));
    }
    let error =
        (is_share && value > 1.0).then(|| span.error(format!("a share is never above 100%, found `{limit}`")))?;
    Some(if limit.dimension == Dimension::Plain && value <= 100.0 {
        error.help(format!("did you mean `{limit}%`?"))
    } else {
        error
    })
}

/// Whether the side with no metric bounds the other from above.
fn is_upper_limit(comparison: &Comparison, negated: bool) -> bool {
    let larger_side = match (comparison.relation, negated) {
        (Relation::Equal, _) => return false,
        (Relation::Less | Relation::AtMost, false) | (Relation::Greater | Relation::AtLeast, true) => &comparison.right,
        _ => &comparison.left,
    };
    larger_side.operands.is_empty()
}

/// True for `a <= a`, and for a lower limit of zero or less on a metric that is never negative.
fn always_holds(comparison: &Comparison) -> bool {
    let Comparison { left, relation, right, .. } = comparison;
    let (small, large, strict) = match relation {
        Relation::Less => (left, right, true),
        Relation::AtMost => (left, right, false),
        Relation::Greater => (right, left, true),
        Relation::AtLeast => (right, left, false),
        Relation::Equal => return left == right,
    };
    let is_bare_metric = matches!(large.operands.as_slice(), [only] if !matches!(only.measure, Measure::Server { .. }))
        && large.formula.is_variable();
    let floor = small.formula.evaluate(&[]);
    (!strict && small == large) || (is_bare_metric && (floor < 0.0 || (floor == 0.0 && !strict)))
}
