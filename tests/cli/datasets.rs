//! Datasets and `benchrun plan`.
