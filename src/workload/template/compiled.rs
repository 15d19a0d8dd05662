//! A compiled template in its own environment.

use std::collections::BTreeSet;
use std::thread;

use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value};

use super::error::TemplateError;
use super::{builtins, metering, rewrite};

const NAME: &str = "template";
/// For each rendering. One unit pays for an instruction, or for 64 bytes of data.
const BASE_FUEL: u64 = 1_000_000;
/// More fuel comes with the variables: enough to handle all of their data this many times.
const PASSES_OVER_VARIABLES: u64 = 12;
/// Loops and macro calls within each other. It allows about 12 calls, which fit the stack of any thread.
const RECURSION_LIMIT: usize = 80;
/// The compiler recurses once for each operator in a tag and each `elif`. `rewrite` limits both.
const COMPILER_STACK_BYTES: usize = 64 << 20;

pub struct Template {
    environment: Environment<'static>,
    variables: BTreeSet<String>,
}

impl Template {
    /// `configure` may set how values are printed and what an undefined one does.
    pub fn compile(source: &str, configure: fn(&mut Environment<'static>)) -> Result<Self, TemplateError> {
        thread::scope(|scope| {
            let builder = thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
            let compiler = builder.spawn_scoped(scope, || Self::compile_here(source, configure));
            let compiler = compiler.map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
            Ok(compiler.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
        })
    }

    fn compile_here(source: &str, configure: fn(&mut Environment<'static>)) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_debug(true);
        environment.set_recursion_limit(RECURSION_LIMIT);
        metering::add_filters(&mut environment);
        builtins::replace_unbounded(&mut environment);
        configure(&mut environment);
        environment.add_template_owned(NAME, rewrite::with_filters(source)?)?;
        let mut variables = environment.get_template(NAME)?.undeclared_variables(true);
        variables.retain(|path| environment.globals().all(|(global, _)| global != path));
        Ok(Self { variables: variables.into_iter().collect(), environment })
    }

    /// The variables that it reads, with their fields where it names them: `model`, `row.title`.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(String::as_str)
    }

    pub fn render(&self, variables: Value) -> Result<String, TemplateError> {
        // Fuel is a setting of the environment. A clone shares the compiled template.
        let mut environment = self.environment.clone();
        environment.set_fuel(Some(BASE_FUEL + PASSES_OVER_VARIABLES * metering::cost(&variables)));
        Ok(environment.get_template(NAME)?.render(variables)?)
    }
}
