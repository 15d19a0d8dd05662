//! `benchrun merge`

use super::{Console, Error, Exit};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(args: Args, console: &Console) -> Result<Exit, Error> {
    todo!()
}
