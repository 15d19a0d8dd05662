//! `benchrun bench`, staged jobs and other tools' result files.
