//! Tests of the real binary, from outside. One test program keeps the build short.

#![allow(clippy::unwrap_used)]

mod support;

mod agents;
mod attempts;
mod cases;
mod catalog;
mod control_flow;
mod crashes;
mod examples;
mod fuzz;
mod http_faults;
mod idempotency;
mod library;
mod limits;
mod manual;
mod models;
mod notify;
mod oauth;
mod projects;
mod properties;
mod released;
mod reloading;
mod resources;
mod rest;
mod resume_choices;
mod resuming;
mod rounds;
mod serving;
mod state;
mod stdio_faults;
mod studio;
mod tasks;
mod tool_features;
mod triggers;
mod validation;
mod values;
mod waits;
mod write_rule;
