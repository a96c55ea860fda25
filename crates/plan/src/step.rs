//! Steps: what one does, and the modifiers around it.

use crate::{
    AgentStep, Binding, Command, Condition, Effect, Pointer, Resource, Schema, Server, Template,
};
use std::{sync::Arc, time::Duration};

/// The modifiers nest in the order of their fields, outermost first.
#[derive(Debug)]
pub struct Step {
    pub name: String,
    /// The name, made unique within the job. Journal keys are built from it.
    pub key: String,
    /// Whether later steps can read it. Blocks are seen only if they are given a name.
    pub is_visible: bool,
    pub route: Option<Route>,
    pub across: Option<Across>,
    pub when: Option<Guard>,
    pub hooks: Hooks,
    pub attempts: u32,
    pub timeout: Option<Duration>,
    pub kind: StepKind,
}

#[derive(Debug)]
pub enum StepKind {
    Mcp(McpStep),
    Approval(QuestionStep),
    Ask(Ask),
    Task(Task),
    Agent(Box<AgentStep>),
    Get(Arc<Get>),
    Put(Put),
    /// Calls `inline`, or else the plan's job of that name.
    Job {
        name: String,
        arguments: Binding,
        inline: Option<Box<crate::Job>>,
    },
    Handler {
        name: String,
        arguments: Binding,
    },
    LoadVar {
        name: String,
        file: Template,
        inputs: Vec<Mount>,
    },
    Do(Vec<Step>),
    Try(Box<Step>),
    Parallel {
        steps: Vec<Step>,
        limit: usize,
        fail_fast: bool,
    },
    Race(Vec<Step>),
}

impl Step {
    pub fn new(name: &str, kind: StepKind) -> Self {
        Self {
            name: name.to_owned(),
            key: name.to_owned(),
            is_visible: true,
            route: None,
            across: None,
            when: None,
            hooks: Hooks::default(),
            attempts: 1,
            timeout: None,
            kind,
        }
    }

    /// The key of the job's `number`th step of this name.
    pub(crate) fn key_of(name: &str, number: usize) -> String {
        // `/` joins the parts of a journal key and `#` marks our own; no name can forge either.
        let escaped = name.replace('%', "%25").replace('/', "%2F").replace('#', "%23");
        if number == 1 { escaped } else { format!("{escaped}#{number}") }
    }

    /// The name that a stored key was made of.
    pub fn name_of_key(key: &str) -> String {
        let escaped = key.split_once('#').map_or(key, |(escaped, _number)| escaped);
        escaped.replace("%23", "#").replace("%2F", "/").replace("%25", "%")
    }

    /// The steps inside a block.
    pub fn children(&self) -> &[Step] {
        match &self.kind {
            StepKind::Do(steps) | StepKind::Parallel { steps, .. } | StepKind::Race(steps) => steps,
            StepKind::Try(step) => std::slice::from_ref(step),
            _ => &[],
        }
    }

    pub fn is_block(&self) -> bool {
        !self.children().is_empty()
    }

    /// Whether both would send the same, if they were given the same data. False of steps that
    /// send nothing themselves.
    pub fn sends_same_as(&self, other: &Self) -> bool {
        use StepKind::*;
        match (&self.kind, &other.kind) {
            (Mcp(one), Mcp(other)) => one.tool == other.tool && one.arguments == other.arguments,
            (Task(one), Task(other)) => one.run == other.run && one.stdin == other.stdin,
            (Put(one), Put(other)) => {
                one.resource.name == other.resource.name && one.params == other.params
            }
            (Agent(one), Agent(other)) => {
                one.messages == other.messages && one.values == other.values
            }
            (Job { name, arguments, .. }, Job { name: other_name, arguments: others, .. })
            | (Handler { name, arguments }, Handler { name: other_name, arguments: others }) => {
                name == other_name && arguments == others
            }
            _ => false,
        }
    }

    /// The artifacts that it reads.
    pub fn inputs(&self) -> &[Mount] {
        match &self.kind {
            StepKind::Task(Task { inputs, .. }) | StepKind::Put(Put { inputs, .. }) => inputs,
            StepKind::LoadVar { inputs, .. } => inputs,
            StepKind::Agent(step) => &step.inputs,
            StepKind::Try(step) => step.inputs(),
            _ => &[],
        }
    }

    /// The variables that it passes on.
    pub fn env(&self) -> &[String] {
        match &self.kind {
            StepKind::Task(task) => &task.env,
            StepKind::Agent(step) => &step.agent.env,
            _ => &[],
        }
    }

