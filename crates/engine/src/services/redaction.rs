//! The engine's one way to take secrets out of what comes in from outside. The gate has done so
//! for all that it returns.

use crate::journal::{Part, Turn};
use ratchetflow_gate::{Environment, Secrets};
use ratchetflow_plan::Error;
use serde_json::Value;

/// Something that may quote a secret.
pub(crate) trait Redact {
    fn redact(&mut self, secrets: &Secrets);
}

/// `value` without any secret that the environment knows of.
pub(crate) fn redacted<T: Redact>(environment: &Environment, mut value: T) -> T {
    value.redact(&environment.secrets);
    value
}

impl Redact for String {
    fn redact(&mut self, secrets: &Secrets) {
        secrets.redact_text(self);
    }
}

impl Redact for Value {
    fn redact(&mut self, secrets: &Secrets) {
        secrets.redact(self);
    }
}

impl Redact for Error {
    fn redact(&mut self, secrets: &Secrets) {
        secrets.redact_error(self);
    }
}

impl Redact for Turn {
    fn redact(&mut self, secrets: &Secrets) {
        for part in &mut self.parts {
            match part {
                Part::Text(text) | Part::Reasoning(text) | Part::Signature(text) => {
                    text.redact(secrets)
                }
                Part::Opaque(value) => value.redact(secrets),
                Part::Call(call) => {
                    call.id.redact(secrets);
                    call.name.redact(secrets);
                    call.arguments.redact(secrets);
                }
            }
        }
    }
}
