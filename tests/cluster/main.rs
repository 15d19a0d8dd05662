//! Benchmarks on a real control plane, and runs in a real S3 server. `.ci/cluster/install` provides both.

#![cfg(feature = "kube")]

mod benchmarks;
mod buckets;
mod control_plane;
mod faulty_proxy;
mod fixture;
mod google;
mod http;
mod kubelet;
mod process;
mod s3;
#[allow(dead_code, reason = "these tests use only a part of it")]
#[path = "../cli/support.rs"]
mod support;
