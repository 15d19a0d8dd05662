//! `benchrun kube`. Without the feature `kube`, it only says how to build with it.

#[cfg(feature = "kube")]
mod commands;
#[cfg(feature = "kube")]
mod pods;

#[cfg(not(feature = "kube"))]
pub use absent::{Args, run};
#[cfg(feature = "kube")]
pub use commands::{Args, run};

#[cfg(not(feature = "kube"))]
mod absent {
    use crate::cli::console::Console;
    use crate::cli::exit::{Error, Exit};

    #[derive(clap::Args)]
    pub struct Args {
        /// `controller`, `crd` or `render`, in a build with `--features kube`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    }

    pub fn run(_: Args, _: &Console) -> Result<Exit, Error> {
        let remedy = "build it with `cargo install --locked --path . --features kube`";
        Err(Error::bad_input(format!("this benchrun has no Kubernetes support; {remedy}")))
    }
}
