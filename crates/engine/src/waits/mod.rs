//! The kinds of wait: who ends each and how, and what counts as an answer.

mod answers;
mod policy;

pub(crate) use answers::{
    Decision, LoginMade, LoginNeeded, interpret, is_rejection, leads_to_work, signature,
};
pub use policy::Expects;
pub(crate) use policy::{Expiry, Policy, action_of_answering};
