//! A job's webhooks. Each is stored with what it tells of, and delivered at least once afterwards.
//! The signature is that of Standard Webhooks.

use super::options::DEFAULT_URL;
use super::versions::Versions;
use crate::access::Caller;
use crate::pipeline::Version;
use crate::services::Services;
use crate::transcript::RunResult;
use crate::walk::Walk;
use aws_lc_rs::hmac;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use ratchetflow_gate::{Environment, http_client, retry_after, root_cause};
use ratchetflow_plan::{Code, Error, Job, Notify, Occasion, Result, check_endpoint};
use ratchetflow_store::{self as store, Millis, Notice, Run, Serves, Status, Wait};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;

pub(crate) const ALERT_AFTER_FAILURES: i64 = 3;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The pause doubles from 1 s to an hour, so these span about a day.
const ATTEMPTS: i64 = 36;
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// A step of many cells would otherwise flood the chat.
const ANNOUNCED_WAITS: usize = 20;

pub(super) fn notice_of_wait(walk: &Walk, wait: &Wait) -> Option<Notice> {
    let notice = notice_of_run(&walk.version, &walk.journal.as_run(vec![wait.clone()]))?;
    (!walk.journal.has_open_waits(ANNOUNCED_WAITS)).then_some(notice)
}

/// For a run that has ended, or has opened a wait.
pub(super) fn notice_of_run(version: &Version, run: &Run) -> Option<Notice> {
    let job = version.plan.job(&run.start.job).ok().filter(|job| job.notify.is_some())?;
    // A chat is less private than the state, so it gets what a token would.
    let result = RunResult::of(run.clone(), &Caller::nobody());
    let (id, text) = match (result.open_waits().last(), &result.error) {
        (Some(wait), _) => (&wait.wait_id, format!("is waiting: {}", wait.prompt)),
        (None, Some(error)) => (&result.run_id, format!("{}: {}", result.status, error.message)),
        (None, None) => (&result.run_id, result.status.to_string()),
    };
    let occasion = match result.status {
        Status::Running => return None,
        Status::Waiting => Occasion::Waiting,
        Status::Succeeded => Occasion::Succeeded,
        Status::Failed => Occasion::Failed,
        Status::Errored => Occasion::Errored,
        Status::Aborted => Occasion::Aborted,
    };
    let notice = notice(version, job, occasion, json!(result), &text)?;
    Some(Notice { id: id.clone(), run_id: Some(result.run_id), ..notice })
}

pub(super) fn notice_of_failing_trigger(
    version: &Version,
    job: &Job,
    error: &Error,
) -> Option<Notice> {
    let text = format!(
        "has a trigger that failed {ALERT_AFTER_FAILURES} times running: {}",
        error.message
    );
    notice(version, job, Occasion::TriggerFailing, Value::Null, &text)
}

fn notice(
    version: &Version,
    job: &Job,
    occasion: Occasion,
    run: Value,
    text: &str,
) -> Option<Notice> {
    job.notify.as_ref().filter(|notify| notify.wants(occasion))?;
    // In a chat these three make mentions and disguised links.
    let text: String = format!("{} {text}", job.name).chars().take(1000).collect();
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let event = occasion.to_string();
    let body = json!({"event": event, "job": job.name, "run": run, "link": null, "text": text});
    Some(Notice {
        id: store::new_id(),
        run_id: None,
        job: job.name.clone(),
        version: version.id.clone(),
        attempts: 0,
        body,
    })
}

/// Where a webhook goes, and the key that signs it.
pub(super) fn webhook_of(
    environment: &Environment,
    notify: &Notify,
) -> Result<(url::Url, Option<hmac::Key>)> {
    let url = check_endpoint(
        environment.resolve(&notify.url, "notify.url")?.trim(),
        notify.allow_insecure_http,
    );
    let key = notify.secret_env.as_ref().map(|name| {
        let secret = environment.credential(name, "secret_env")?;
        let bytes = secret
            .strip_prefix("whsec_")
            .map_or(Ok(secret.clone().into_bytes()), |encoded| BASE64_STANDARD.decode(encoded));
        let bytes = bytes.map_err(|_| {
            Error::configuration(format!("{name} starts with whsec_, so the rest must be Base64"))
        })?;
        Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
    });
    Ok((url.map_err(|why| Error::configuration(why).within("notify.url"))?, key.transpose()?))
}

