//! End-to-end tests: the built program, on files and loopback servers that each test sets up.

mod support;

mod backends;
mod datasets;
mod language;
mod reports;
mod simulator;
mod verdicts;
