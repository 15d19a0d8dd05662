//! Reads a stage or a search, and checks that its load can be sent.

use std::time::Duration;

use super::expression::evaluate::{Evaluator, Mode, constant};
use super::expression::term::Term;
use super::keys::Keys;
use super::problems::{Checked, suggest};
use super::schema::scenario as key;
use super::scope::Scope;
use super::statements::Statements;
use crate::plan::{
    Abandon, Arrival, Curve, CurveFault, Load, Search, SearchVariable, Stage, Survey, survey_concurrency, survey_rate,
};
use crate::syntax::{Block, Diagnostic, Entry, Span};

/// What a stage costs, and each node of a curve that is surveyed, in steps.
const STAGE_STEPS: usize = 60;
const SURVEY_STEPS_PER_NODE: usize = 80;

/// A stage that does not yet know its requirements.
pub struct CompiledStage {
    pub stage: Stage,
    /// The line that sets its load.
    pub load_span: Span,
    /// For an open loop with a curve.
    pub survey: Option<Survey>,
    /// In the order of the stage's loads, if it has tenants.
    pub tenants: Vec<CompiledStage>,
}

impl CompiledStage {
    /// Its tenants' loads, or else itself.
    pub fn loads(&self) -> &[Self] {
        if self.tenants.is_empty() { std::slice::from_ref(self) } else { &self.tenants }
    }
}

/// Its `dataset` is left for the caller to set.
pub fn read_stage(scope: &Scope, block: &Block, body: &Statements, cap: Option<u64>) -> Option<CompiledStage> {
    let keyword = block.keyword.text.as_str();
    let known = if keyword == "search" { key::SEARCH } else { key::STAGE };
    read_load(&Keys::new(scope, body.entries.iter().copied(), &format!("a {keyword}"), known), block, cap)
}

pub fn read_name(scope: &Scope, block: &Block) -> Option<String> {
    let name = block.name.as_ref().filter(|name| block.kind.is_none() && !name.text.trim().is_empty());
    if name.is_none() {
        scope.report(block.header.error(format!("expected `{} name {{ ... }}`", block.keyword.text)));
    }
    name.map(|name| name.text.clone())
}

/// Reads a stage, a search or a tenant, under the name of its own block.
pub fn read_load<'a>(keys: &'a Keys<'a>, block: &'a Block, cap: Option<u64>) -> Option<CompiledStage> {
    let (scope, is_search) = (keys.scope, block.keyword.text == "search");
    scope.ok_or_report(scope.compilation.spend(STAGE_STEPS, &block.header))?;
    let name = read_name(scope, block);
    let (duration, requests) = (keys.get(&key::DURATION), keys.get(&key::REQUESTS));
    let max_in_flight = keys.get(&key::MAX_IN_FLIGHT);
    let abandon = read_abandon(keys);
    let warmup = keys.value(&key::WARMUP);
    let until_decided = keys.get(&key::UNTIL).is_some();
    let entry = load_entry(keys, block)?;
    let reader = LoadReader { keys, entry, header: &block.header, duration, requests, cap };
    let has_bounds = reader.check_bounds();
    let (load, survey) = match entry.key.text.as_str() {
        _ if is_search => (reader.search()?, None),
        name if name == key::REPLAY.name => (reader.replay()?, None),
        name if name == key::RATE.name => reader.rate(has_bounds)?,
        _ => (reader.concurrency(has_bounds)?, None),
    };
    let (name, quote) = (name?, block.header.quote());
    let stage = Stage {
        name,
        quote,
        load,
        duration,
        requests,
        max_in_flight,
        abandon,
        warmup,
        until_decided,
        dataset: 0,
        tenant: None,
    };
    Some(CompiledStage { stage, load_span: entry.key.span.to(&entry.value.span), survey, tenants: Vec::new() })
}

fn read_abandon(keys: &Keys) -> Option<Abandon> {
    keys.refuse_without(&key::ABANDON, &key::ABANDON_AFTER);
    keys.refuse_without(&key::ABANDON_AFTER, &key::ABANDON);
    let (share, after) = keys.get(&key::ABANDON).zip(keys.get(&key::ABANDON_AFTER))?;
    (share > 0.0).then_some(Abandon { share, after })
}

