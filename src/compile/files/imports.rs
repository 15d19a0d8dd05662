//! Reads files with their imports, each file once, and works out which declarations each of them sees.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::names::{Declarations, Declared, Names};
use crate::compile::keys::{out_of_place, repeated};
use crate::compile::problems::Problems;
use crate::compile::schema::lookup::reserved;
use crate::syntax::{Block, Diagnostic, Entry, MAX_DEPTH, Source, Statement, Verb, Word, parse};

pub struct Module {
    pub number: usize,
    pub source: Rc<Source>,
    pub names: Names,
    pub scenarios: Vec<Block>,
    imports: Rc<HashSet<usize>>,
    /// The length of its longest chain of imports.
    height: usize,
}

pub struct ModuleLoader<'a> {
    problems: &'a Problems,
    sandboxed: bool,
    /// By real path. `None` is a file whose error has been reported.
    loaded: HashMap<PathBuf, Option<Rc<Module>>>,
    /// The chain of imports that is being read: each file's real path and its name.
    open: Vec<(PathBuf, String)>,
    pub modules: Vec<Rc<Module>>,
}

impl<'a> ModuleLoader<'a> {
    pub fn new(problems: &'a Problems, sandboxed: bool) -> Self {
        Self { problems, sandboxed, loaded: HashMap::new(), open: Vec::new(), modules: Vec::new() }
    }

    /// `import` is the line that asks for the file, if one does.
    pub fn load(&mut self, path: &Path, import: Option<&Word>) -> Option<Rc<Module>> {
        let problems = self.problems;
        let report = |message: String| {
            problems.report(import.map_or_else(|| Diagnostic::error(&message), |import| import.span.error(&message)));
        };
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if let Some(start) = self.open.iter().position(|(open, _)| *open == real) {
            let names = self.open[start..].iter().chain([&self.open[start]]).map(|(_, name)| name).join(" -> ");
            report(format!("these imports form a cycle: {names}"));
            return None;
        }
        if let Some(known) = self.loaded.get(&real) {
            return known.clone();
        }
        let source = Source::read(path).map_err(report).ok()?;
        self.open.push((real.clone(), source.name.clone()));
        let module = self.build(&source);
        self.open.pop();
        self.loaded.insert(real, module.clone());
        module
    }

    pub fn build(&mut self, source: &Rc<Source>) -> Option<Rc<Module>> {
        let statements =
            parse(source).map_err(|errors| errors.into_iter().for_each(|e| self.problems.report(e))).ok()?;
        let imported = statements.iter().filter_map(|statement| match statement {
            Statement::Import(path) => Some(self.import(path)),
            _ => None,
        });
        let imported: Vec<_> = imported.collect_vec().into_iter().collect::<Option<_>>()?;
        let imported = imported.into_iter().unique_by(|module| module.number).collect_vec();
        let imports = imported.iter().flat_map(|module| module.imports.iter().copied().chain([module.number]));
        let mut module = Module {
            number: self.modules.len(),
            source: Rc::clone(source),
            names: Names::default(),
            scenarios: Vec::new(),
            imports: Rc::new(imports.collect()),
            height: imported.iter().map(|module| module.height + 1).max().unwrap_or(0),
        };
        for statement in statements {
            if let Err(error) = module.declare(statement, self.problems) {
                self.problems.report(*error);
            }
        }
        module.inherit(&imported, self.problems);
        let module = Rc::new(module);
        self.modules.push(Rc::clone(&module));
        Some(module)
    }

    fn import(&mut self, import: &Word) -> Option<Rc<Module>> {
        let path = import.span.source.folder.join(&import.text);
        let too_deep = || format!("imports nest deeper than the limit of {MAX_DEPTH} levels");
        let refusal = if self.sandboxed {
            "a scenario that is submitted as text may not import a file".to_owned()
        } else if self.open.len() > MAX_DEPTH {
            too_deep()
        } else if path.exists() && !path.is_file() {
            format!("cannot import `{}`: it is not a file", import.text)
        } else {
            match self.load(&path, Some(import))? {
                module if module.height < MAX_DEPTH => return Some(module),
                _ => too_deep(),
            }
        };
        self.problems.report(import.span.error(refusal));
        None
    }
}

