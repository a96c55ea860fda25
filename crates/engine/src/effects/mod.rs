//! What steps do to the world. Each of these modules uses only those before it: `workspace`,
//! `command`, `tool_call`, `handler`, `agent`, `resources`.

pub(crate) mod agent;
pub(crate) mod command;
pub(crate) mod handler;
pub(crate) mod resources;
pub(crate) mod tool_call;
pub(crate) mod workspace;
