//! The batching model in virtual time.
