//! Goes through the files of a run: expands each scenario into cases, selects among them and checks that their names are unique.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;

use super::assertion::rule::{Rules, slo_lines};
use super::case::CaseCompiler;
use super::dataset::Datasets;
use super::expression::evaluate::{Evaluator, Mode, constant};
use super::files::config::{Config, Configs};
use super::files::discover::discover;
use super::files::imports::{Module, ModuleLoader};
use super::keys::repeated;
use super::matrix::{Matrix, label};
use super::options::{Input, Options};
use super::problems::{nearest, suggest};
use super::schema::scenario::{TAGS, TARGET, TARGETS};
use super::scope::{Compilation, Purpose, Scope};
use super::statements::Statements;
use super::targets::selection::TargetSelection;
use crate::plan::Scenario;
use crate::syntax::{Block, Diagnostic, Expr, Source, Span, Statement};

/// Once this many cases of a matrix have failed, the rest are unlikely to say anything new.
const MAX_FAILED_CASES: usize = 20;
/// What a case costs, in steps.
const CASE_STEPS: usize = 100;

#[derive(Debug)]
pub struct Suite {
    /// The selected cases, in the order in which they run.
    pub scenarios: Vec<Scenario>,
    /// How many cases the filters and tags left out.
    pub skipped: usize,
    pub warnings: Vec<Diagnostic>,
}

pub fn compile_suite(inputs: &[Input], options: &Options) -> Result<Suite, Vec<Diagnostic>> {
    let compilation = Compilation::new(options);
    let mut loader = ModuleLoader::new(&compilation.problems, options.sandboxed);
    let roots = load(inputs, &mut loader, &compilation);
    let all_loaded = compilation.problems.error_count() == 0;
    let mut configs = Configs::default();
    let mut cases = Cases { compilation: &compilation, scenarios: Vec::new(), skipped: 0, names: HashMap::new() };
    for (module, is_file) in roots.iter().filter(|(module, _)| !module.scenarios.is_empty()) {
        compilation.begin_file();
        let config = configs.find(&compilation, is_file.then_some(&module.source.folder));
        module.scenarios.iter().for_each(|block| cases.add_scenario(module, &config, block));
    }
    let params = param_names(&loader.modules);
    configs.all().for_each(|config| check_target_params(&compilation, config, &params));
    loader.modules.iter().for_each(|module| check_declarations(&compilation, module, &params));
    for (name, _) in options.params.iter().filter(|(name, _)| all_loaded && !params.contains(name)) {
        let error = Diagnostic::error(format!("`--set {name}` names a param that no file declares"));
        compilation.problems.report(suggest(error, name, "params", params.iter().map(String::as_str).sorted()));
    }
    let Cases { scenarios, skipped, .. } = cases;
    if options.gates && !scenarios.is_empty() && compilation.problems.error_count() == 0 {
        check_selection(&compilation, &scenarios);
    }
    Ok(Suite { scenarios, skipped, warnings: compilation.problems.finish()? })
}

/// A misspelt filter or tag would switch a gate off unnoticed, while the others still select something.
fn check_selection(compilation: &Compilation, selected: &[Scenario]) {
    let Options { filters, tags, .. } = compilation.options;
    let filters = filters.iter().filter(|text| !selected.iter().any(|scenario| scenario.name.contains(*text)));
    let tags = tags.iter().filter(|tag| !selected.iter().any(|scenario| scenario.tags.contains(tag)));
    for flag in filters.map(|text| format!("--filter {text}")).chain(tags.map(|tag| format!("--tag {tag}"))) {
        let error = Diagnostic::error(format!("`{flag}` selects no scenario"));
        compilation.problems.report(error.help("correct it, or leave it out"));
    }
}

