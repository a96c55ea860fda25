//! Reads a job's steps in order, keeping track of what each may refer to.

mod across;
pub(super) mod agent;
mod artifacts;
mod blocks;
mod grants;
pub(super) mod mcp;
mod questions;
mod resources;
mod routes;
mod task;

use super::item::{Fields, Item};
use super::references::{Space, StepShape, Visible};
use super::{Declared, links::Mentions, values};
use crate::format::{self, step_shapes};
use crate::{Get, Guard, Hooks, Schema, Step, StepKind, ToolUse};
use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

const STEP_LIMIT: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Position {
    /// Directly in `plan`, where alone gets and routes may stand.
    Plan,
    Inner,
    JobHook,
}

pub(super) struct StepReader<'r, 'd> {
    job: &'r str,
    declared: &'r Declared<'d>,
    pub(super) visible: Visible,
    pub(super) gets: Vec<(String, Arc<Get>)>,
    pub(super) tool_uses: Vec<ToolUse>,
    pub(super) may_write: bool,
    pub(super) handlers: BTreeSet<String>,
    pub(super) models: Vec<crate::ModelUse>,
    pub(super) mentions: Mentions<'d>,
    name_counts: HashMap<String, usize>,
    /// How many `try`s are around the step being read.
    tries: usize,
    in_job_hook: bool,
}

impl<'r, 'd> StepReader<'r, 'd> {
    pub(super) fn new(job: &'r str, declared: &'r Declared<'d>, payload: Option<Schema>) -> Self {
        Self {
            job,
            declared,
            visible: Visible::in_job(payload),
            gets: Vec::new(),
            tool_uses: Vec::new(),
            may_write: false,
            handlers: BTreeSet::new(),
            models: Vec::new(),
            mentions: Mentions::default(),
            name_counts: HashMap::new(),
            tries: 0,
            in_job_hook: false,
        }
    }

    fn count_step(&self, item: Item) -> Option<()> {
        match self.declared.step_count.replace(self.declared.step_count.get() + 1) {
            ..STEP_LIMIT => Some(()),
            STEP_LIMIT => item.error("the file is over the limit of 10,000 steps"),
            _ => None,
        }
    }

    fn step(&mut self, item: Item<'d>, position: Position) -> Option<Step> {
        self.count_step(item)?;
        let (selector, fields) = select_kind(item)?;
        if let Some(item) = fields
            .get("to")
            .or(fields.get("max_visits"))
            .or(routes::verdicts(fields).into_iter().find_map(|(_, target)| target))
            .filter(|_| position != Position::Plan)
        {
            item.error_on_key("only a step directly in `plan` can route".into(), None);
        }
        let across = self.axes(fields);
        let mark = self.visible.mark();
        across.iter().flatten().for_each(|(var, _)| self.visible.add(Space::Var, var));
        let when = fields.read("when", |item| self.guard(item));
        let kind = selector.and_then(|selector| self.kind(selector, fields, position));

        let name = name_of(item).and_then(Item::name);
        let name = name.or(selector.map(|selector| selector.key().to_owned()))?;
        let is_block =
            matches!(selector.map(Item::key), Some("do" | "try" | "in_parallel" | "race"));
        let is_visible =
            !is_block || fields.get("name").is_some() || fields.get("across").is_some();
        if is_visible {
            self.visible.declare((
                Space::Step,
                name.clone(),
                kind.as_ref().map(shape).unwrap_or_default(),
            ));
        }
        // A wrapper shares its step's name, but must not shift that step's key.
        let key = self.unique_key(if is_block && fields.get("name").is_none() {
            selector?.key()
        } else {
            &name
        });
        let hooks = self.hooks(fields, Position::Inner);
        let across = self.finish_across(across, item, fields, &name, mark);
        if let Some(StepKind::Get(get)) = &kind {
            self.gets.push((key.clone(), get.clone()));
        }
        let (attempts, timeout) = if fields.get("agent").is_some() {
            (None, self.agent_timeout(fields))
        } else {
            if let Some(item) = fields.get("budget").filter(|_| fields.get("across").is_none()) {
                item.error_on_key(
                    "`budget` is for an agent, a job, or a step with `across`".into(),
                    None,
                );
            }
            let timeout = fields.get("timeout").or_else(|| self.task_entry(fields)?.get("timeout"));
            (
                fields.read("attempts", |item| item.integer(1..=1000)),
                timeout.and_then(Item::positive_duration),
            )
        };
        Some(Step {
            attempts: attempts.unwrap_or(1),
            timeout,
            route: None,
            kind: kind?,
            name,
            key,
            is_visible,
            across,
            when,
            hooks,
        })
    }