fn load_entry<'a>(keys: &Keys<'a>, block: &Block) -> Option<&'a Entry> {
    let mut set: Vec<_> =
        [key::RATE.info, key::CONCURRENCY.info, key::REPLAY.info].iter().filter_map(|key| keys.entry(key)).collect();
    set.sort_by_key(|entry| entry.key.span.start);
    match set[..] {
        [only] => return Some(only),
        [] if block.keyword.text == "search" => {
            keys.report_missing(
                block.header.error("a search needs a range of `rate` or `concurrency`, such as `rate = 1..200`"),
            );
        }
        [] => {
            let message = format!("a {} needs a `rate`, a `concurrency` or a `replay`", block.keyword.text);
            keys.report_missing(block.header.error(message));
        }
        [first, second, ..] => {
            let error =
                second.key.span.error(format!("`{}` cannot be set beside `{}`", second.key.text, first.key.text));
            keys.scope.report(error.help("load is set in one way; to cap an open loop, use `max_in_flight`"));
        }
    }
    None
}

struct LoadReader<'a> {
    keys: &'a Keys<'a>,
    entry: &'a Entry,
    header: &'a Span,
    duration: Option<Duration>,
    requests: Option<u64>,
    /// The scenario's `requests`.
    cap: Option<u64>,
}

