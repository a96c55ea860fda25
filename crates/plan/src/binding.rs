//! Bindings: YAML values with pointers and templates inside.

use crate::{Code, Error, Result, Scope, Template, did_you_mean, kind_of, scope::descend};
use serde_json::{Map, Value};
use std::{borrow::Cow, fmt};

#[derive(Debug, PartialEq)]
pub enum Binding {
    Literal(Value),
    Template(Template),
    Pointer(Pointer, IfMissing),
    List(Vec<Binding>),
    Map(Vec<(String, Binding)>),
}

#[derive(Debug, PartialEq)]
pub enum IfMissing {
    Fail,
    LeaveOut,
    Use(Value),
}

impl Binding {
    /// An optional pointer that finds nothing, with no map or list to be left out of, is null.
    pub fn resolve(&self, scope: &Scope) -> Result<Value> {
        Ok(self.resolve_optional(scope)?.unwrap_or_default())
    }

    /// The keys of the map that it gives, if they can be told without data.
    pub(crate) fn keys(&self) -> Option<Vec<String>> {
        let Self::Map(fields) = self else { return None };
        Some(fields.iter().map(|(key, _)| key.clone()).collect())
    }

    fn resolve_optional(&self, scope: &Scope) -> Result<Option<Value>> {
        Ok(Some(match self {
            Self::Literal(value) => value.clone(),
            Self::Template(template) => template.render(scope)?.into(),
            Self::Pointer(pointer, if_missing) => match (pointer.find(scope), if_missing) {
                (Some(value), _) => value.into_owned(),
                (None, IfMissing::Use(default)) => default.clone(),
                (None, IfMissing::LeaveOut) => return Ok(None),
                (None, IfMissing::Fail) => return Err(pointer.missing(scope)),
            },
            Self::List(items) => {
                let items =
                    items.iter().filter_map(|item| item.resolve_optional(scope).transpose());
                items.collect::<Result<_>>()?
            }
            Self::Map(fields) => {
                let mut map = Map::with_capacity(fields.len());
                for (key, field) in fields {
                    map.extend(field.resolve_optional(scope)?.map(|value| (key.clone(), value)));
                }
                map.into()
            }
        }))
    }
}

/// A JSON Pointer (RFC 6901).
#[derive(Clone, Debug, PartialEq)]
pub struct Pointer {
    pub(crate) path: Vec<String>,
}

impl Pointer {
    pub(crate) fn to(path: &[&str]) -> Self {
        Self { path: path.iter().map(|segment| segment.to_string()).collect() }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut segments = text.split('/');
        let unescape = |segment: &str| segment.replace("~1", "/").replace("~0", "~");
        (segments.next() == Some("")).then(|| Self { path: segments.map(unescape).collect() })
    }

    pub fn find_in<'v>(&self, value: &'v Value) -> Option<&'v Value> {
        descend(value, &self.path)
    }

    pub(crate) fn find<'s>(&self, scope: &'s Scope) -> Option<Cow<'s, Value>> {
        scope.find(&self.path)
    }

    pub(crate) fn missing(&self, scope: &Scope) -> Error {
        let message = format!("nothing at {self}: {}", why_missing(&self.path, scope));
        Error::new(Code::MissingBinding, message)
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |segment: &String| segment.replace('~', "~0").replace('/', "~1");
        self.path.iter().try_for_each(|segment| write!(f, "/{}", escape(segment)))
    }
}

/// Names the first segment of `path` that leads nowhere.
pub(crate) fn why_missing(path: &[String], scope: &Scope) -> String {
    if let [root, name] = path
        && root == crate::scope::LOADED
    {
        return format!("no `load_var` has set (({name}))");
    }
    if let [root, step, ..] = path
        && root == "steps"
        && scope.find(&path[..2]).is_none()
    {
        return format!("step `{step}` did not run");
    }
    let deepest = (1..path.len()).rev().find_map(|end| Some((end, scope.find(&path[..end])?)));
    let Some((end, found)) = deepest else { return "there is no such root".to_owned() };
    let parent = &path[end - 1];
    let key = &path[end];
    match found.as_ref() {
        Value::Object(fields) if fields.is_empty() => format!("`{parent}` is empty"),
        Value::Object(fields) => {
            let help = did_you_mean(key, fields.keys().map(String::as_str));
            format!("`{parent}` has no `{key}`; {help}")
        }
        Value::Array(items) => format!("`{parent}` is a list of {} items", items.len()),
        other => format!("`{parent}` is {}", kind_of(other)),
    }
}
