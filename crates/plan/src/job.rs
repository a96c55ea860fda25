//! The checked plan: jobs and their steps.

use crate::{Binding, Condition, Effect, Error, Pointer, Result, Schema, Server, Template};
use crate::{binding::IfMissing, did_you_mean};
use std::{sync::Arc, time::Duration};

#[derive(Debug)]
pub struct Plan {
    pub servers: Vec<Arc<Server>>,
    pub jobs: Vec<Job>,
    pub preflight: Preflight,
}

impl Plan {
    pub fn job(&self, name: &str) -> Result<&Job> {
        named(&self.jobs, "job", name, |job| &job.name)
    }

    /// What calls this server, as `job NAME`.
    pub fn users_of(&self, server: &str) -> Vec<String> {
        let jobs =
            self.jobs.iter().filter(|job| job.calls.iter().any(|call| call.server.name == server));
        jobs.map(|job| format!("job {}", job.name)).collect()
    }

    pub fn server(&self, name: &str) -> Result<&Arc<Server>> {
        named(&self.servers, "MCP server", name, |server| &server.name)
    }
}

fn named<'p, T>(all: &'p [T], noun: &str, name: &str, name_of: fn(&T) -> &str) -> Result<&'p T> {
    all.iter().find(|item| name_of(item) == name).ok_or_else(|| {
        let help = did_you_mean(name, all.iter().map(name_of));
        Error::configuration(format!("no {noun} is named `{name}`; {help}"))
    })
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
    /// Absent, the run's result is that of the last step that ran.
    pub output: Option<Binding>,
    /// Every call that the job can make.
    pub calls: Vec<Arc<McpStep>>,
}

impl Job {
    /// A job that passes its input to one tool and returns the whole reply.
    pub fn of_one_call(server: Arc<Server>, tool: &str, writes: Writes) -> Self {
        const NAME: &str = "call";
        let pointer = |path: &[&str]| {
            let path = path.iter().map(|segment| segment.to_string()).collect();
            Binding::Pointer(Pointer { path }, IfMissing::Fail)
        };
        let (tool, arguments) = (tool.to_owned(), pointer(&["payload"]));
        let call = Arc::new(McpStep { server, tool, arguments, writes, items: None, page: None });
        let kind = StepKind::Mcp(call.clone());
        Self {
            name: NAME.into(),
            tool_name: NAME.into(),
            description: None,
            input_schema: Schema::any_object(),
            steps: vec![Step { name: NAME.into(), key: NAME.into(), when: None, kind }],
            output: Some(pointer(&["steps", NAME])),
            calls: vec![call],
        }
    }

    /// Whether a catalog vouches that each of its calls only reads.
    pub fn only_reads(&self) -> bool {
        self.calls.iter().all(|call| call.server.declared_effect(&call.tool) == Some(Effect::Read))
    }

    /// The servers that it calls, each once.
    pub fn servers(&self) -> Vec<&Arc<Server>> {
        let mut servers: Vec<_> = self.calls.iter().map(|call| &call.server).collect();
        servers.sort_by_key(|server| &server.name);
        servers.dedup_by_key(|server| &server.name);
        servers
    }
}

#[derive(Debug)]
pub struct Step {
    pub name: String,
    /// The name, made unique within the job. Journal keys are built from it.
    pub key: String,
    pub when: Option<Condition>,
    pub kind: StepKind,
}

#[derive(Debug)]
pub enum StepKind {
    Mcp(Arc<McpStep>),
    Approval(Question),
    Ask(Ask),
}

#[derive(Debug)]
pub struct McpStep {
    pub server: Arc<Server>,
    pub tool: String,
    pub arguments: Binding,
    pub writes: Writes,
    /// The list inside the result that the step returns instead of the result.
    pub items: Option<Pointer>,
    pub page: Option<Paging>,
}

#[derive(Debug)]
pub enum Writes {
    Deny,
    Allow,
    /// A person sees the exact arguments first, always or when the condition holds.
    Approve {
        audience: Audience,
        when: Option<Condition>,
    },
}

#[derive(Debug)]
pub struct Paging {
    /// Where a result holds the cursor of the next page.
    pub next: Pointer,
    /// The argument that takes the cursor.
    pub argument: String,
}

#[derive(Debug)]
pub struct Question {
    pub message: Template,
    pub audience: Audience,
}

/// Who is asked, and for how long.
#[derive(Clone, Debug)]
pub struct Audience {
    /// User or group names. Naming any shuts tokens out.
    pub approvers: Vec<String>,
    pub timeout: Duration,
}

impl Default for Audience {
    fn default() -> Self {
        Self { approvers: Vec::new(), timeout: Duration::from_hours(7 * 24) }
    }
}

#[derive(Debug)]
pub struct Ask {
    pub question: Question,
    /// Absent, the answer is text.
    pub schema: Option<Schema>,
    /// Offered for editing; never taken as the answer.
    pub draft: Option<Binding>,
}
