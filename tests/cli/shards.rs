//! Shards, `benchrun merge` and uploads.