    fn kind(
        &mut self,
        selector: Item<'d>,
        fields: Fields<'d>,
        position: Position,
    ) -> Option<StepKind> {
        match selector.key() {
            "mcp" => self.mcp(selector, fields),
            "approval" => self.approval(selector),
            "ask" => self.ask(selector),
            "task" => self.task(selector, fields),
            "agent" => self.agent_step(selector, fields),
            "get" => self.get(selector, fields, position),
            "put" => self.put(selector, fields),
            "load_var" => self.load_var(selector, fields),
            "handler" => {
                self.may_write = true;
                let arguments = self.arguments(fields, "arguments");
                let name = selector.name()?;
                self.handlers.insert(name.clone());
                Some(StepKind::Handler { name, arguments: arguments? })
            }
            "job" => {
                self.mentions.calls.push(selector);
                Some(StepKind::Job {
                    arguments: self.arguments(fields, "arguments")?,
                    name: selector.string()?,
                    inline: None,
                })
            }
            _ => self.block(selector),
        }
    }

    /// A binding that gives a map, and an empty one if the key is absent.
    fn arguments(&self, fields: Fields, key: &str) -> Option<crate::Binding> {
        fields.get(key).map_or(Some(crate::Binding::Map(Vec::new())), |item| {
            values::map_binding(item, &self.visible)
        })
    }

    fn guard(&self, item: Item) -> Option<Guard> {
        let alone = item.as_fields().filter(|fields| fields.all().count() == 1);
        match alone
            .and_then(|fields| fields.get("run"))
            .or(Some(item).filter(|item| item.as_text().is_some()))
        {
            Some(command) => values::command(command, &self.visible).map(Guard::Command),
            None => values::condition(item, &self.visible).map(Guard::Condition),
        }
    }

    pub(super) fn hooks(&mut self, owner: Fields<'d>, position: Position) -> Hooks {
        self.in_job_hook |= position == Position::JobHook;
        let hook = |&(key, ..): &format::Key| {
            Some((key.parse().ok()?, self.step(owner.get(key)?, position)?))
        };
        Hooks(format::HOOKS.iter().filter_map(hook).collect())
    }

    fn unique_key(&mut self, name: &str) -> String {
        let count = self.name_counts.entry(name.to_owned()).or_default();
        *count += 1;
        Step::key_of(name, *count)
    }
}

/// Where a step's name is written, if anywhere. A `try` goes by the name of its step.
fn name_of(step: Item<'_>) -> Option<Item<'_>> {
    let fields = step.as_fields()?;
    let own = ["name", "tool", "task", "agent", "get", "put", "job", "handler", "load_var"]
        .iter()
        .find_map(|key| fields.get(key));
    own.filter(|item| item.as_text().is_some() || item.key() == "name")
        .or_else(|| name_of(fields.get("try")?))
}

/// Finds the one key that says what the step is, and checks the others against it.
fn select_kind(item: Item<'_>) -> Option<(Option<Item<'_>>, Fields<'_>)> {
    let unchecked = item.as_fields().or_else(|| item.expected("a step, as a map"))?;
    let mut present = step_shapes().filter_map(|(key, shape)| Some((unchecked.get(key)?, shape)));
    let Some((selector, shape)) = present.next() else {
        let known = step_shapes().flat_map(|(_, shape)| shape.names());
        let mut unknown =
            unchecked.all().filter(|field| known.clone().all(|key| key != field.key())).peekable();
        let kinds = step_shapes().map(|(key, _)| key);
        if unknown.peek().is_none() {
            item.error::<()>(format!(
                "a step needs one of {}",
                kinds.collect::<Vec<_>>().join(", ")
            ));
        }
        for field in unknown {
            field.refuse_key("a step", &["ensemble"], known.clone());
        }
        return Some((None, unchecked));
    };
    if let Some((second, _)) = present.next() {
        let message = format!("a step cannot be both `{}` and `{}`", selector.key(), second.key());
        second.error_on_key(message, Some("start another step with `- `".into()));
        return Some((None, unchecked));
    }
    Some((Some(selector), item.fields(shape)?))
}

pub(super) fn shape(kind: &StepKind) -> StepShape {
    let (fields, result): (&[&str], _) = match kind {
        StepKind::Mcp(call) => {
            let declared = call.server.declared_tool(&call.tool).filter(|_| call.listing.is_none());
            (&["content", "answer"], declared.and_then(|tool| tool.output_schema.clone()))
        }
        StepKind::Approval(_) | StepKind::Put(_) | StepKind::Handler { .. } => (&["answer"], None),
        StepKind::Ask(ask) => (&["answer"], ask.schema.clone()),
        StepKind::Task(task) => (&["answer"], task.output_schema.clone()),
        StepKind::Agent(step) => (&["verdict", "note"], step.output_schema.clone()),
        StepKind::Try(step) => return shape(&step.kind),
        _ => (&[], None),
    };
    StepShape { fields: Some(fields), result }
}
