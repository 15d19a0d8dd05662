//! Something that follows the passes over a run's records.

use super::delivery::Delivery;
use super::request::Request;
use crate::measure::Scrape;

/// `span` is an index into the recording's spans.
pub trait Listener {
    /// `delivery` knows the run's spans, but not yet what its records show.
    fn first_pass(&mut self, _request: &Request, _span: usize, _delivery: &Delivery) {}

    fn scraped(&mut self, _scrape: &Scrape) {}

    /// True asks for the second pass.
    fn end_first_pass(&mut self, _delivery: &Delivery) -> bool {
        false
    }

    fn second_pass(&mut self, _request: &Request, _span: usize, _delivery: &Delivery) {}
}