/// Delivers the notices that are due.
pub(super) struct Notices {
    services: Arc<Services>,
    versions: Arc<Versions>,
    /// The base of the links to runs.
    public_url: String,
}

impl Notices {
    pub(super) fn new(
        services: Arc<Services>,
        versions: Arc<Versions>,
        public_url: Option<&str>,
    ) -> Self {
        let public_url = public_url.unwrap_or(DEFAULT_URL).trim_end_matches('/').to_owned();
        Self { services, versions, public_url }
    }

    /// Makes one attempt at each of these that no other process has taken.
    pub(crate) async fn deliver(&self, notices: Vec<Notice>) -> Result<()> {
        let attempts = notices.iter().map(|notice| self.attempt(notice));
        futures::future::join_all(attempts).await.into_iter().collect()
    }

    /// For a process that is about to end: delivers what no server is there to.
    pub(crate) async fn deliver_leftovers(&self, serves: &Serves) -> Result<()> {
        let began = std::time::Instant::now();
        while began.elapsed() < TIMEOUT {
            let mut ours = Vec::new();
            for notice in self.services.store.due_notices().await? {
                if serves.includes(&notice.job)
                    || !self.services.store.is_served(&notice.job).await?
                {
                    ours.push(notice);
                }
            }
            if ours.is_empty() {
                break;
            }
            self.deliver(ours).await?;
        }
        Ok(())
    }

    async fn attempt(&self, notice: &Notice) -> Result<()> {
        if !self.services.store.claim_notice(notice, 2 * TIMEOUT.as_millis() as Millis).await? {
            return Ok(());
        }
        let (why, floor) = match self.post(notice).await {
            Ok(response) if response.status().is_success() => {
                return self.services.store.reschedule_notice(&notice.id, None).await;
            }
            Ok(response) => {
                (format!("it answered HTTP {}", response.status()), retry_after(response.headers()))
            }
            Err(error) => (error.message, None),
        };
        let pause = Duration::from_secs(1 << notice.attempts.min(12))
            .max(floor.unwrap_or_default())
            .min(LONGEST_PAUSE);
        let delay = (notice.attempts + 1 < ATTEMPTS).then_some(pause.as_millis() as Millis);
        let next = if delay.is_some() { "it will be tried again" } else { "it is given up" };
        tracing::warn!("the webhook of job `{}` failed: {why}; {next}", notice.job);
        self.services.store.reschedule_notice(&notice.id, delay).await
    }

    async fn post(&self, notice: &Notice) -> Result<reqwest::Response> {
        let version = self.versions.get(&notice.version).await?;
        let notify = version.plan.job(&notice.job)?.notify.as_ref();
        let (url, key) = webhook_of(
            self.services.gate.environment(),
            notify.ok_or_else(|| Error::configuration("the job has no `notify`"))?,
        )?;
        let base = &self.public_url;
        let link =
            notice.run_id.as_ref().map_or(format!("{base}/"), |id| format!("{base}/runs/{id}"));
        let mut body = notice.body.clone();
        body["text"] = format!("{} {link}", body["text"].as_str().unwrap_or_default()).into();
        body["link"] = link.into();

        // A chat's URL is its secret, so no error may quote it.
        let failed = |error: reqwest::Error| {
            Error::new(Code::DependencyFailure, root_cause(&error.without_url()))
        };
        let body = body.to_string();
        let seconds = store::now() / 1000;
        let mut request = http_client(&url)
            .timeout(TIMEOUT)
            .build()
            .map_err(failed)?
            .post(url)
            .header("content-type", "application/json")
            .header("webhook-id", &notice.id)
            .header("webhook-timestamp", seconds);
        if let Some(key) = key {
            let signature = hmac::sign(&key, format!("{}.{seconds}.{body}", notice.id).as_bytes());
            request = request
                .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
        }
        request.body(body).send().await.map_err(failed)
    }
}
