//! The files and formats that a run is shown in.
