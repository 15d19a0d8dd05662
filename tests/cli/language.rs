//! Diagnostics, formatting and the scenarios that the docs show.