impl Module {
    fn declare(&mut self, statement: Statement, problems: &Problems) -> Result<(), Box<Diagnostic>> {
        let origin = (self.number, &self.imports);
        let usage = |block: &Block, form: &str| Box::new(block.header.error(format!("expected `{form} {{ ... }}`")));
        match statement {
            Statement::Import(_) => Ok(()),
            Statement::Param(entry) => insert(&mut self.names.params, "param", entry.key.clone(), entry, origin),
            Statement::Block(block) => match (block.keyword.text.as_str(), block.name.clone(), &block.kind) {
                ("scenario", Some(_), None) => {
                    self.scenarios.push(block);
                    Ok(())
                }
                ("dataset", Some(name), Some(_)) => insert(&mut self.names.datasets, "dataset", name, block, origin),
                ("slo", Some(name), None) => {
                    check_slo(&block, problems);
                    insert(&mut self.names.slos, "slo", name, block, origin)
                }
                ("scenario", ..) => Err(usage(&block, "scenario \"name\"")),
                ("dataset", ..) => Err(usage(&block, "dataset name = kind")),
                ("slo", ..) => Err(usage(&block, "slo name")),
                _ => Err(out_of_place(&Statement::Block(block), "the top level of a file").into()),
            },
            other => Err(out_of_place(&other, "the top level of a file").into()),
        }
    }

    fn inherit(&mut self, imported: &[Rc<Module>], problems: &Problems) {
        let mut candidates: IndexMap<&str, Vec<&Rc<Declared<Entry>>>> = IndexMap::new();
        for module in imported {
            merge(&mut self.names.datasets, &module.names.datasets, "dataset", problems);
            merge(&mut self.names.slos, &module.names.slos, "slo", problems);
            for (name, param) in module.names.params.iter().filter(|(name, _)| !self.names.params.contains_key(*name)) {
                candidates.entry(name).or_default().push(param);
            }
        }
        for (name, params) in candidates {
            // A file's param wins over those of the files that it imports.
            let mut winners = params.iter().filter(|param| !params.iter().any(|p| p.imports.contains(&param.file)));
            let Some(first) = winners.next() else { continue };
            if let Some(other) = winners.find(|other| !other.item.value.span.reads_as(&first.item.value.span)) {
                let message = format!("two imports give the param `{name}` different values");
                let error = repeated(&message, &other.name.span, &first.name.span);
                problems.report(error.help(format!("declare it in `{}` to choose", self.source.name)));
            }
            self.names.params.insert(name.to_owned(), Rc::clone(first));
        }
        for (name, dataset) in &self.names.datasets {
            if let Some(param) = self.names.params.get(name) {
                let error = dataset.name.span.error(format!("`{name}` names both a dataset and a param"));
                problems.report(error.help(format!("the param is at {}", param.name.span.place())));
            }
        }
    }
}

fn insert<T>(
    table: &mut Declarations<T>,
    kind: &str,
    name: Word,
    item: T,
    (file, imports): (usize, &Rc<HashSet<usize>>),
) -> Result<(), Box<Diagnostic>> {
    if let Some(first) = table.get(&name.text) {
        return Err(
            repeated(&format!("the {kind} `{}` is declared twice", name.text), &name.span, &first.name.span).into()
        );
    }
    let refusal = reserved(&name);
    table.insert(name.text.clone(), Rc::new(Declared { name, item, file, imports: Rc::clone(imports) }));
    refusal.map_or(Ok(()), |error| Err(error.into()))
}

fn merge(own: &mut Declarations<Block>, imported: &Declarations<Block>, kind: &str, problems: &Problems) {
    for (name, declared) in imported {
        let kept = own.entry(name.clone()).or_insert_with(|| Rc::clone(declared));
        if !Rc::ptr_eq(kept, declared) {
            let (first, second) = if kept.file < declared.file { (&*kept, declared) } else { (declared, &*kept) };
            problems.report(repeated(
                &format!("the {kind} `{name}` is declared twice"),
                &second.name.span,
                &first.name.span,
            ));
        }
    }
}

fn check_slo(slo: &Block, problems: &Problems) {
    let is_misplaced =
        |statement: &&Statement| !matches!(statement, Statement::Rule(line) if line.verb != Verb::Require);
    slo.body
        .iter()
        .filter(is_misplaced)
        .for_each(|misplaced_item| problems.report(out_of_place(misplaced_item, "an slo")));
    if slo.body.is_empty() {
        problems.report(slo.header.error("this slo has no `assert`, so it would always hold"));
    }
}
