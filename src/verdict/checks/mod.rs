//! The rules that hold without being written: a run that ended early, failed requests, load that was not delivered.

mod aborts;
mod ending;
mod errors;
mod external;
mod load;
mod search;

pub use aborts::AbortMetrics;
pub use errors::{bounds_errors, failed_requests};
pub use external::{external_problems, failed_requests as external_failures};
pub use load::span_name;

use super::assertion::Placed;
use super::outcome::Problem;
use crate::query::Delivery;

/// `rules` are the assertions that were judged, of which some may allow errors.
pub fn problems(delivery: &Delivery, rules: &[Placed]) -> Vec<Problem> {
    let case = delivery.case;
    let found = [
        ending::problem(case).into_iter().collect(),
        errors::problems(delivery, rules),
        load::problems(delivery),
        search::problems(case),
    ];
    found.concat()
}
