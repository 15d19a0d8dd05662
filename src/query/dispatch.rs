//! Shows each record only to the queries that it can concern, so that a rule in each of many stages or tenants does
//! not see the records of all the others.

use std::collections::HashMap;

use super::delivery::Delivery;
use super::scope::Scope;
use crate::measure::Record;

/// A tenant and an index into the run's spans. `None` is any.
type Interest<'s> = (Option<&'s str>, Option<usize>);

/// The numbers of the listeners, by what they follow.
#[derive(Default)]
pub struct Dispatch<'s>(HashMap<Interest<'s>, Vec<usize>>);

impl<'s> Dispatch<'s> {
    /// A listener with no scope sees every record.
    pub fn new(scopes: impl Iterator<Item = (usize, Option<&'s Scope>)>, delivery: &Delivery) -> Self {
        let mut dispatch = Self::default();
        for (listener, scope) in scopes {
            let interest = scope.map(|scope| (scope.tenant.as_deref(), delivery.span_named(scope)));
            dispatch.0.entry(interest.unwrap_or_default()).or_default().push(listener);
        }
        dispatch
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A record also concerns each later span in which its request was still being served.
    pub fn each_listener(&self, record: &Record, span: usize, delivery: &Delivery, mut visit: impl FnMut(usize)) {
        let later = (span + 1..delivery.spans.len()).take_while(|&later| delivery.span(later).start <= record.done);
        let tenant = record.tenant.as_deref();
        for span in [None, Some(span)].into_iter().chain(later.map(Some)) {
            let interests = [None].into_iter().chain(tenant.map(Some)).map(|tenant| (tenant, span));
            // The map's keys may live longer than the record.
            let map: &HashMap<Interest, _> = &self.0;
            interests.filter_map(|interest| map.get(&interest)).flatten().for_each(|&listener| visit(listener));
        }
    }
}
