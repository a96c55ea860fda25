//! The checked plan, and its jobs.

use crate::binding::IfMissing;
use crate::{Binding, Effect, Error, Get, Hooks, McpStep, Pointer, Resource, Result, Schedule};
use crate::{Schema, Selection, Server, Step, StepKind, Writes, did_you_mean};
use std::{collections::BTreeSet, sync::Arc, time::Duration};

#[derive(Debug)]
pub struct Plan {
    pub servers: Vec<Arc<Server>>,
    pub resources: Vec<Arc<Resource>>,
    pub jobs: Vec<Job>,
    pub settings: Settings,
    /// The job names that `test` expects.
    pub expected_jobs: Option<Vec<String>>,
}

impl Plan {
    pub fn job(&self, name: &str) -> Result<&Job> {
        named(&self.jobs, "job", name, |job| &job.name)
    }

    pub fn server(&self, name: &str) -> Result<&Arc<Server>> {
        named(&self.servers, "MCP server", name, |server| &server.name)
    }

    pub fn resource(&self, name: &str) -> Result<&Arc<Resource>> {
        named(&self.resources, "resource", name, |resource| &resource.name)
    }

    /// Whether the job, or one that it calls, keeps files from one step to the next.
    pub fn makes_artifacts(&self, job: &Job) -> bool {
        let only_calls = |grant: &crate::Grant| match &grant.kind {
            crate::GrantKind::Mcp { server, .. } => server.workspace_folder().is_none(),
            crate::GrantKind::Builtin(tool) => tool.only_reads(),
            _ => false,
        };
        job.all_steps().iter().any(|step| match &step.kind {
            StepKind::Get(_) => true,
            StepKind::Task(task) => !task.outputs.is_empty(),
            StepKind::Agent(step) => {
                !step.outputs.is_empty() || !step.agent.grants.iter().all(only_calls)
            }
            StepKind::Job { name, inline: None, .. } => {
                self.job(name).is_ok_and(|callee| self.makes_artifacts(callee))
            }
            _ => false,
        })
    }

    /// What calls this server: `job NAME`, `resource NAME`.
    pub fn users_of(&self, server: &str) -> Vec<String> {
        let of_resources = self.resources.iter().flat_map(|resource| resource.tool_uses());
        let uses =
            self.jobs.iter().flat_map(|job| job.tool_uses.iter().cloned()).chain(of_resources);
        let users: BTreeSet<_> =
            uses.filter(|used| used.server.name == server).map(|used| used.user).collect();
        users.into_iter().collect()
    }
}

fn named<'p, T>(all: &'p [T], noun: &str, name: &str, name_of: fn(&T) -> &str) -> Result<&'p T> {
    all.iter().find(|item| name_of(item) == name).ok_or_else(|| {
        let help = did_you_mean(name, all.iter().map(name_of));
        Error::configuration(format!("no {noun} is named `{name}`; {help}"))
    })
}

/// `defaults` and `workspace`.
#[derive(Debug)]
pub struct Settings {
    pub preflight: Preflight,
    /// The versions kept for each resource; 0 keeps all.
    pub version_history: u32,
    /// The finished runs kept for each job; 0 keeps all.
    pub run_history: Option<u32>,
    pub workspace_root: Option<String>,
    /// How many fetched versions to keep, if they are cached.
    pub resource_cache: Option<u32>,
}

/// How a job's servers are probed before its first step.
#[derive(Clone, Copy, Debug)]
pub struct Preflight {
    pub disabled: bool,
    pub timeout: Duration,
    /// How long a passed probe stands.
    pub cache: Duration,
}

