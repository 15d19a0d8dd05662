//! The folder of a run: written as the run goes, and read back for judging.
