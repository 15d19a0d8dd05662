//! What `benchrun compare` shows.
