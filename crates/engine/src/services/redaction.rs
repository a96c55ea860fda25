//! The engine's one way to take secrets out of what comes in from outside. The gate has done so
//! for all that it returns.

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
