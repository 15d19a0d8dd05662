//! The async runtime of the controller and of a worker's signal handler.

use tokio::runtime::{Builder, Runtime};

use crate::cli::exit::Error;

pub fn runtime() -> Result<Runtime, Error> {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.map_err(|error| Error::broken(format!("cannot start: {error}")))
}
