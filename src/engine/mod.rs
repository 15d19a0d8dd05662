//! Sends a plan's requests on time and records what comes back.
