//! End-to-end tests: the built program, on files and loopback servers that each test sets up.

mod mock;
mod support;

mod backends;
mod datasets;
mod faults;
mod language;
mod launch;
mod load;
mod migration;
mod project;
mod reports;
mod shards;
mod simulator;
mod suite;
mod targets;
mod verdicts;
