//! Idempotency keys: asking twice makes one run.

use super::engine::Engine;
use crate::access::{Action, Caller};
use crate::runtime::NewRun;
use ratchetflow_plan::{Code, Error, Job, Result, Scope, digest};
use ratchetflow_store::RunKey;
use serde_json::{Value, json};

impl NewRun {
    /// Gives the run its job's key, and the one that its caller has sent.
    pub(super) fn add_keys(
        &mut self,
        job: &Job,
        sent: Option<&str>,
        caller: &Caller,
    ) -> Result<()> {
        let invalid = |why: &str| {
            Error::new(Code::RunInputInvalid, format!("the run has no idempotency key: {why}"))
        };
        let own = job.idempotency_key.as_ref().map(|template| {
            let scope = Scope::default()
                .with("payload", self.input.payload.clone())
                .with("metadata", self.input.metadata.clone());
            template.render(&scope).map_err(|error| invalid(&error.message))
        });
        let own = own.transpose()?;
        let scope = json!([caller.token_id(), caller.identity]);
        for (scope, key) in [(json!(null), own.as_deref()), (scope, sent)] {
            let Some(key) = key else { continue };
            if key.trim().is_empty() {
                return Err(invalid("it is empty"));
            }
            let fingerprint = fingerprint(&self.input.payload, caller);
            self.admission
                .keys
                .push(RunKey { key: digest(&json!([job.name, scope, key])), fingerprint });
            // A resumed run claims them again.
            self.input.keys = self.admission.keys.clone();
        }
        Ok(())
    }
}

impl Engine {
    /// The earlier run that these keys stand for, if there is one. `given` is the input as it came.
    pub(super) async fn run_of_keys(
        &self,
        keys: &[RunKey],
        given: &Value,
        caller: &Caller,
    ) -> Result<Option<String>> {
        let mut earlier = None;
        let mut unheld = None;
        for key in keys {
            let Some((run_id, held)) = self.store().key_holder(&key.key).await? else {
                unheld = Some(key.clone());
                continue;
            };
            let is_same = match self.store().run(&run_id).await? {
                Some(run) if !caller.may(Action::SeeRun(&run.start)) => false,
                Some(_) if held == key.fingerprint => true,
                // The schema's defaults may have changed since.
                Some(run) => {
                    let version = self.runtime.versions.get(&run.start.version).await?;
                    let mut input = given.clone();
                    version.plan.job(&run.start.job)?.input_schema.fill_defaults(&mut input);
                    held == fingerprint(&input, caller)
                }
                None => false,
            };
            if !is_same {
                let message = "this idempotency key has been used with other input \
                               or by another caller, so no run was started";
                return Err(Error::new(Code::IdempotencyConflict, message));
            }
            earlier = Some(run_id);
        }
        if let Some((key, run_id)) = unheld.zip(earlier.clone()) {
            self.store().add_key(key, run_id).await?;
        }
        Ok(earlier)
    }

    /// Lets another run have the idempotency keys of one that has ended. False if it held none.
    pub async fn release_keys(&self, run_id: &str, caller: &Caller) -> Result<bool> {
        caller.check(Action::ReleaseKeys)?;
        let run = self.visible_run(run_id, caller).await?;
        if !run.status.has_ended() {
            return Err(Error::new(
                Code::IdempotencyConflict,
                format!("the run is still {}; cancel it first", run.status),
            ));
        }
        self.store().release_keys(&run.start.id).await
    }
}

/// With the tenant in it, a host's tenants never get each other's runs.
fn fingerprint(input: &Value, caller: &Caller) -> String {
    digest(&json!([input, caller.identity.tenant_id]))
}