/// Each input file once, and whether it is on disk and not generated.
fn load(inputs: &[Input], loader: &mut ModuleLoader, compilation: &Compilation) -> Vec<(Rc<Module>, bool)> {
    let mut roots = Vec::new();
    for input in inputs {
        match input {
            Input::Path(path) => match discover(path) {
                Ok(files) => {
                    let modules: Vec<_> = files.iter().filter_map(|file| loader.load(file, None)).collect();
                    let is_empty = modules.len() == files.len() && modules.iter().all(|it| it.scenarios.is_empty());
                    if is_empty && compilation.options.gates && inputs.len() > 1 && path.is_dir() {
                        let message = format!("nothing to run: the folder `{}` holds no `scenario`", path.display());
                        compilation.problems.report(Diagnostic::error(message));
                    }
                    roots.extend(modules.into_iter().map(|module| (module, true)));
                }
                Err(error) => compilation.problems.report(*error),
            },
            Input::Text { name, text } => match Source::decode(name, "".as_ref(), text.as_bytes()) {
                Ok(source) => roots.extend(loader.build(&source).map(|module| (module, false))),
                Err(message) => compilation.problems.report(Diagnostic::error(message)),
            },
        }
    }
    roots.into_iter().unique_by(|(module, _)| module.number).collect()
}

/// The names that any `param` or `matrix` of the run declares.
fn param_names(modules: &[Rc<Module>]) -> HashSet<String> {
    let mut names = HashSet::new();
    for module in modules {
        names.extend(module.names.params.values().filter(|p| p.file == module.number).map(|p| p.name.text.clone()));
        for statement in module.scenarios.iter().flat_map(|scenario| &scenario.body) {
            if let Statement::Block(block) = statement
                && block.keyword.text == "matrix"
            {
                names.extend(block.body.iter().filter_map(|axis| match axis {
                    Statement::Entry(entry) => Some(entry.key.text.clone()),
                    _ => None,
                }));
            }
        }
    }
    names
}

/// A target's params may be meant for files outside this run, so only a likely typo gets a warning.
fn check_target_params(compilation: &Compilation, config: &Config, declared: &HashSet<String>) {
    let known = declared.iter().map(String::as_str).sorted().collect_vec();
    let given = config.targets.values().flat_map(|target| target.params.iter());
    for key in given.map(|entry| &entry.key).filter(|key| !declared.contains(&key.text)) {
        if let Some(near) =
            nearest(&key.text, known.iter().copied()).filter(|near| near.len().abs_diff(key.text.len()) <= 1)
        {
            let warning = Diagnostic::warning(format!("no file of this run declares the param `{}`", key.text));
            compilation.problems.report(warning.at(key.span.quote()).help(format!("did you mean `{near}`?")));
        }
    }
}

/// Finds the mistakes in params, datasets and slos that no scenario uses yet.
fn check_declarations(compilation: &Compilation, module: &Module, params: &HashSet<String>) {
    compilation.begin_file();
    compilation.problems.begin_case();
    let scope = Scope::new(compilation, &module.names, Purpose::Declaration(params));
    let should_check = |file: usize| file == module.number && !compilation.should_stop();
    for param in module.names.params.values().filter(|param| should_check(param.file)) {
        let name = Expr::name(param.name.clone());
        // A param may be meant for a load curve, or for anywhere else.
        let as_curve = || Evaluator::new(&scope, Mode::Curve(Some(Duration::from_secs(1)))).value(&name);
        scope.ok_or_report(constant(&scope, &name).or_else(|_| as_curve()));
    }
    let mut datasets = Datasets::new(&scope, &[]);
    for dataset in module.names.datasets.values().filter(|dataset| should_check(dataset.file)) {
        datasets.add(&dataset.item);
    }
    let mut rules = Rules::new(&scope, None);
    for slo in module.names.slos.values().filter(|slo| should_check(slo.file)) {
        slo_lines(&slo.item).for_each(|line| rules.add(line, None, None));
    }
}

