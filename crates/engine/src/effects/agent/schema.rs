//! A tool's schema in the form that every provider takes. It only guides the model: arguments
//! are checked against the original.

use serde_json::{Map, Value, json};

/// References that nest may multiply. Past this many, they stand for any value.
const INLINING_LIMIT: usize = 500;

/// A plain object at the root, no references, and none of the `hidden` properties.
pub(super) fn portable(schema: &Value, hidden: &[&String]) -> Value {
    let mut inliner = Inliner { root: schema, open: Vec::new(), left: INLINING_LIMIT };
    let Value::Object(mut root) = inliner.schema(schema) else {
        return json!({"type": "object", "properties": {}});
    };
    let mut properties = root.shift_remove("properties").and_then(into_map).unwrap_or_default();
    let mut required = root.shift_remove("required").and_then(into_list).unwrap_or_default();
    // OpenAI and Anthropic refuse these at the root, so their branches' properties are pooled.
    for keyword in ["allOf", "anyOf", "oneOf"] {
        for mut branch in root
            .shift_remove(keyword)
            .and_then(into_list)
            .into_iter()
            .flatten()
            .filter(Value::is_object)
        {
            required.extend(
                into_list(branch["required"].take())
                    .filter(|_| keyword == "allOf")
                    .into_iter()
                    .flatten(),
            );
            for (name, property) in into_map(branch["properties"].take()).into_iter().flatten() {
                let pooled = properties.entry(name).or_insert(property.clone());
                if *pooled != property {
                    *pooled = json!({"anyOf": [pooled, property]});
                }
            }
        }
    }
    root.retain(|keyword, _| !["not", "enum", "const"].contains(&keyword.as_str()));
    properties.retain(|name, _| !hidden.contains(&name));
    required.retain(|name| name.as_str().is_some_and(|name| properties.contains_key(name)));
    root.extend([
        ("type".to_owned(), "object".into()),
        ("properties".to_owned(), properties.into()),
    ]);
    root.extend((!required.is_empty()).then(|| ("required".to_owned(), required.into())));
    root.into()
}

pub(super) fn object(properties: Value, required: &[impl serde::Serialize]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

fn into_map(value: Value) -> Option<Map<String, Value>> {
    if let Value::Object(map) = value { Some(map) } else { None }
}

fn into_list(value: Value) -> Option<Vec<Value>> {
    if let Value::Array(list) = value { Some(list) } else { None }
}

struct Inliner<'s> {
    root: &'s Value,
    /// The references being inlined. Meeting one again is a recursion.
    open: Vec<&'s str>,
    left: usize,
}

impl<'s> Inliner<'s> {
    fn schema(&mut self, schema: &'s Value) -> Value {
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Array(schemas) => {
                return schemas.iter().map(|schema| self.schema(schema)).collect();
            }
            other => return other.clone(),
        };
        let mut inlined = schema["$ref"]
            .as_str()
            .and_then(|reference| self.target(reference))
            .unwrap_or_default();
        for (keyword, value) in keywords {
            let value = match (keyword.as_str(), value) {
                ("$ref" | "$defs" | "definitions" | "$schema" | "$id", _) => continue,
                ("default" | "const" | "enum" | "examples", _) => value.clone(),
                ("properties", Value::Object(named)) => named
                    .iter()
                    .map(|(name, property)| (name.clone(), self.schema(property)))
                    .collect(),
                _ => self.schema(value),
            };
            inlined.insert(keyword.clone(), value);
        }
        // OpenAI refuses a list that says nothing of its items.
        if inlined.get("type").is_some_and(|kind| kind == "array") {
            inlined.entry("items").or_insert(json!({}));
        }
        inlined.into()
    }

    /// None for a reference that is remote, recursive or one too many.
    fn target(&mut self, reference: &'s str) -> Option<Map<String, Value>> {
        let target = self
            .root
            .pointer(reference.strip_prefix('#')?)
            .filter(|_| !self.open.contains(&reference) && self.open.len() < 8)?;
        self.left = self.left.checked_sub(1)?;
        self.open.push(reference);
        let inlined = self.schema(target);
        self.open.pop();
        into_map(inlined)
    }
}
