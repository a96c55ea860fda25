//! Requests to models, in each provider's own format.

mod clients;
mod prompt;
mod reply;

pub(crate) use clients::ModelClients;
pub(crate) use prompt::{Demand, Prompt};
