//! Reads `jobs`.

use super::item::{Fields, Item};
use super::{servers::Servers, steps::StepReader, values};
use crate::{Job, Schema};
use std::collections::{HashMap, HashSet};

const KEYS: &[&str] = &["name", "description", "tool_name", "input_schema", "plan", "output"];
const STEP_LIMIT: usize = 10_000;
const TOOL_NAME_LIMIT: usize = 64;

pub(super) fn read(list: Item, servers: &Servers) -> Vec<Job> {
    let mut jobs = Vec::new();
    let (mut names, mut step_count) = (Names::default(), 0);
    for item in list.items().into_iter().flatten() {
        let Some(fields) = item.fields("a job", KEYS) else { continue };
        let plan = fields.get("plan").and_then(Item::items);
        let plan: Vec<_> = plan.into_iter().flatten().collect();
        step_count += plan.len();
        if step_count > STEP_LIMIT {
            item.error::<()>("the file is over the limit of 10,000 steps");
            break;
        }
        jobs.extend(job(fields, &plan, servers, &mut names));
    }
    jobs
}

fn job(fields: Fields, plan: &[Item], servers: &Servers, names: &mut Names) -> Option<Job> {
    let declared_input = fields.read("input_schema", input_schema);
    let mut reader = StepReader::new(servers, declared_input.clone());
    let steps = plan.iter().filter_map(|item| reader.step(*item)).collect();
    if fields.get("output").is_none() && plan.is_empty() {
        fields.need("plan").and_then(|item| item.error::<()>("a job needs a step or an `output`"));
    }
    let output = fields.read("output", |item| values::binding(item, &reader.visible));
    let description = fields.read("description", Item::string);
    let (name, tool_name) = names.claim(fields)?;
    let input_schema = declared_input.unwrap_or_else(Schema::any_object);
    Some(Job { name, tool_name, description, input_schema, steps, output, calls: reader.calls })
}

/// Every MCP client must be able to offer the schema to its model.
fn input_schema(item: Item) -> Option<Schema> {
    let schema = item.schema()?;
    if schema.json()["type"] != "object" {
        return item.error_with("a job's input is a map", "give the schema `type: object`");
    }
    let properties = item.as_fields()?.read("properties", Item::as_fields);
    for property in properties.into_iter().flat_map(Fields::all) {
        if !is_portable(property.key(), "_.-") {
            let message = format!("MCP clients cannot use an input named `{}`", property.key());
            let help = "use 1 to 64 of A-Z, a-z, 0-9, `_`, `.` and `-`";
            property.error_on_key(message, Some(help.into()));
        }
    }
    Some(schema)
}

fn is_portable(name: &str, punctuation: &str) -> bool {
    (1..=TOOL_NAME_LIMIT).contains(&name.len())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || punctuation.contains(letter))
}

/// The names that earlier jobs have taken.
#[derive(Default)]
struct Names {
    jobs: HashSet<String>,
    jobs_by_tool: HashMap<String, String>,
}

impl Names {
    /// The job's name and its tool's.
    fn claim(&mut self, fields: Fields) -> Option<(String, String)> {
        let named_at = fields.need("name")?;
        let name = named_at.name()?;
        if !self.jobs.insert(name.clone()) {
            return named_at.error(format!("two jobs are named `{name}`"));
        }
        let at = fields.get("tool_name").unwrap_or(named_at);
        let tool = match fields.get("tool_name") {
            Some(item) if is_portable(item.text()?, "_-") => item.string()?,
            Some(item) => {
                return item.error("a tool's name is 1 to 64 of A-Z, a-z, 0-9, `_` and `-`");
            }
            None => {
                let plain =
                    |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
                format!("run_{name}")
                    .to_lowercase()
                    .chars()
                    .map(plain)
                    .take(TOOL_NAME_LIMIT)
                    .collect()
            }
        };
        if ["get_run", "resume_run"].contains(&tool.as_str()) {
            return at.error(format!("`{tool}` is one of the server's own tools"));
        }
        if let Some(other) = self.jobs_by_tool.insert(tool.clone(), name.clone()) {
            let message = format!("job `{other}` is served as `{tool}` too");
            return at.error_with(message, "give one of them a `tool_name`");
        }
        Some((name, tool))
    }
}
