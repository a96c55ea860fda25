//! JSON Schemas, compiled once.

use jsonschema::error::{TypeKind, ValidationErrorKind};
use jsonschema::{JsonType, ValidationError, Validator};
use serde_json::Value;
use std::fmt;
use std::sync::{Arc, LazyLock};

/// A compiled schema. Clones share it.
#[derive(Clone)]
pub struct Schema(Arc<(Value, Validator)>);

impl Schema {
    /// References outside the schema are refused, never fetched.
    pub fn compile(json: Value) -> Result<Self, String> {
        match jsonschema::options().offline().build(&json) {
            Ok(validator) => Ok(Self(Arc::new((json, validator)))),
            Err(error) => Err(located(&error, &error)),
        }
    }

    pub fn any_object() -> Self {
        static ANY: LazyLock<Schema> = LazyLock::new(|| {
            Schema::compile(serde_json::json!({"type": "object"})).expect("a valid schema")
        });
        ANY.clone()
    }

    pub fn json(&self) -> &Value {
        &self.0.0
    }

    pub fn accepts(&self, value: &Value) -> bool {
        self.0.1.is_valid(value)
    }

    /// Says where and why `value` does not fit, without quoting it: it may be huge or private.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.accepts(value) {
            return Ok(());
        }
        let problems: Vec<_> = self.0.1.iter_errors(value).take(10).map(|e| explain(&e)).collect();
        Err(problems.join("; "))
    }

    /// Models and terminals send a map, list, number or boolean as text. Where the schema rules
    /// the text out, this decodes it, once.
    pub fn decode_text(&self, value: Value) -> Value {
        let Some(text) = value.as_str().filter(|_| !self.accepts(&value)) else { return value };
        serde_json::from_str(text).unwrap_or(value)
    }

    /// [`Self::decode_text`] for each field of a map whose property has a type other than text.
    pub fn decode_fields(&self, value: &mut Value) {
        for (name, field) in value.as_object_mut().into_iter().flatten() {
            let types = &self.follow(&self.json()["properties"][name])["type"];
            let takes_text =
                types.as_array().map_or(types == "string", |all| all.contains(&"string".into()));
            if let (Some(text), false) = (field.as_str(), takes_text || types.is_null())
                && let Ok(decoded) = serde_json::from_str(text)
            {
                *field = decoded;
            }
        }
    }

    /// Each problem of `value`, with the JSON Pointer to its place.
    pub fn problems(&self, value: &Value) -> Vec<(String, String)> {
        let problem = |error: ValidationError| (error.instance_path().to_string(), explain(&error));
        self.0.1.iter_errors(value).map(problem).collect()
    }

    /// Adds the `default` of each absent property, at every depth that `value` has.
    pub fn fill_defaults(&self, value: &mut Value) {
        self.fill(self.json(), value);
    }

    fn fill(&self, schema: &Value, value: &mut Value) {
        let schema = self.follow(schema);
        match (value, schema["properties"].as_object()) {
            (Value::Object(fields), Some(properties)) => {
                for (name, property) in properties {
                    if let Some(field) = fields.get_mut(name) {
                        self.fill(property, field);
                    } else if let Some(default) = property.get("default") {
                        fields.insert(name.clone(), default.clone());
                    }
                }
            }
            (Value::Array(items), _) if schema["items"].is_object() => {
                items.iter_mut().for_each(|item| self.fill(&schema["items"], item));
            }
            _ => {}
        }
    }

    /// The target of a local `$ref`, or `schema` itself.
    pub fn follow<'s>(&'s self, schema: &'s Value) -> &'s Value {
        let target = schema["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
        target.and_then(|pointer| self.json().pointer(pointer)).unwrap_or(schema)
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.json().fmt(f)
    }
}

fn explain(error: &ValidationError) -> String {
    let message = located(error, error.masked());
    let wants_text = matches!(
        error.kind(),
        ValidationErrorKind::Type { kind: TypeKind::Single(JsonType::String) }
    );
    match error.instance().as_ref() {
        found @ (Value::Number(_) | Value::Bool(_)) if wants_text => {
            format!("{message} but {}; quote it", kind_of(found))
        }
        _ => message,
    }
}

fn located(error: &ValidationError, message: impl fmt::Display) -> String {
    match error.instance_path().as_str() {
        "" => message.to_string(),
        path => format!("{path}: {message}"),
    }
}

/// A value's type as messages name it.
pub fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}
