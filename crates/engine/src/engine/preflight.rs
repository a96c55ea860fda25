//! What can be known to be wrong before a job's first step.

use super::{Core, Engine};
use crate::{Code, Error, Result, Version};
use futures::future::join_all;
use parking_lot::Mutex;
use ratchetflow_gate::{Gate, Server};
use ratchetflow_plan::{Job, ModelUse, ToolUse};
use std::{collections::HashMap, sync::Arc, time::Duration, time::Instant};

/// By job: the version that last passed, and when.
#[derive(Default)]
pub(super) struct Passed(Mutex<HashMap<String, (String, Instant)>>);

impl Engine {
    /// Checks, offline, that the variables and commands that these jobs need are there.
    pub fn check_environment<'j>(&self, jobs: impl IntoIterator<Item = &'j Job>) -> Result<()> {
        self.0.check_environment(jobs)
    }

    /// Like [`Self::check_environment`], and that their handlers and providers are registered.
    pub fn check_runnable<'j>(&self, jobs: impl IntoIterator<Item = &'j Job>) -> Result<()> {
        self.0.check_runnable(jobs)
    }

    /// Asks each server of these jobs for its tools, and each model for a token,
    /// and reports every problem together.
    pub async fn check_live(&self, jobs: &[&Job], timeout: Duration) -> Vec<Error> {
        self.0.problems(jobs, timeout).await
    }
}

impl Core {
    pub(super) fn check_runnable<'j>(&self, jobs: impl IntoIterator<Item = &'j Job>) -> Result<()> {
        // A test case supplies what it needs, or fails when that is missed.
        let jobs: Vec<_> = jobs.into_iter().filter(|_| self.script.is_none()).collect();
        Error::all_of(
            jobs.iter()
                .flat_map(|job| self.options.plugins.missing(job))
                .chain(self.check_environment(jobs.clone()).err()),
        )
    }

    fn check_environment<'j>(&self, jobs: impl IntoIterator<Item = &'j Job>) -> Result<()> {
        let jobs: Vec<_> = jobs.into_iter().collect();
        let keys = models_of(&jobs).into_iter().filter_map(|used| self.check_key(used).err());
        let webhooks = jobs.iter().filter_map(|job| self.webhook(job.notify.as_ref()?).err());
        let mut servers: Vec<_> = jobs.iter().copied().flat_map(Job::servers).collect();
        servers.sort_by_key(|server| &server.name);
        servers.dedup_by_key(|server| &server.name);
        Error::all_of(
            servers
                .into_iter()
                .filter_map(|server| self.gate.server(server).err())
                .chain(keys)
                .chain(webhooks),
        )
    }

    async fn problems(&self, jobs: &[&Job], timeout: Duration) -> Vec<Error> {
        let probes: Vec<_> = models_of(jobs)
            .into_iter()
            .filter(|used| used.preflight)
            .map(|used| self.probe_models(used, timeout))
            .collect();
        let of_webhooks = jobs.iter().filter_map(|job| self.webhook(job.notify.as_ref()?).err());
        let (of_servers, of_models) =
            futures::join!(problems(&self.gate, jobs, timeout), join_all(probes));
        of_servers
            .into_iter()
            .chain(of_models.into_iter().filter_map(Result::err))
            .chain(of_webhooks)
            .collect()
    }

    pub(super) async fn check_artifacts(&self, version: &Version, job: &Job) -> Result<()> {
        if self.store.is_shared() && version.plan.makes_artifacts(job) {
            Box::pin(self.store.check_artifacts_are_shared(&job.name)).await?;
        }
        Ok(())
    }

    /// Whether the job's servers can be reached. Their tools are checked call by call.
    pub(super) async fn probe_servers(&self, version: &Version, job: &Job) -> Result<()> {
        let away = [
            Code::DependencyFailure,
            Code::Timeout,
            Code::Unauthenticated,
            Code::LoginRequired,
            Code::ProviderError,
        ];
        self.preflight(version, job, false)
            .await
            .or_else(|error| if away.contains(&error.code) { Err(error) } else { Ok(()) })
    }

    /// On a server, a run that `may_wait` starts despite a lapsed login, and waits for it.
    pub(crate) async fn preflight(
        &self,
        version: &Version,
        job: &Job,
        may_wait: bool,
    ) -> Result<()> {
        let settings = version.plan.settings.preflight;
        let still_stands = |(passed, at): &(String, Instant)| {
            *passed == version.id && at.elapsed() < settings.cache
        };
        if self.options.skip_preflight
            || settings.disabled
            || self.preflights.0.lock().get(&job.name).is_some_and(still_stands)
        {
            return Ok(());
        }
        Error::all_of(self.options.plugins.missing(job))?;
        let found = Box::pin(self.problems(&[job], settings.timeout)).await;
        if found.is_empty() {
            self.preflights.0.lock().insert(job.name.clone(), (version.id.clone(), Instant::now()));
        }
        Error::all_of(
            found.into_iter().filter(|error| {
                !(may_wait && self.is_serving() && error.code == Code::LoginRequired)
            }),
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
        let (unsent, sent) = (unsent.join(", "), sent.join(", "));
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
