//! One module for each subcommand.

pub mod bench;
pub mod check;
pub mod compare;
pub mod fmt;
pub mod history;
pub mod import;
pub mod init;
pub mod judge;
pub mod kube;
pub mod merge;
pub mod plan;
pub mod report;
pub mod run;
pub mod sim;
