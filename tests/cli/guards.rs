//! A target's guards hold for every kind of load.
