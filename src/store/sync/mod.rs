//! How the shards of a run keep in step, with nothing between them but a folder or a bucket that all can write.
//!
//! | File | Meaning |
//! |---|---|
//! | `ready/I` | Shard I has loaded its datasets |
//! | `start` | All are ready, or why the run was cancelled |
//! | `arrived/K/I` | Shard I waits at step K, or has skipped it |
//! | `steps/K` | The time at which step K begins |
//! | `alive/P/I` | Shard I was running in heartbeat period P |
//! | `left/I` | Shard I will reach no further step |
//!
//! Each file can be written only once, so every shard reads the same decision, whichever of them made it.

mod barrier;
mod rendezvous;

pub use barrier::Barrier;
pub use rendezvous::Rendezvous;
