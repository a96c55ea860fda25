//! What can be known to be wrong before a job's first step.

use super::notices::webhook_of;
use crate::pipeline::Version;
use crate::services::Services;
use futures::future::join_all;
use parking_lot::Mutex;
use ratchetflow_gate::{Gate, Server};
use ratchetflow_plan::{Code, Error, Job, ModelUse, Result, ToolUse};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) struct Preflight {
    services: Arc<Services>,
    is_skipped: bool,
    /// By job: the version that last passed, and when.
    passed: Mutex<HashMap<String, (String, Instant)>>,
}

/// What a server that needs a login means for a run that is about to start.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MissingLogin {
    Refuses,
    /// On a server the run starts, and waits for it.
    MayBeAwaited,
}

impl Preflight {
    pub(super) fn new(services: Arc<Services>, is_skipped: bool) -> Self {
        Self { services, is_skipped, passed: Mutex::default() }
    }

    pub(super) fn check_runnable<'j>(&self, jobs: impl IntoIterator<Item = &'j Job>) -> Result<()> {
        let jobs: Vec<_> = jobs.into_iter().collect();
        Error::all_of(
            jobs.iter()
                .flat_map(|job| self.services.plugins.missing(job))
                .chain(self.check_environment(jobs.clone()).err()),
        )
    }

    pub(crate) fn check_environment<'j>(
        &self,
        jobs: impl IntoIterator<Item = &'j Job>,
    ) -> Result<()> {
        let jobs: Vec<_> = jobs.into_iter().collect();
        let keys = models_of(&jobs)
            .into_iter()
            .filter_map(|used| self.services.models.check_key(used).err());
        let webhooks = jobs.iter().filter_map(|job| {
            webhook_of(self.services.gate.environment(), job.notify.as_ref()?).err()
        });
        let mut servers: Vec<_> = jobs.iter().copied().flat_map(Job::servers).collect();
        servers.sort_by_key(|server| &server.name);
        servers.dedup_by_key(|server| &server.name);
        Error::all_of(
            servers
                .into_iter()
                .filter_map(|server| self.services.gate.server(server).err())
                .chain(keys)
                .chain(webhooks),
        )
    }

    /// Asks each server of these jobs for its tools, and each model for a token.
    pub(crate) async fn problems(&self, jobs: &[&Job], timeout: Duration) -> Vec<Error> {
        let probes: Vec<_> = models_of(jobs)
            .into_iter()
            .filter(|used| used.preflight)
            .map(|used| self.services.models.probe_models(used, timeout))
            .collect();
        let of_webhooks = jobs.iter().filter_map(|job| {
            webhook_of(self.services.gate.environment(), job.notify.as_ref()?).err()
        });
        let (of_servers, of_models) =
            futures::join!(problems(&self.services.gate, jobs, timeout), join_all(probes));
        of_servers
            .into_iter()
            .chain(of_models.into_iter().filter_map(Result::err))
            .chain(of_webhooks)
            .collect()
    }

    pub(crate) async fn check_artifacts(&self, version: &Version, job: &Job) -> Result<()> {
        if self.services.store.is_shared() && version.plan.makes_artifacts(job) {
            Box::pin(self.services.store.check_artifacts_are_shared(&job.name)).await?;
        }
        Ok(())
    }

    /// Whether the job's servers can be reached. Their tools are checked call by call.
    pub(crate) async fn probe_servers(&self, version: &Version, job: &Job) -> Result<()> {
        let away = [
            Code::DependencyFailure,
            Code::Timeout,
            Code::Unauthenticated,
            Code::LoginRequired,
            Code::ProviderError,
        ];
        self.check(version, job, MissingLogin::Refuses)
            .await
            .or_else(|error| if away.contains(&error.code) { Err(error) } else { Ok(()) })
    }

    /// Checks, live, that the job could run. A pass stands for a while.
    pub(crate) async fn check(
        &self,
        version: &Version,
        job: &Job,
        missing_login: MissingLogin,
    ) -> Result<()> {
        let settings = version.plan.settings.preflight;
        let still_stands = |(passed, at): &(String, Instant)| {
            *passed == version.id && at.elapsed() < settings.cache
        };
        if self.is_skipped
            || settings.disabled
            || self.passed.lock().get(&job.name).is_some_and(still_stands)
        {
            return Ok(());
        }
        Error::all_of(self.services.plugins.missing(job))?;
        let found = Box::pin(self.problems(&[job], settings.timeout)).await;
        if found.is_empty() {
            self.passed.lock().insert(job.name.clone(), (version.id.clone(), Instant::now()));
        }
        let may_wait =
            missing_login == MissingLogin::MayBeAwaited && self.services.settings.waits_for_logins;
        Error::all_of(
            found.into_iter().filter(|error| !(may_wait && error.code == Code::LoginRequired)),
        )
    }
}

