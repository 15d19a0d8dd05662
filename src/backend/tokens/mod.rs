//! Matches a reply's events with the tokens that the server counted, in the same way for every backend.

pub mod answers;
pub mod echo;
pub mod estimate;
pub mod ledger;
pub mod think_tags;
pub mod timing;
