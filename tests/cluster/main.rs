//! Benchmarks on a real control plane, and runs in a real S3 server. `.ci/cluster/install` provides both.

#![cfg(feature = "kube")]

mod benchmarks;
mod buckets;
mod kubelet;
mod plane;
#[path = "../cli/support.rs"]
mod support;