impl LoadReader<'_> {
    /// Whether it is known when the stage ends.
    fn check_bounds(&self) -> bool {
        let (has_duration, has_requests) = (self.keys.has(&key::DURATION), self.keys.has(&key::REQUESTS));
        if !has_duration && !has_requests && !self.keys.has(&key::REPLAY) {
            let error = self.header.error("this would never end").help("give it a `duration` or `requests`");
            self.keys.report_missing(error);
            return false;
        }
        has_duration == self.duration.is_some() && has_requests == self.requests.is_some()
    }

    fn curve(&self) -> Option<Curve> {
        let scope = self.keys.scope;
        let expr = &self.entry.value;
        // A `duration` that is wrong has been reported, so `ramp` should not report it again.
        let duration = self.duration.or(self.keys.has(&key::DURATION).then_some(Duration::from_secs(1)));
        let term = scope.ok_or_report(Evaluator::new(scope, Mode::Curve(duration)).number(expr))?;
        let formula = term.formula();
        Some(Curve { text: expr.span.one_line(), formula })
    }

    fn arrival(&self) -> Arrival {
        let scope = self.keys.scope;
        let Some(Entry { value: expr, .. }) = self.keys.entry(&key::ARRIVAL) else {
            return key::ARRIVAL.default_value();
        };
        let arrival =
            constant(scope, expr).and_then(|value| match (value.word(), (key::ARRIVAL.value_type.convert)(&value)) {
                (Some(word), None) => {
                    let error = expr.span.error(format!("unknown arrival `{word}`"));
                    Err(suggest(error, word, "choices", ["poisson", "even", "gamma(shape)"]).into())
                }
                _ => key::ARRIVAL.value_type.read(scope, "`arrival`", expr),
            });
        scope.ok_or_report(arrival).unwrap_or_else(|| key::ARRIVAL.default_value())
    }

    fn rate(&self, has_bounds: bool) -> Option<(Load, Option<Survey>)> {
        let arrival = self.arrival();
        let curve = self.curve().filter(|_| has_bounds)?;
        if curve.formula.is_constant() && curve.at(0.0) == f64::INFINITY {
            if self.requests.is_none() {
                self.keys.report_missing(
                    self.entry.value.span.error("`rate = inf` needs `requests`, all of which are due at once"),
                );
            }
            return Some((Load::Burst, None));
        }
        let scope = self.keys.scope;
        let requests = [self.requests, self.cap.filter(|_| self.duration.is_some())].into_iter().flatten().min();
        let cache_key = (curve.formula.tree().to_string(), self.duration, requests);
        let known = scope.compilation.surveys.borrow().get(&cache_key).copied();
        let survey = match known {
            Some(survey) => survey,
            None => {
                scope.ok_or_report(self.spend_on_survey(&curve))?;
                let survey = survey_rate(&curve, self.duration, requests);
                scope.compilation.surveys.borrow_mut().insert(cache_key, survey);
                survey
            }
        };
        let survey = scope.ok_or_report(survey.map_err(|error| self.explain(error).into()))?;
        Some((Load::Rate { curve, arrival }, Some(survey)))
    }

    fn concurrency(&self, has_bounds: bool) -> Option<Load> {
        self.refuse_open_loop_keys();
        let curve = self.curve().filter(|_| has_bounds)?;
        let scope = self.keys.scope;
        scope.ok_or_report(self.spend_on_survey(&curve))?;
        scope.ok_or_report(survey_concurrency(&curve, self.duration).map_err(|error| self.explain(error).into()))?;
        Some(Load::Concurrency { curve })
    }

    fn spend_on_survey(&self, curve: &Curve) -> Checked<()> {
        let nodes = if curve.formula.is_constant() { 0 } else { curve.formula.tree().size() };
        self.keys.scope.compilation.spend(nodes * SURVEY_STEPS_PER_NODE, &self.entry.value.span)
    }

    fn replay(&self) -> Option<Load> {
        self.keys.refuse(&key::ARRIVAL, "does not apply to a `replay`, which takes its timing from the trace");
        Some(Load::Replay { speed: self.keys.get(&key::REPLAY)? })
    }

    fn search(&self) -> Option<Load> {
        let is_rate = self.keys.has(&key::RATE_RANGE);
        let precision = self.keys.value(&key::PRECISION);
        let variable = if is_rate { SearchVariable::Rate(self.arrival()) } else { SearchVariable::Concurrency };
        let (low, high) = self.keys.get(if is_rate { &key::RATE_RANGE } else { &key::CONCURRENCY_RANGE })?;
        let search = Search { variable, low, high, precision, requirements: Vec::new() };
        let span = &self.entry.value.span;
        if variable == SearchVariable::Concurrency {
            self.refuse_open_loop_keys();
            if low.fract() != 0.0 || high.fract() != 0.0 {
                self.keys.scope.report(span.error("the ends of a range of `concurrency` must be whole numbers"));
            }
        } else if self.duration.is_some() || self.requests.is_some() {
            let mut ends =
                [low, high].into_iter().map(|end| survey_rate(&Curve::constant(end), self.duration, self.requests));
            if let Some(error) = ends.find_map(Result::err) {
                self.keys.scope.report(self.explain(error));
            }
        }
        Some(Load::Search(search))
    }

    fn refuse_open_loop_keys(&self) {
        self.keys
            .refuse_all(&[key::ARRIVAL.info, key::MAX_IN_FLIGHT.info], "applies to an open loop, not to `concurrency`");
    }

    fn explain(&self, error: CurveFault) -> Diagnostic {
        let (key, span) = (&self.entry.key.text, &self.entry.value.span);
        let short = |value: f64| Term::plain(format!("{value:.5e}").parse().unwrap_or(value));
        match error {
            CurveFault::BadValue { seconds, value } => {
                let at = format!("at t = {}", short(seconds));
                match value {
                    _ if !value.is_finite() => span.error(format!("`{key}` is not a finite number {at}")),
                    _ if value < 0.0 => span
                        .error(format!("`{key}` is negative {at}, where it is {}", short(value)))
                        .help("`max(0, ...)` holds it at 0"),
                    _ => {
                        span.error(format!("`{key}` is past the limit of a million {at}, where it is {}", short(value)))
                    }
                }
            }
            CurveFault::NeverReaches { requests } => {
                let error =
                    span.error(format!("this load never reaches its {} `requests`", self.requests.unwrap_or(0)));
                let error = if self.keys.has(&key::RATE) {
                    error.label(format!("30 days of it give {requests}"))
                } else {
                    error
                };
                error.help("raise it, or give the stage a `duration`")
            }
            CurveFault::TooManyRequests => span.error("this load is past the limit of a billion requests a stage"),
        }
    }
}
