//! Each backend against the simulator.
