//! Results survive signals and crashes.
