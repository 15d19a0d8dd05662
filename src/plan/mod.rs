//! The plan: what a scenario asks for, as plain resolved data, and the pure functions over it.
//! Nothing here touches the network, and nothing after it sees a syntax tree.

pub mod job;
pub mod loose_json;

mod assertion;
mod cap;
mod dataset;
mod draw;
mod formula;
mod named_list;
mod scenario;
mod schedule;
mod secret;
mod simulator;
mod target;
mod tenant;
mod workload;

pub use assertion::*;
pub use dataset::*;
pub use draw::*;
pub use formula::{Expr, Formula, Function, Range};
pub use scenario::*;
pub use schedule::*;
pub use secret::*;
pub use simulator::*;
pub use target::*;
pub use tenant::Tenant;
pub use workload::{SentLoad, request_difference};
