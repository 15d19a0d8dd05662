//! What `benchrun plan` shows.
