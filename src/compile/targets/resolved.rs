//! A target with all its keys read.

use crate::plan::{Address, BackendTraits, Target};

pub struct ResolvedTarget {
    pub target: Target,
    /// `None` for a placeholder, of which nothing is known.
    pub traits: Option<BackendTraits>,
}

pub fn placeholder_url() -> Option<Address> {
    "http://unknown.invalid".parse().ok().map(Address::new)
}
