//! What a run takes over from the runs before it.

mod inheritance;

pub(crate) use inheritance::{AFTERMATH, Inheritance};
