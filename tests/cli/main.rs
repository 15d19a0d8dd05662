//! End-to-end tests: the built program, on files and loopback servers that each test sets up.

mod mock;
mod support;

mod init;
mod language;
mod migration;
mod simulator;
mod source_layout;
mod suite;

mod gates {
    mod causes;
    mod evidence;
    mod history;
    mod verdicts;
}

mod results {
    mod reports;
    mod saved_runs;
    mod shards;
}

mod safety {
    mod guards;
    mod secrets;
    mod survival;
}

mod servers {
    mod backends;
    mod connections;
    mod faults;
    mod launch;
    mod targets;
}

mod traffic {
    mod abandon;
    mod blocks;
    mod datasets;
    mod load;
    mod templates;
    mod tenants;
}
