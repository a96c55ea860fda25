//! Reads `jobs`.

use super::item::{Fields, Item};
use super::steps::{Position, StepReader};
use super::{Declared, Named, links, values};
use crate::{Job, JobExpectations, Notify, Occasion, Schedule, Scheduling, Schema, format};
use serde_json::json;
use std::collections::HashMap;

const TOOL_NAME_LIMIT: usize = 64;

pub(super) fn read<'d>(list: Option<Item<'d>>, declared: &Declared<'d>) -> Vec<Job> {
    let mut read = Vec::new();
    let mut jobs_by_tool = HashMap::new();
    let names = Named::read("job", list, &format::JOB, |name, fields| {
        let tool_name = tool_name(&name, fields, &mut jobs_by_tool).unwrap_or_default();
        let (job, mentions) = job(&name, fields, declared);
        read.push((Job { tool_name, ..job }, mentions));
        Some(read.len() - 1)
    });
    links::resolve(read, &names)
}

fn job<'d>(name: &str, fields: Fields<'d>, declared: &Declared<'d>) -> (Job, links::Mentions<'d>) {
    let declared_input = fields.read("input_schema", input_schema);
    let mut reader = StepReader::new(name, declared, declared_input.clone());
    let plan: Vec<_> = fields.get("plan").and_then(Item::items).into_iter().flatten().collect();
    if fields.get("output").is_none() && plan.is_empty() {
        fields.need("plan").and_then(|item| item.error::<()>("a job needs a step or an `output`"));
    }
    let idempotency_key = fields.read("idempotency_key", |item| {
        let key = values::template(item, &reader.visible)?;
        if key.as_literal().is_some() {
            item.error_with(
                "with a fixed key the job could run only once",
                "build it from the input: \"{{ .payload.id }}\"",
            )
        } else {
            Some(key)
        }
    });
    let steps = reader.plan(&plan);
    let output = fields.read("output", |item| values::binding(item, &reader.visible));
    let hooks = reader.hooks(fields, Position::JobHook);
    let input_schema = declared_input.unwrap_or_else(Schema::any_object);
    if reader.gets.iter().any(|(_, get)| get.trigger) {
        check_payload(&input_schema, &mut json!({}), fields.item, "a trigger gives no input");
    }
    let job = Job {
        description: fields.read("description", Item::string),
        timeout: fields.read("timeout", Item::positive_duration),
        expect: fields.read("assert", expectations).unwrap_or_default(),
        schedule: fields.read("schedule", |item| schedule(item, &input_schema)),
        scheduling: scheduling(name, fields),
        gets: reader.gets,
        idempotency_key,
        notify: fields.read("notify", notify),
        is_demo: fields.read("demo", Item::flag).unwrap_or(false),
        tool_uses: reader.tool_uses,
        may_write: reader.may_write,
        handlers: reader.handlers,
        models: reader.models,
        token_budget: fields.read("budget", super::steps::agent::token_budget),
        input_schema,
        hooks,
        output,
        ..Job::new(name, steps)
    };
    (job, reader.mentions)
}

fn notify(item: Item) -> Option<Notify> {
    let fields = item.fields(&format::NOTIFY)?;
    let allow_insecure_http = fields.read("allow_insecure_http", Item::flag).unwrap_or(false);
    let on = fields.read("on", |item| item.list(Item::choice));
    Some(Notify {
        secret_env: fields.read("secret_env", super::servers::variable_name),
        on: on.unwrap_or(vec![Occasion::Waiting, Occasion::Ended, Occasion::TriggerFailing]),
        url: super::models::endpoint(fields.need("url")?, allow_insecure_http)?,
        allow_insecure_http,
    })
}

fn expectations(item: Item) -> Option<JobExpectations> {
    let fields = item.fields(&format::JOB_ASSERT)?;
    Some(JobExpectations {
        execution: fields.read("execution", |item| item.list(Item::string)),
        succeeds: fields
            .read("outcome", |item| item.word(&["succeeded", "failed"]))
            .map(|word| word == "succeeded"),
    })
}

fn schedule(item: Item, input_schema: &Schema) -> Option<Schedule> {
    let fields = item.fields(&format::SCHEDULE)?;
    let mut payload = fields.get("payload").map_or(json!({}), Item::json);
    check_payload(
        input_schema,
        &mut payload,
        fields.get("payload").unwrap_or(item),
        "its schedule's `payload` does not fit",
    );
    let zone = fields.get("timezone").map_or(Some(jiff::tz::TimeZone::UTC), |item| {
        jiff::tz::TimeZone::get(item.text()?)
            .ok()
            .or_else(|| item.error("unknown time zone; name one like Europe/Paris"))
    });
    let at = fields.need("cron")?;
    let cron = at
        .text()?
        .parse()
        .map_or_else(|why| at.error(format!("invalid cron pattern: {why}")), Some)?;
    let text =
        format!("{} {}", at.text()?, fields.read("timezone", Item::as_text).unwrap_or("UTC"));
    let schedule = Schedule { text, payload, cron, zone: zone? };
    if schedule.next_after(0).is_some() {
        Some(schedule)
    } else {
        at.error("this pattern never fires")
    }
}

fn check_payload(schema: &Schema, payload: &mut serde_json::Value, at: Item, problem: &str) {
    schema.fill_defaults(payload);
    if let Err(why) = schema.check(payload) {
        at.error::<()>(format!("{problem}, for the job's `input_schema` says: {why}"));
    }
}

fn scheduling(name: &str, fields: Fields) -> Scheduling {
    let count = |key| fields.read(key, |item| item.integer(1..=1_000_000));
    let groups = fields.read("serial_groups", |item| item.list(Item::name)).unwrap_or_default();
    let own = fields.read("serial", Item::flag).unwrap_or(false).then(|| format!("job {name}"));
    let groups: std::collections::BTreeSet<_> =
        groups.iter().map(|group| format!("group {group}")).chain(own).collect();
    if let Some(item) = fields.get("max_in_flight").filter(|_| !groups.is_empty()) {
        item.error_on_key(
            "`max_in_flight` cannot stand beside `serial` or `serial_groups`".into(),
            None,
        );
    }
    Scheduling {
        max_in_flight: count("max_in_flight"),
        groups,
        max_consecutive_failures: count("max_consecutive_failures"),
        interruptible: fields.read("interruptible", Item::flag).unwrap_or(false),
    }
}

pub(super) fn tool_name(
    job: &str,
    fields: Fields,
    jobs_by_tool: &mut HashMap<String, String>,
) -> Option<String> {
    if job.is_empty() {
        return None;
    }
    let at = fields.get("tool_name").or(fields.get("name")).unwrap_or(fields.item);
    let tool = match fields.get("tool_name") {
        Some(item) if is_portable(item.text()?, "_-") => item.string()?,
        Some(item) => return item.error("a tool's name is 1 to 64 of A-Z, a-z, 0-9, `_` and `-`"),
        None => {
            let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
            format!("run_{job}").to_lowercase().chars().map(plain).take(TOOL_NAME_LIMIT).collect()
        }
    };
    if ["get_run", "resume_run"].contains(&tool.as_str()) {
        return at.error(format!("`{tool}` is one of the server's own tools"));
    }
    match jobs_by_tool.insert(tool.clone(), job.to_owned()) {
        Some(other) => at.error_with(
            format!("job `{other}` is served as `{tool}` too"),
            "give one of them a `tool_name`",
        ),
        None => Some(tool),
    }
}

/// Every MCP client must be able to offer the schema to its model.
pub(super) fn input_schema(item: Item) -> Option<Schema> {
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
