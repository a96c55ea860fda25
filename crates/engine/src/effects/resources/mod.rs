//! Resources' versions: checking for new ones, and choosing those that a run fetches.

mod builds;
mod check;
mod offers;
mod select;

pub use builds::Build;
pub(crate) use builds::{Cause, due_builds};
pub(crate) use check::check_resource;
pub(crate) use select::select_versions;
