//! Something that follows the passes over a run's records.

use super::delivery::Delivery;
use super::request::Request;
use crate::measure::Scrape;

/// `span` is an index into the delivery's spans.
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

/// Shows a listener one tenant's requests and delivery, as if they were the whole run. With no tenant, it shows all.
pub struct OfTenant<'l> {
    pub tenant: Option<&'l str>,
    pub listener: &'l mut dyn Listener,
}

impl OfTenant<'_> {
    fn place<'d, 'a>(
        &self,
        request: &Request,
        span: usize,
        whole: &'d Delivery<'a>,
    ) -> Option<(usize, &'d Delivery<'a>)> {
        if self.tenant.is_none() {
            return Some((span, whole));
        }
        let own = (request.record.tenant.as_deref() == self.tenant).then(|| whole.of_tenant(self.tenant))?;
        Some((own.span_of(request.record)?, own))
    }
}

impl Listener for OfTenant<'_> {
    fn first_pass(&mut self, request: &Request, span: usize, delivery: &Delivery) {
        if let Some((span, own)) = self.place(request, span, delivery) {
            self.listener.first_pass(request, span, own);
        }
    }

    fn scraped(&mut self, scrape: &Scrape) {
        self.listener.scraped(scrape);
    }

    fn end_first_pass(&mut self, delivery: &Delivery) -> bool {
        self.listener.end_first_pass(delivery.of_tenant(self.tenant))
    }

    fn second_pass(&mut self, request: &Request, span: usize, delivery: &Delivery) {
        if let Some((span, own)) = self.place(request, span, delivery) {
            self.listener.second_pass(request, span, own);
        }
    }
}
