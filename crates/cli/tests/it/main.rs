//! Tests of the real binary, from outside. One test program keeps the build short.

#![allow(clippy::unwrap_used)]

mod support;

mod catalog;
mod crashes;
mod http_faults;
mod manual;
mod oauth;
mod serving;
mod state;
mod stdio_faults;
mod tool_features;
mod validation;
mod values;
mod waits;