struct Cases<'a> {
    compilation: &'a Compilation<'a>,
    scenarios: Vec<Scenario>,
    skipped: usize,
    names: HashMap<String, Span>,
}

impl Cases<'_> {
    fn add_scenario(&mut self, module: &Module, config: &Config, block: &Block) {
        let compilation = self.compilation;
        let problems = &compilation.problems;
        let mut scope = Scope::new(compilation, &module.names, Purpose::Selected);
        let body = Statements::of(&scope, block);
        let (target, targets) = (body.entry(&TARGET), body.entry(&TARGETS));
        let selection = TargetSelection { config, header: &block.header, target, targets, inline: body.target };
        scope.target_params = selection.params(&scope);
        let Some(title) = title(&scope, block) else { return };
        if !is_selected_by_tags(&scope, &body, config) {
            scope.purpose = Purpose::Skipped;
        }
        let Some(matrix) = body.matrix.map_or(Some(Matrix::default()), |block| Matrix::read(&scope, block)) else {
            self.skipped += 1;
            return;
        };
        let mut failed = 0;
        for index in 0..matrix.len() {
            if failed == MAX_FAILED_CASES || compilation.should_stop() {
                break;
            }
            problems.begin_case();
            let errors = problems.error_count();
            let mut scope = Scope { matrix: matrix.case(index), target_params: Vec::new(), ..scope.clone() };
            scope.target_params = selection.params(&scope);
            let case: IndexMap<_, _> = scope.matrix.iter().map(|(name, value)| (name.clone(), label(value))).collect();
            let name = case_name(title, &case);
            let filters = &compilation.options.filters;
            let is_selected = is_selected_by_tags(&scope, &body, config)
                && (filters.is_empty() || filters.iter().any(|filter| name.contains(filter)));
            scope.purpose = if is_selected { Purpose::Selected } else { Purpose::Skipped };
            scope.ok_or_report(compilation.spend(CASE_STEPS + name.len(), &block.header));
            if let Some(first) = self.names.insert(name.clone(), block.header.clone()) {
                let error = repeated(&format!("two scenarios are named `{name}`"), &block.header, &first);
                scope.report(error.help("results and baselines go by name, so each needs its own"));
            }
            match (
                CaseCompiler { scope: &scope, block, body: &body, targets: &selection }.compile(name, case),
                is_selected,
            ) {
                (_, false) => self.skipped += 1,
                (Some(scenario), true) => self.scenarios.push(scenario),
                // A selected case is never dropped without an error.
                (None, true) if problems.error_count() == 0 => {
                    scope.report(block.header.error("this scenario cannot be read"))
                }
                (None, true) => {}
            }
            failed += usize::from(problems.error_count() > errors);
        }
    }
}

fn title<'a>(scope: &Scope, block: &'a Block) -> Option<&'a str> {
    let name = block.name.as_ref()?;
    if name.text.trim().is_empty() {
        scope.report(name.span.error("a scenario's name cannot be empty"));
    }
    Some(&name.text)
}

fn case_name(title: &str, case: &IndexMap<String, String>) -> String {
    match case.is_empty() {
        true => title.to_owned(),
        false => format!("{title} [{}]", case.iter().map(|(name, value)| format!("{name}={value}")).join(", ")),
    }
}

/// Whether the tags let a case run. If they cannot be read it is selected, so that the error is reported.
fn is_selected_by_tags(scope: &Scope, body: &Statements, config: &Config) -> bool {
    let tags = body.entry(&TAGS).map(|tags| TAGS.value_type.read(scope, "`tags`", &tags.value));
    let Ok(tags) = tags.unwrap_or(Ok(Vec::new())) else { return true };
    let options = scope.options();
    let is_skipped =
        |tag| options.skip_tags.contains(tag) || (config.skip_tags.contains(tag) && !options.tags.contains(tag));
    (options.tags.is_empty() || tags.iter().any(|tag| options.tags.contains(tag))) && !tags.iter().any(is_skipped)
}
