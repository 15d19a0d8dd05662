//! Compiles one test case: a scenario with one combination of its matrix.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::assertion::context::ScenarioParts;
use super::assertion::rule::Rules;
use super::dataset::Datasets;
use super::keys::{Keys, repeated};
use super::schema::scenario as key;
use super::scope::Scope;
use super::stage::{CompiledStage, read_stage};
use super::statements::Statements;
use super::targets::guard::check_guards;
use super::targets::resolved::ResolvedTarget;
use super::targets::selection::TargetSelection;
use super::{interleave, tenants, until};
use crate::plan::{Dataset, Load, Rule, Scenario, Stage, Stages};
use crate::syntax::{Block, Diagnostic, Verb};

pub struct CaseCompiler<'a> {
    pub scope: &'a Scope<'a>,
    pub block: &'a Block,
    pub body: &'a Statements<'a>,
    pub targets: &'a TargetSelection<'a>,
}

impl<'a> CaseCompiler<'a> {
    /// `None` if a part of it could not be read.
    pub fn compile(&self, name: String, case: IndexMap<String, String>) -> Option<Scenario> {
        let scope = self.scope;
        let keys = Keys::new(scope, self.body.entries.iter().copied(), "a scenario", &[key::SCENARIO]);
        let tags = keys.get(&key::TAGS).unwrap_or_default();
        let seed = keys.value(&key::SEED);
        let requests = keys.get(&key::TOTAL_REQUESTS);
        let pause = keys.get(&key::PAUSE);
        let interleave = keys.get(&key::INTERLEAVE);
        keys.refuse_without(&key::INTERLEAVE, &key::TARGETS);
        let confidence = keys.get(&key::CONFIDENCE);
        let drift = keys.get(&key::DRIFT);
        let targets = self.targets.resolve(scope);
        let (compiled_stages, datasets) = self.stages(&targets, requests);
        if let Some(compiled_stages) = compiled_stages.as_ref().filter(|_| scope.sends()) {
            targets
                .iter()
                .for_each(|resolved| check_guards(scope, &resolved.target, compiled_stages, &datasets, requests));
        }
        let stages: Option<Stages> =
            compiled_stages.map(|compiled_stages| compiled_stages.into_iter().map(|compiled| compiled.stage).collect());
        // With a stage missing, the rules can still be checked on their own.
        let parts = stages.as_ref().map(|stages| ScenarioParts { stages, targets: &targets, datasets: &datasets });
        let rules = self.rules(parts.as_ref());
        let mut scenario = Scenario {
            name,
            case,
            quote: self.block.header.quote(),
            tags,
            seed: scope.options().seed.unwrap_or(seed),
            requests,
            pause,
            interleave: interleave.filter(|_| keys.has(&key::TARGETS)),
            confidence,
            drift,
            targets: targets.into_iter().map(|resolved| resolved.target).collect(),
            datasets,
            stages: stages?,
            assertions: Vec::new(),
            aborts: Vec::new(),
        };
        rules.into_iter().for_each(|(verb, rule)| add_rule(&mut scenario, verb, rule));
        tenants::share_secrets(&mut scenario);
        let problems = [
            tenants::problems(&scenario),
            interleave::problems(&scenario),
            until::problems(&scenario, keys.has(&key::CONFIDENCE)),
        ];
        problems.into_iter().flatten().for_each(|problem| scope.report(problem));
        Some(scenario)
    }

