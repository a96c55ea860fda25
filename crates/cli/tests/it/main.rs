//! Tests of the real binary, from outside. One test program keeps the build short.

#![allow(clippy::unwrap_used)]

mod support;

mod agents;
mod catalog;
mod control_flow;
mod crashes;
mod examples;
mod http_faults;
mod manual;
mod models;
mod oauth;
mod properties;
mod resources;
mod resuming;
mod serving;
mod state;
mod stdio_faults;
mod tasks;
mod tool_features;
mod triggers;
mod validation;
mod values;
mod waits;
