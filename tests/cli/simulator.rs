//! `benchrun sim` as its clients see it.
