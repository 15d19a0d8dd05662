//! End-to-end tests: the built program, on files and loopback servers that each test sets up.

mod mock;
mod support;

mod abandon;
mod backends;
mod blocks;
mod causes;
mod connections;
mod datasets;
mod evidence;
mod faults;
mod guards;
mod history;
mod init;
mod language;
mod launch;
mod load;
mod migration;
mod reports;
mod saved_runs;
mod secrets;
mod shards;
mod simulator;
mod source_layout;
mod suite;
mod survival;
mod targets;
mod templates;
mod tenants;
mod verdicts;
