//! A target with all its keys read.

use crate::compile::schema::target::BACKEND;
use crate::plan::{Address, BackendTraits, Target};

pub struct ResolvedTarget {
    pub target: Target,
    /// `None` for a placeholder, of which nothing is known.
    pub traits: Option<BackendTraits>,
}

impl ResolvedTarget {
    /// For a case that sends nothing, or whose real target has an error that has been reported.
    pub fn placeholder(name: &str) -> Self {
        Self { target: Target { url: placeholder_url(), ..Target::new(name, &BACKEND.default_value()) }, traits: None }
    }
}

pub fn placeholder_url() -> Option<Address> {
    "http://unknown.invalid".parse().ok().map(Address::new)
}
