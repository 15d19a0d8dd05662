//! Values that must reach the server and nothing else. Printing or saving one shows `***`.

mod address;
mod launch;
mod value;

pub use address::{Address, query_secrets};
pub use launch::launch_secrets;
pub use value::{HIDDEN, Secret, is_secret_name};