#[derive(Debug)]
pub struct Job {
    pub name: String,
    /// Its name as an MCP tool.
    pub tool_name: String,
    pub description: Option<String>,
    pub input_schema: Schema,
    pub steps: Vec<Step>,
    pub hooks: Hooks,
    /// Absent, the run's result is that of the last step that ran.
    pub output: Option<Binding>,
    pub timeout: Option<Duration>,
    pub expect: JobExpectations,
    pub idempotency_key: Option<crate::Template>,
    pub notify: Option<crate::Notify>,
    /// Guests of a demo may run it.
    pub is_demo: bool,
    pub schedule: Option<Schedule>,
    pub scheduling: Scheduling,
    /// Its gets, by the keys of their steps.
    pub gets: Vec<(String, Arc<Get>)>,
    /// Every tool that it, or a job that it calls, can call.
    pub tool_uses: Vec<ToolUse>,
    /// Whether it, or a job that it calls, has a step that may change something.
    pub may_write: bool,
    /// The models of each agent that it, or a job that it calls, can reach.
    pub models: Vec<ModelUse>,
    pub token_budget: Option<u64>,
    /// Those that it, or a job that it calls, needs from a host.
    pub handlers: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct JobExpectations {
    pub execution: Option<Vec<String>>,
    pub succeeds: Option<bool>,
}

#[derive(Debug, Default)]
pub struct Scheduling {
    pub max_in_flight: Option<u32>,
    /// Its own and its callees'. A `serial` job has a group to itself.
    pub groups: BTreeSet<String>,
    pub max_consecutive_failures: Option<u32>,
    pub interruptible: bool,
}

/// A call as far as it is known before the run.
#[derive(Clone, Debug)]
pub struct ToolUse {
    pub server: Arc<Server>,
    /// Empty for whatever the server offers.
    pub tool: String,
    /// The names of its arguments, unless they depend on the run.
    pub sends: Option<Vec<String>>,
    /// `job refund`, `resource bugs`.
    pub user: String,
    /// Where its arguments come from, if that is not plain to see.
    pub hint: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ModelUse {
    pub agent: String,
    /// One that works is enough.
    pub models: Vec<crate::Model>,
    pub preflight: bool,
}

impl ToolUse {
    pub fn effect(&self) -> Option<Effect> {
        self.server.declared_effect(&self.tool)
    }
}

impl Job {
    pub fn new(name: &str, steps: Vec<Step>) -> Self {
        Self {
            name: name.to_owned(),
            tool_name: name.to_owned(),
            description: None,
            input_schema: Schema::any_object(),
            steps,
            hooks: Hooks::default(),
            output: None,
            timeout: None,
            expect: JobExpectations::default(),
            schedule: None,
            idempotency_key: None,
            notify: None,
            is_demo: false,
            scheduling: Scheduling::default(),
            gets: Vec::new(),
            tool_uses: Vec::new(),
            may_write: false,
            models: Vec::new(),
            token_budget: None,
            handlers: BTreeSet::new(),
        }
    }

    /// A job that passes its input to one tool and returns the whole reply.
    pub fn of_one_call(server: Arc<Server>, tool: &str, writes: Writes) -> Self {
        const NAME: &str = "call";
        let pointer = |path: &[&str]| Binding::Pointer(Pointer::to(path), IfMissing::Fail);
        let call = McpStep {
            server,
            tool: tool.to_owned(),
            arguments: pointer(&["payload"]),
            writes,
            listing: None,
        };
        Self {
            output: Some(pointer(&["steps", NAME])),
            ..Self::new(NAME, vec![Step::new(NAME, StepKind::Mcp(call))])
        }
    }

    /// Takes on what a job that it calls brings: its tools, models, handlers and serial groups.
    pub(crate) fn absorb(&mut self, callee: &Self) {
        self.tool_uses.extend(callee.tool_uses.iter().cloned());
        self.may_write |= callee.may_write;
        let new: Vec<_> =
            callee.models.iter().filter(|used| !self.models.contains(used)).cloned().collect();
        self.models.extend(new);
        self.handlers.extend(callee.handlers.iter().cloned());
        self.scheduling.groups.extend(callee.scheduling.groups.iter().cloned());
    }

    /// Every step, at any depth, hooks included.
    pub fn all_steps(&self) -> Vec<&Step> {
        let mut all = Vec::new();
        self.steps
            .iter()
            .chain(self.hooks.steps())
            .for_each(|step| step.each(&mut |step| all.push(step)));
        all
    }

    /// The servers that it shares with other runs, each once.
    pub fn servers(&self) -> Vec<&Arc<Server>> {
        let mut servers: Vec<_> = self
            .tool_uses
            .iter()
            .map(|used| &used.server)
            .filter(|server| server.workspace_folder().is_none())
            .collect();
        servers.sort_by_key(|server| &server.name);
        servers.dedup_by_key(|server| &server.name);
        servers
    }

    /// Whether one start of it is one run for each version not yet taken.
    pub fn builds_every_version(&self) -> bool {
        self.gets.iter().any(|(_, get)| get.version == Selection::Every)
    }

    /// The resources whose new versions start it.
    pub fn triggers(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.gets.iter().filter(|(_, get)| get.trigger).map(|(_, get)| &get.resource)
    }

    pub fn starts_by_itself(&self) -> bool {
        self.schedule.is_some() || self.triggers().next().is_some()
    }

    pub fn is_triggered_by(&self, resource: &str) -> bool {
        self.triggers().any(|trigger| trigger.name == resource)
    }
}
