//! The reviewed catalog beside what a server advertises today.

mod compare;
mod pin;

pub use compare::{Change, Drift, compare, drift};
pub use pin::pin;
