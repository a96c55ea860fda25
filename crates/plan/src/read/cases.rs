//! Reads a file of test cases.

use super::document::{Document, refuse};
use super::item::{Fields, Item};
use crate::case::*;
use crate::{Code, Plan, Pointer, Result, format::cases as format};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

const STATUSES: [&str; 5] = ["succeeded", "failed", "errored", "aborted", "waiting"];

/// The cases in `text`, checked against the plan that they test.
pub fn read_cases(name: &str, text: &str, plan: &Plan) -> Result<Vec<Case>> {
    let document = Document::parse(name, text, None);
    let cases = document
        .root()
        .and_then(|root| root.fields(&format::FILE)?.need("cases")?.list(|item| case(item, plan)));
    refuse(name, &document.take_problems())?;
    Ok(cases.unwrap_or_default())
}

fn case(item: Item, plan: &Plan) -> Option<Case> {
    let fields = item.fields(&format::CASE)?;
    let job = match (fields.get("job"), plan.jobs.as_slice()) {
        (None, [only]) => Some(only.name.clone()),
        _ => fields.need("job").and_then(|item| {
            plan.job(item.text()?)
                .map_or_else(|error| item.error(error.message), |job| Some(job.name.clone()))
        }),
    };
    let server = |item: Item| {
        if let Err(error) = plan.server(item.key()) {
            item.error_on_key(error.message, None);
        }
        item.map(fake).map(BTreeMap::from_iter)
    };
    let denied = |item: Item| {
        let named = item.string()?;
        let mut uses = plan.jobs.iter().flat_map(|job| &job.tool_uses);
        let is_used = uses.any(|used| {
            named
                .strip_prefix(&format!("{}.", used.server.name))
                .is_some_and(|tool| used.tool.is_empty() || tool == used.tool)
        });
        if is_used { Some(named) } else { item.error("no job calls this; write it as SERVER.TOOL") }
    };
    Some(Case {
        input: fields.read("input", object).unwrap_or_default().into(),
        metadata: fields.read("metadata", object).unwrap_or_default(),
        versions: fields.read("versions", object).into(),
        tools: by_name(fields, "tools", server),
        handlers: by_name(fields, "handlers", fake),
        turns: by_name(fields, "turns", |item| item.list(turn)),
        commands: by_name(fields, "commands", |item| item.list(command)),
        real_commands: fields
            .read("real_commands", |item| item.list(Item::string))
            .unwrap_or_default(),
        denied: fields.read("deny", |item| item.list(denied)).unwrap_or_default(),
        answers: fields.read("answers", |item| item.list(answer)).unwrap_or_default(),
        expect: fields.read("expect", expected).unwrap_or_default(),
        name: fields.need("name")?.name()?,
        job: job?,
    })
}

fn by_name<'d, T>(
    fields: Fields<'d>,
    key: &str,
    read: impl FnMut(Item<'d>) -> Option<T>,
) -> BTreeMap<String, T> {
    fields.read(key, |item| item.map(read)).into_iter().flatten().collect()
}

fn object(item: Item) -> Option<Map<String, Value>> {
    item.map(|item| Some(item.json())).map(Map::from_iter)
}

fn fake(item: Item) -> Option<Fake> {
    let fields = item.fields(&format::FAKE)?;
    let advertised = [
        ("inputSchema", fields.get("input_schema").map(Item::json)),
        ("outputSchema", fields.get("output_schema").map(Item::json)),
        (
            "annotations",
            fields.read("read_only", Item::flag).map(|hint| json!({"readOnlyHint": hint})),
        ),
    ];
    let replies = match fields.get("replies") {
        Some(_)
            if let Some(stray) = fields
                .all()
                .find(|item| format::ONE_REPLY.names().any(|key| key == item.key())) =>
        {
            return stray.error("this belongs in an entry of `replies`");
        }
        Some(list) => list.list(|item| {
            reply(item.fields(&format::ONE_REPLY)?)
                .or_else(|| item.error("this reply says nothing"))
        })?,
        None => reply(fields).into_iter().collect(),
    };
    let advertised =
        advertised.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
    Some(Fake { replies, repeats: fields.get("replies").is_none(), advertised })
}

fn reply(fields: Fields) -> Option<FakeReply> {
    let mut given = fields.all().filter(|item| {
        ["result", "text", "text_bytes", "error", "raw", "broken"].contains(&item.key())
    });
    let item = given.next()?;
    let blocks = |text: String| json!([{"type": "text", "text": text}]);
    given.for_each(|other| {
        other.error_on_key(format!("`{}` cannot stand beside `{}`", other.key(), item.key()), None)
    });
    let result = match item.key() {
        "result" => Some(
            json!({"content": blocks(item.json().to_string()), "structuredContent": item.json()}),
        ),
        "text" => Some(json!({"content": blocks(item.string()?)})),
        "text_bytes" => Some(json!({"content": blocks("x".repeat(item.integer(0..=257 << 20)?))})),
        "error" => Some(json!({"content": blocks(item.string()?), "isError": true})),
        "raw" => Some(item.json()),
        _ if item.flag()? => None,
        _ => return item.error("leave `broken` out, and say what the reply is"),
    };
    Some(FakeReply {
        arguments: fields.read("arguments", object).unwrap_or_default(),
        delay: fields.read("delay", Item::duration).unwrap_or_default(),
        result,
    })
}

fn turn(item: Item) -> Option<ScriptedTurn> {
    let fields = item.fields(&format::TURN)?;
    Some(ScriptedTurn {
        after: fields.read("after", Item::string),
        text: fields
            .read("text", Item::string)
            .or(fields.get("json").map(|item| item.json().to_string())),
        calls: fields.read("calls", |item| item.list(call)).unwrap_or_default(),
        error: fields.read("error", Item::string),
    })
}

fn command(item: Item) -> Option<ScriptedCommand> {
    let fields = item.fields(&format::COMMAND)?;
    Some(ScriptedCommand {
        run: fields.read("run", Item::string),
        code: fields.read("code", |item| item.integer(0..=255)).unwrap_or(0),
        stdout: fields.read("stdout", Item::text_as_typed).unwrap_or_default(),
    })
}

fn answer(item: Item) -> Option<ScriptedAnswer> {
    let fields = item.fields(&format::ANSWER)?;
    Some(ScriptedAnswer {
        step: fields.read("step", Item::string),
        by: fields.read("by", Item::name).unwrap_or("case".into()),
        comment: fields.read("comment", Item::string),
        response: fields.need("response")?.json(),
    })
}

fn call(item: Item) -> Option<CallPattern> {
    let fields = item.fields(&format::CALL)?;
    Some(CallPattern {
        server: fields.read("server", Item::string),
        arguments: fields.get("arguments").map(Item::json),
        tool: fields.need("tool")?.string()?,
    })
}

fn expected(item: Item) -> Option<Expected> {
    let fields = item.fields(&format::EXPECT)?;
    let value = |item: Item| {
        Some((
            Pointer::parse(item.key())
                .or_else(|| item.error("its key must be a pointer, like /final_state/id"))?,
            item.json(),
        ))
    };
    Some(Expected {
        status: fields.read("status", |item| item.word(&STATUSES)),
        error: fields.read("error", Item::choice::<Code>),
        values: by_name(fields, "values", value).into_values().collect(),
        calls: fields.read("calls", |item| item.list(call)),
        any_order: fields.read("any_order", Item::flag).unwrap_or(false),
    })
}