    /// Calls `visit` for it and for every step inside it, hooks included.
    pub fn each<'s>(&'s self, visit: &mut impl FnMut(&'s Step)) {
        visit(self);
        self.children().iter().chain(self.hooks.steps()).for_each(|step| step.each(visit));
    }
}

#[derive(Debug)]
pub enum Guard {
    Condition(Condition),
    /// Exit 0 runs the step and 1 skips it.
    Command(Command),
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Hook {
    OnSuccess,
    OnFailure,
    OnError,
    OnAbort,
    Ensure,
}

#[derive(Debug, Default)]
pub struct Hooks(pub Vec<(Hook, Step)>);

impl Hooks {
    pub fn get(&self, hook: Hook) -> Option<&Step> {
        self.0.iter().find(|(kind, _)| *kind == hook).map(|(_, step)| step)
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.0.iter().map(|(_, step)| step)
    }
}

#[derive(Debug)]
pub struct Route {
    /// From `success`, `failure` or a verdict, to a position in the plan.
    pub targets: Vec<(String, usize)>,
    pub max_visits: Option<usize>,
    pub follows_verdicts: bool,
    /// After a success, its value picks the target; the last is for any other value.
    pub switch: Option<Binding>,
}

#[derive(Debug)]
pub struct Across {
    pub axes: Vec<(String, Axis)>,
    pub max_in_flight: usize,
    /// Set if the step's name is a template, which then names each cell.
    pub cell_name: Option<Template>,
    /// The artifacts that its cells fill.
    pub outputs: Vec<String>,
    /// No cell starts unless there are `reserve_per_cell` tokens left for it, and for each in flight.
    pub token_budget: Option<u64>,
    pub reserve_per_cell: u64,
}

#[derive(Debug)]
pub enum Axis {
    Values(Binding),
    /// `ARTIFACT/path`.
    File(String),
}

/// An artifact, and the folder of a step's workspace that stands for it.
#[derive(Clone, Debug)]
pub struct Mount {
    pub folder: String,
    pub artifact: String,
    /// Left out if nothing has produced it, as under `inputs: all`.
    pub optional: bool,
}

#[derive(Debug)]
pub struct Task {
    pub run: Command,
    pub inputs: Vec<Mount>,
    pub outputs: Vec<Mount>,
    pub env: Vec<String>,
    pub effect: Effect,
    pub stdin: Option<Binding>,
    pub output_schema: Option<Schema>,
    pub expect: Expectations,
}

/// A step's `assert`.
#[derive(Debug, Default, serde::Serialize)]
pub struct Expectations {
    pub stdout: Option<String>,
    pub code: Option<i32>,
    pub files: Vec<String>,
    pub verdict: Option<String>,
    /// Names, and the arguments to compare as text.
    pub tool_calls: Vec<(String, Vec<(String, String)>)>,
}

#[derive(Debug)]
pub struct Get {
    pub artifact: String,
    pub resource: Arc<Resource>,
    pub params: Binding,
    pub version: Selection,
    pub trigger: bool,
    pub passed: Vec<String>,
}

#[derive(Debug, PartialEq, serde::Serialize)]
pub enum Selection {
    Latest,
    Every,
    /// The first version whose fields equal these, as text.
    Matching(Vec<(String, String)>),
}

#[derive(Debug)]
pub struct Put {
    pub resource: Arc<Resource>,
    pub params: Binding,
    /// The paths whose texts `params` reads, under the root [`Put::FILES`].
    pub files: Vec<Template>,
    pub inputs: Vec<Mount>,
}

impl Put {
    pub const FILES: &str = "#files";
}

#[derive(Debug)]
pub struct McpStep {
    pub server: Arc<Server>,
    pub tool: String,
    pub arguments: Binding,
    pub writes: Writes,
    pub listing: Option<Listing>,
}

/// The list inside a result, and how to get the rest of it.
#[derive(Debug)]
pub struct Listing {
    pub items: Pointer,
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
pub struct QuestionStep {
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
    pub question: QuestionStep,
    /// Absent, the answer is text.
    pub schema: Option<Schema>,
    /// Offered for editing; never taken as the answer.
    pub draft: Option<Binding>,
}

/// Splits `FOLDER/rest`, refusing whatever could lead out of the folder by its spelling.
pub fn split_artifact_path(path: &str) -> Result<(&str, &str), String> {
    let (folder, rest) = path.split_once('/').unwrap_or((path, ""));
    if folder.is_empty() || rest.starts_with('/') || path.split('/').any(|part| part == "..") {
        return Err(format!("the path `{path}` must be relative, and stay inside its artifact"));
    }
    if rest.is_empty() {
        return Err(format!(
            "the path `{path}` must name an artifact and a file in it, as in `out/result.txt`"
        ));
    }
    Ok((folder, rest))
}
