//! Works out a figure of a recorded run, with its range and its coverage. It passes no judgement.
//!
//! `request` gives the range of one request's metrics, `aggregate` adds those up, and `delivery` finds how much of the
//! planned load they rest on. `server`, `capacity` and `external` are the other sources of an [`Estimate`].

mod aggregate;
mod capacity;
mod case;
mod delivery;
mod dispatch;
mod estimate;
mod external;
mod lengths;
mod listener;
mod noise;
pub mod predicate;
mod reason;
mod request;
mod run;
mod scope;
mod server;
mod summary;
mod window;

pub use aggregate::{Meter, deployment, needed_for_percentile};
pub use capacity::Bracket;
pub use case::Case;
pub use delivery::{Delivery, Selection, SpanDelivery};
pub use estimate::{Coverage, Estimate, Missing, Reading};
pub use external::{ExternalResult, Pace, SendDelay, Unfinished, lone_stage};
pub use lengths::{Lengths, is_short};
pub use listener::{Listener, OfTenant};
pub use noise::{Draws, FigureNoise};
pub use reason::{Outlook, Reason};
pub use request::Request;
pub use run::read_run;
pub use scope::{Query, Scope};
pub use server::ServerTrack;
pub use summary::{FigureSummary, reference_band};
pub use window::{Answer, StageWindows, too_many_windows};