    fn stages(&self, targets: &[ResolvedTarget], cap: Option<u64>) -> (Option<Vec<CompiledStage>>, Vec<Dataset>) {
        let scope = self.scope;
        let mut datasets = Datasets::new(scope, targets);
        let mut names = HashMap::new();
        let mut compiled_stages = Vec::new();
        for (block, body) in self.body.stages.iter().take_while(|_| !scope.compilation.should_stop()) {
            if let Some(name) = &block.name
                && let Some(first) = names.insert(&name.text, &name.span)
            {
                scope.report(repeated(&format!("two stages are named `{}`", name.text), &name.span, first));
            }
            let mut dataset_of = |own: &Statements<'a>| match own
                .dataset
                .as_ref()
                .or(body.dataset.as_ref())
                .or(self.body.dataset.as_ref())
            {
                Some(choice) => datasets.choose(choice),
                None => self.default_dataset(&mut datasets),
            };
            compiled_stages.push(if body.tenants.is_empty() {
                let dataset = dataset_of(body);
                read_stage(scope, block, body, cap)
                    .zip(dataset)
                    .map(|(compiled, dataset)| CompiledStage { stage: Stage { dataset, ..compiled.stage }, ..compiled })
            } else {
                let of_tenants: Vec<_> = body.tenants.iter().map(|(_, tenant)| dataset_of(tenant)).collect();
                tenants::read_stage(scope, block, body, &of_tenants)
            });
        }
        // A dataset that every stage or every tenant replaces is still checked.
        let with_tenants = self.body.stages.iter().map(|(_, body)| body).filter(|body| !body.tenants.is_empty());
        for choice in with_tenants.chain([self.body]).flat_map(|body| &body.dataset) {
            Datasets::new(scope, &[]).choose(choice);
        }
        let compiled_stages: Option<Vec<_>> = compiled_stages.into_iter().collect();
        if let Some(compiled_stages) = &compiled_stages {
            self.check_stages(compiled_stages, &datasets.list);
        }
        (compiled_stages.filter(|compiled_stages| !compiled_stages.is_empty()), datasets.list)
    }

    fn default_dataset<'d>(&self, datasets: &mut Datasets<'d>) -> Option<usize>
    where
        'a: 'd,
    {
        let warning = Diagnostic::warning("this scenario names no dataset, so it sends synthetic prompts")
            .at(self.block.header.quote())
            .help("say so with `dataset synthetic { input_tokens = 128; output_tokens = 128 }`");
        if self.scope.sends() {
            self.scope.report(warning);
        }
        datasets.fallback(&self.block.header)
    }

    fn check_stages(&self, compiled_stages: &[CompiledStage], datasets: &[Dataset]) {
        let (scope, header) = (self.scope, &self.block.header);
        if self.body.stages.is_empty() {
            scope.report(
                header.error("this scenario has no stage").help("add one: `stage steady { rate = 5; duration = 30s }`"),
            );
        } else if !compiled_stages.is_empty() && compiled_stages.iter().all(|compiled| compiled.stage.warmup) {
            scope.report(header.error("every stage of this scenario is a warm-up, so nothing would be measured"));
        }
        for CompiledStage { stage, load_span, .. } in compiled_stages.iter().flat_map(CompiledStage::loads) {
            let dataset = &datasets[stage.dataset];
            if matches!(stage.load, Load::Replay { .. }) && !dataset.source.may_have_timestamps() {
                let message = format!(
                    "`replay` takes its timing from a `trace`, `recorded` or `sessions` dataset, and `{}` is not one",
                    dataset.name
                );
                scope.report(load_span.error(message));
            }
        }
    }

    /// In the order of the file.
    fn rules(&self, parts: Option<&ScenarioParts>) -> Vec<(Verb, Rule)> {
        let name = |block: &'a Block| Some(block.name.as_ref().map_or("", |name| name.text.as_str()));
        let mut lines: Vec<_> = self.body.rules.iter().map(|line| (*line, None, None)).collect();
        for (stage, body) in &self.body.stages {
            lines.extend(body.rules.iter().map(|line| (*line, name(stage), None)));
            for (tenant, body) in &body.tenants {
                lines.extend(body.rules.iter().map(|line| (*line, name(stage), name(tenant))));
            }
        }
        lines.sort_by_key(|(line, ..)| line.span.start);
        let mut rules = Rules::new(self.scope, parts);
        lines.into_iter().for_each(|(line, stage, tenant)| rules.add(line, stage, tenant));
        rules.found
    }
}

fn add_rule(scenario: &mut Scenario, verb: Verb, rule: Rule) {
    match verb {
        Verb::Assert => scenario.assertions.push(rule),
        Verb::Abort => scenario.aborts.push(rule),
        Verb::Require => {
            let stage = rule.stage.as_ref().and_then(|name| scenario.stages.named_mut(name));
            if let Some(Stage { load: Load::Search(search), .. }) = stage {
                search.requirements.push(rule);
            }
        }
    }
}
