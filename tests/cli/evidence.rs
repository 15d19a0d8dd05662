//! Verdicts on servers that mislead, over real HTTP.
