//! Reads a job's steps in order, keeping track of what each may refer to.

use super::item::{Fields, Item};
use super::references::{StepShape, Visible};
use super::{mcp_step, servers::Servers, values};
use crate::{Ask, Audience, McpStep, Question, Schema, Step, StepKind};
use std::{collections::HashMap, sync::Arc};

/// The key that selects a kind of step, what messages call it, and its further keys.
const KINDS: &[(&str, &str, &[&str])] = &[
    ("mcp", "an `mcp` step", &["tool", "arguments", "writes", "items", "page"]),
    ("approval", "an `approval` step", &[]),
    ("ask", "an `ask` step", &[]),
];
const COMMON_KEYS: &[&str] = &["name", "when"];

pub(super) struct StepReader<'s> {
    servers: &'s Servers,
    pub(super) visible: Visible,
    pub(super) calls: Vec<Arc<McpStep>>,
    name_counts: HashMap<String, usize>,
}

impl<'s> StepReader<'s> {
    pub(super) fn new(servers: &'s Servers, payload: Option<Schema>) -> Self {
        let visible = Visible { payload, ..Visible::default() };
        Self { servers, visible, calls: Vec::new(), name_counts: HashMap::new() }
    }

    pub(super) fn step(&mut self, item: Item) -> Option<Step> {
        let (selector, fields) = select_kind(item)?;
        let when = fields.read("when", |item| values::condition(item, &self.visible));
        let kind = selector.and_then(|selector| self.kind(selector, fields));
        let name = match (fields.get("name"), fields.get("tool")) {
            (Some(name), _) => name.name()?,
            (None, Some(tool)) => tool.as_text()?.to_owned(),
            (None, None) => selector?.key().to_owned(),
        };
        let key = self.declare(&name, kind.as_ref().map(shape).unwrap_or_default());
        Some(Step { name, key, when, kind: kind? })
    }

    fn kind(&mut self, selector: Item, fields: Fields) -> Option<StepKind> {
        Some(match selector.key() {
            "mcp" => {
                let call = Arc::new(mcp_step::read(selector, fields, self.servers, &self.visible)?);
                self.calls.push(call.clone());
                StepKind::Mcp(call)
            }
            "approval" => {
                let keys = ["message", "timeout", "approvers"];
                StepKind::Approval(self.question(selector.fields("an approval", &keys)?)?)
            }
            _ => self.ask(selector)?,
        })
    }

    fn ask(&self, item: Item) -> Option<StepKind> {
        let keys = ["message", "timeout", "approvers", "schema", "default"];
        let fields = item.fields("a question", &keys)?;
        Some(StepKind::Ask(Ask {
            schema: fields.read("schema", Item::schema),
            draft: fields.read("default", |item| values::binding(item, &self.visible)),
            question: self.question(fields)?,
        }))
    }

    fn question(&self, fields: Fields) -> Option<Question> {
        let audience = audience(fields);
        Some(Question {
            message: values::template(fields.need("message")?, &self.visible)?,
            audience,
        })
    }

    /// Makes the step visible to later ones, and returns its key.
    fn declare(&mut self, name: &str, shape: StepShape) -> String {
        let count = self.name_counts.entry(name.to_owned()).or_default();
        *count += 1;
        // Either step of a repeated name may be the last that ran, so its shape is unknown.
        let shape = if *count == 1 { shape } else { StepShape::default() };
        self.visible.steps.insert(name.to_owned(), shape);
        // `/` joins the parts of a journal key and `#` numbers repeats; no name can forge either.
        let escaped = name.replace('%', "%25").replace('/', "%2F").replace('#', "%23");
        if *count == 1 { escaped } else { format!("{escaped}#{count}") }
    }
}

/// Finds the one key that says what the step is, and checks the others against it.
fn select_kind(item: Item<'_>) -> Option<(Option<Item<'_>>, Fields<'_>)> {
    let unchecked = item.as_fields().or_else(|| item.expected("a step, as a map"))?;
    let mut present = KINDS.iter().filter_map(|kind| Some((unchecked.get(kind.0)?, kind)));
    let Some((selector, &(key, noun, keys))) = present.next() else {
        let own = KINDS.iter().flat_map(|(key, _, keys)| keys.iter().chain([key]));
        let known: Vec<_> = own.chain(COMMON_KEYS).copied().collect();
        item.fields("a step", &known);
        if unchecked.all().all(|field| known.contains(&field.key())) {
            let kinds: Vec<_> = KINDS.iter().map(|kind| kind.0).collect();
            item.error::<()>(format!("a step needs one of {}", kinds.join(", ")));
        }
        return Some((None, unchecked));
    };
    if let Some((second, _)) = present.next() {
        let message = format!("a step cannot be both `{key}` and `{}`", second.key());
        second.error_on_key(message, Some("start another step with `- `".into()));
        return Some((None, unchecked));
    }
    Some((Some(selector), item.fields(noun, &[&[key], keys, COMMON_KEYS].concat())?))
}

fn shape(kind: &StepKind) -> StepShape {
    const ANSWERED: &[&str] = &["status", "result", "answer"];
    match kind {
        StepKind::Mcp(call) => {
            let declared = call.server.declared_tool(&call.tool).filter(|_| call.items.is_none());
            let result = declared.and_then(|tool| tool.output_schema.clone());
            StepShape { fields: &["status", "result", "content", "answer"], result }
        }
        StepKind::Approval(_) => StepShape { fields: ANSWERED, result: None },
        StepKind::Ask(ask) => StepShape { fields: ANSWERED, result: ask.schema.clone() },
    }
}

pub(super) fn audience(fields: Fields) -> Audience {
    let approvers = fields.read("approvers", |item| match item.list(Item::name)? {
        none if none.is_empty() => item.error("name at least one approver, or leave the key out"),
        names => Some(names),
    });
    let timeout = fields.read("timeout", Item::positive_duration);
    Audience {
        approvers: approvers.unwrap_or_default(),
        timeout: timeout.unwrap_or(Audience::default().timeout),
    }
}
