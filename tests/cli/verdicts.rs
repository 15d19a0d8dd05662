//! Verdicts on live and saved runs.
