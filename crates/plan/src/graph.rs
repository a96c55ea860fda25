//! A job's plan as boxes and arrows, for whatever draws it.

use crate::{Job, Step, StepKind, Writes};
use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

#[derive(Debug, Serialize)]
pub struct Node {
    /// The step's key.
    pub key: String,
    pub name: String,
    /// What it does, in a few words.
    pub action: String,
    pub waits_for_person: bool,
}

/// Between positions in `nodes`.
#[derive(Debug, Serialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub label: String,
}

/// The nodes by which a step is entered, and those by which it is left.
#[derive(Clone, Default)]
struct Ports {
    entries: Vec<usize>,
    exits: Vec<usize>,
}

impl Graph {
    pub fn of(job: &Job) -> Self {
        let mut graph = Self::default();
        let ports: Vec<_> = job.steps.iter().map(|step| graph.add(step, "")).collect();
        for (position, step) in job.steps.iter().enumerate() {
            let routes = step.route.iter().flat_map(|route| &route.targets);
            let outcomes = if let StepKind::Agent(agent) = &step.kind {
                agent.verdicts.len().max(1)
            } else {
                1
            };
            let falls_through = step.when.is_some()
                || routes.clone().filter(|(outcome, _)| outcome != "failure").count() < outcomes;
            let next = falls_through.then_some(("", position + 1));
            for (label, target) in
                routes.map(|(outcome, target)| (outcome.as_str(), *target)).chain(next)
            {
                ports
                    .get(target)
                    .into_iter()
                    .for_each(|target| graph.connect(&ports[position], target, label));
            }
        }
        graph.add_hooks(&job.hooks, &ports.last().cloned().unwrap_or_default(), "job ");
        graph
    }

    /// `around` is what the blocks around the step say of it.
    fn add(&mut self, step: &Step, around: &str) -> Ports {
        let modifiers = [
            (step.when.is_some(), "when"),
            (step.across.is_some(), "across"),
            (matches!(step.kind, StepKind::Try(_)), "try"),
            (matches!(step.kind, StepKind::Race(_)), "race"),
        ];
        let notes = modifiers
            .iter()
            .filter(|(applies, _)| *applies)
            .fold(around.to_owned(), |notes, (_, word)| format!("{notes} · {word}"));
        let inner: Vec<_> = step.children().iter().map(|child| self.add(child, &notes)).collect();
        let ports = match (&step.kind, inner.first(), inner.last()) {
            (StepKind::Do(_), Some(first), Some(last)) => {
                inner.windows(2).for_each(|pair| self.connect(&pair[0], &pair[1], ""));
                Ports { entries: first.entries.clone(), exits: last.exits.clone() }
            }
            (_, Some(_), _) => Ports {
                entries: inner.iter().flat_map(|ports| ports.entries.clone()).collect(),
                exits: inner.iter().flat_map(|ports| ports.exits.clone()).collect(),
            },
            (kind, ..) => {
                let waits_for_person = matches!(kind, StepKind::Approval(_) | StepKind::Ask(_));
                self.nodes.push(Node {
                    key: step.key.clone(),
                    name: step.name.clone(),
                    action: action(kind) + &notes,
                    waits_for_person,
                });
                Ports { entries: vec![self.nodes.len() - 1], exits: vec![self.nodes.len() - 1] }
            }
        };
        self.add_hooks(&step.hooks, &ports, "");
        ports
    }

    fn add_hooks(&mut self, hooks: &crate::Hooks, owner: &Ports, whose: &str) {
        for (hook, step) in &hooks.0 {
            let ports = self.add(step, "");
            self.connect(owner, &ports, &format!("{whose}{hook}"));
        }
    }

    fn connect(&mut self, from: &Ports, to: &Ports, label: &str) {
        let mut exits = from.exits.clone();
        let entries = &to.entries;
        // A junction keeps two wide blocks from needing an arrow for each pair.
        if exits.len() > 1 && entries.len() > 1 {
            let junction = self.nodes.len();
            self.nodes.push(Node {
                key: String::new(),
                name: "join".into(),
                action: String::new(),
                waits_for_person: false,
            });
            self.edges.extend(exits.drain(..).map(|from| Edge {
                from,
                to: junction,
                label: String::new(),
            }));
            exits.push(junction);
        }
        self.edges.extend(exits.iter().flat_map(|from| {
            entries.iter().map(|to| Edge { from: *from, to: *to, label: label.to_owned() })
        }));
    }
}

fn action(kind: &StepKind) -> String {
    match kind {
        StepKind::Mcp(call) => {
            let effect = call
                .server
                .declared_effect(&call.tool)
                .map_or("unreviewed".to_owned(), |effect| effect.to_string());
            let approved =
                if matches!(call.writes, Writes::Approve { .. }) { ", approved" } else { "" };
            format!("{}.{} ({effect}{approved})", call.server.name, call.tool)
        }
        StepKind::Approval(_) => "approval".into(),
        StepKind::Ask(_) => "question".into(),
        StepKind::Task(task) => format!("command ({})", task.effect),
        StepKind::Agent(step) => {
            format!(
                "agent on {}",
                step.agent.models.first().map_or_default(|model| model.name.as_str())
            )
        }
        StepKind::Get(get) => {
            format!("get {}{}", get.resource.name, if get.trigger { " (trigger)" } else { "" })
        }
        StepKind::Put(put) => format!("put {} (write)", put.resource.name),
        StepKind::Job { inline: Some(job), .. } => {
            job.steps.iter().map(|step| step.name.as_str()).collect::<Vec<_>>().join(", ")
        }
        StepKind::Job { name, .. } => format!("job {name}"),
        StepKind::Handler { name, .. } => format!("handler {name}"),
        StepKind::LoadVar { .. } => "load_var".into(),
        StepKind::Do(_) | StepKind::Try(_) | StepKind::Parallel { .. } | StepKind::Race(_) => {
            String::new()
        }
    }
}
