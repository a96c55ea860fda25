//! A form made from a JSON Schema, and the value made from what was typed into it.

use super::visit::Visit;
use askama::Template;
use ratchetflow::words::readable;
use ratchetflow_plan::{Schema, parse_json};
use serde_json::{Map, Value, json};

#[derive(Template)]
#[template(path = "form.html")]
pub(super) struct Form {
    /// Keeps the ids of several forms on a page apart.
    id: String,
    schema: Option<Schema>,
    /// The one field stands for the whole value.
    is_whole: bool,
    fields: Vec<Field>,
    /// The parts of the draft that have no field.
    unshown: Map<String, Value>,
    /// What is wrong with no field in particular.
    pub(super) error: Option<String>,
}

struct Field {
    name: String,
    label: String,
    hint: String,
    required: bool,
    has_default: bool,
    control: Control,
    text: String,
    error: Option<String>,
}

enum Control {
    Line,
    Lines,
    Number,
    Json,
    Choice(Vec<Value>),
}

impl Form {
    /// With no schema, the value is text.
    pub(super) fn new(
        id: &str,
        label: &str,
        schema: Option<Schema>,
        draft: Option<&Value>,
    ) -> Self {
        let root = schema
            .as_ref()
            .map_or(json!({"type": "string"}), |schema| schema.follow(schema.json()).clone());
        let properties = root["properties"].as_object().zip(schema.as_ref());
        let fields = match properties {
            Some((properties, schema)) => properties
                .iter()
                .map(|(name, property)| {
                    let required = root["required"]
                        .as_array()
                        .is_some_and(|names| names.contains(&json!(name)));
                    Field::new(
                        name,
                        schema.follow(property),
                        required,
                        draft.and_then(|draft| draft.get(name)),
                    )
                })
                .collect(),
            None => {
                let empty = (root["type"] == "object").then(|| json!({}));
                let mut whole = Field::new(label, &root, true, draft.or(empty.as_ref()));
                if matches!(whole.control, Control::Line) {
                    whole.control = Control::Lines;
                }
                vec![whole]
            }
        };
        let mut unshown = draft
            .filter(|_| properties.is_some())
            .and_then(Value::as_object)
            .cloned()
            .unwrap_or_default();
        unshown.retain(|name, _| {
            root["properties"].get(name).is_none() && root["additionalProperties"] != false
        });
        Self {
            id: id.to_owned(),
            unshown,
            is_whole: properties.is_none(),
            schema,
            fields,
            error: None,
        }
    }

    /// Keeps what was typed. None if any of it is wrong, which the form then shows.
    pub(super) fn fill(&mut self, visit: &Visit) -> Option<Value> {
        let mut values = self.unshown.clone();
        for field in &mut self.fields {
            field.text = visit.field(&format!("field.{}", field.name)).to_owned();
            match field.value() {
                Ok(value) => values.extend(value.map(|value| (field.name.clone(), value))),
                Err(why) => field.error = Some(why),
            }
        }
        if self.fields.iter().any(|field| field.error.is_some()) {
            return None;
        }
        let mut value = if self.is_whole { values.into_values().next()? } else { values.into() };
        if let Some(schema) = &self.schema {
            schema.fill_defaults(&mut value);
        }
        let problems =
            self.schema.as_ref().map(|schema| schema.problems(&value)).unwrap_or_default();
        for (place, why) in problems.iter().take(20) {
            let name = place.split('/').nth(1).unwrap_or_default();
            match self.fields.iter_mut().find(|field| self.is_whole || field.name == name) {
                Some(field) => {
                    field.error =
                        Some(why.trim_start_matches(&format!("/{}: ", field.name)).to_owned())
                }
                None => self.error = Some(why.clone()),
            }
        }
        problems.is_empty().then_some(value)
    }
}

impl Field {
    fn new(name: &str, schema: &Value, required: bool, draft: Option<&Value>) -> Self {
        let initial = draft.or(schema.get("default"));
        let is_long = |text: &str| text.contains('\n') || text.len() > 80;
        let control = match (schema["enum"].as_array(), schema["type"].as_str()) {
            (Some(choices), _) => Control::Choice(choices.clone()),
            (_, Some("boolean")) => Control::Choice(vec![true.into(), false.into()]),
            (_, Some("string"))
                if draft.is_some() || initial.and_then(Value::as_str).is_some_and(is_long) =>
            {
                Control::Lines
            }
            (_, Some("string")) => Control::Line,
            (_, Some("number" | "integer")) => Control::Number,
            _ => Control::Json,
        };
        let show = |value: &Value| match control {
            Control::Json => format!("{value:#}"),
            Control::Choice(_) => value.to_string(),
            _ => readable(value),
        };
        Self {
            name: name.to_owned(),
            label: schema["title"].as_str().unwrap_or(name).to_owned(),
            hint: schema["description"].as_str().unwrap_or_default().to_owned(),
            required: required && schema.get("default").is_none(),
            has_default: schema.get("default").is_some(),
            text: initial.map(show).unwrap_or_default(),
            error: None,
            control,
        }
    }

    fn is_chosen(&self, choice: &Value) -> bool {
        parse_json(&self.text).as_ref() == Ok(choice)
    }

    fn value(&self) -> Result<Option<Value>, String> {
        match self.control {
            // Left out, it would get back the default that was just cleared.
            Control::Line | Control::Lines if self.has_default => {
                Ok(Some(self.text.as_str().into()))
            }
            _ if self.text.trim().is_empty() && self.required => Err("this is required".into()),
            _ if self.text.trim().is_empty() => Ok(None),
            Control::Line | Control::Lines => Ok(Some(self.text.as_str().into())),
            Control::Number => parse_json(&self.text)
                .map(Some)
                .map_err(|_| "type a number, like 12 or 12.5".into()),
            _ => parse_json(&self.text)
                .map(Some)
                .map_err(|why| format!("this is not valid JSON: {why}")),
        }
    }
}
