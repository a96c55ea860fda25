//! Who is asking, and what that lets them see and do.

mod caller;
mod permissions;

pub use caller::Caller;
pub(crate) use permissions::{Action, Answerer};