/// Each set of models once, however many agents use it.
fn models_of<'j>(jobs: &[&'j Job]) -> Vec<&'j ModelUse> {
    let mut distinct: Vec<&ModelUse> = Vec::new();
    for used in jobs.iter().flat_map(|job| &job.models) {
        if distinct
            .iter()
            .all(|known| (&known.models, known.preflight) != (&used.models, used.preflight))
        {
            distinct.push(used);
        }
    }
    distinct
}

async fn problems(gate: &Gate, jobs: &[&Job], timeout: Duration) -> Vec<Error> {
    let mut by_server = std::collections::BTreeMap::<_, Vec<&ToolUse>>::new();
    for call in jobs
        .iter()
        .flat_map(|job| &job.tool_uses)
        // A provider's credential is some caller's, so its server is checked call by call.
        .filter(|used| used.server.workspace_folder().or(used.server.provider()).is_none())
    {
        by_server.entry(&call.server.name).or_default().push(call);
    }
    let probe = async |calls: Vec<&ToolUse>| {
        let server = gate.server(&calls[0].server)?;
        let late = |_| {
            Error::new(Code::Timeout, format!("{server}: it did not list its tools in {timeout:?}"))
        };
        tokio::time::timeout(timeout, check_calls(&server, &calls)).await.map_err(late)?
    };
    let probed = join_all(by_server.into_values().map(probe)).await;
    let mut found: Vec<_> =
        probed.into_iter().flat_map(|result| result.unwrap_or_else(|error| vec![error])).collect();
    let mut seen = std::collections::HashSet::new();
    found.retain(|error| seen.insert(error.message.clone()));
    found
}

async fn check_calls(server: &Arc<Server>, calls: &[&ToolUse]) -> Result<Vec<Error>> {
    let calls: Vec<_> = calls.iter().copied().filter(|call| !call.tool.is_empty()).collect();
    let names: Vec<_> = calls.iter().map(|call| call.tool.as_str()).collect();
    let check = |(tool, call): (Result<Arc<ratchetflow_gate::Tool>>, &&ToolUse)| {
        let tool = tool?;
        let Some(sent) = &call.sends else { return Ok(()) };
        let required = tool.advertised.input_schema["required"].as_array().into_iter().flatten();
        let unsent: Vec<_> = required
            .filter_map(|name| name.as_str())
            .filter(|name| sent.iter().all(|sent| sent != name))
            .collect();
        if unsent.is_empty() {
            return Ok(());
        }
        let unsent = unsent.join(", ");
        let sent = sent.join(", ");
        let why =
            format!("it requires [{unsent}], which this call never sends (it sends: [{sent}])");
        let hint = call.hint.as_ref().map_or_default(|hint| format!("; {hint}"));
        Err(Error::new(
            Code::InvalidArguments,
            format!("{}: tool `{}` of {server}: {why}{hint}", call.user, call.tool),
        ))
    };
    Ok(server
        .check_tools(&names)
        .await?
        .into_iter()
        .zip(&calls)
        .filter_map(|pair| check(pair).err())
        .collect())
}
