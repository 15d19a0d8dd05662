//! The charts of the pages: how one is laid out, and what each kind shows.

pub mod axis;
pub mod chart;
pub mod curves;
pub mod distributions;
mod limits;
pub mod load_curve;
pub mod timeline;
mod trade_off;
