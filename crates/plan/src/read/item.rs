//! Typed access to YAML nodes. A getter that returns `None` has reported why, so reading goes on
//! and finds every problem in one pass.

use super::document::Document;
use super::yaml::{Entry, Kind, Node, Origin};
use crate::{Schema, Vars, did_you_mean, error::closest, format::Shape, kind_of};
use serde_json::Value;
use std::ops::{Range, RangeInclusive};
use std::{str::FromStr, time::Duration};

/// Past this many problems, suggestions stop: each costs a pass over every known name.
const SUGGESTION_LIMIT: usize = 200;

#[derive(Clone, Copy)]
pub(super) struct Item<'d> {
    document: &'d Document,
    node: &'d Node,
    /// The entry whose value this is.
    entry: Option<&'d Entry>,
}

impl<'d> Item<'d> {
    pub(super) fn new(document: &'d Document, node: &'d Node) -> Self {
        Self { document, node, entry: None }
    }

    pub(super) fn kind(self) -> &'d Kind {
        &self.node.kind
    }

    pub(super) fn origin(self) -> &'d Origin {
        &self.node.origin
    }

    pub(super) fn vars(self) -> Option<&'d Vars> {
        self.document.vars.as_ref()
    }

    pub(super) fn is_null(self) -> bool {
        self.scalar().is_some_and(Value::is_null)
    }

    /// Null by having nothing written at all.
    pub(super) fn is_blank(self) -> bool {
        self.is_null()
            && !["null", "Null", "NULL", "~"].contains(&self.source())
            && matches!(self.origin(), Origin::File)
    }

    pub(super) fn key(self) -> &'d str {
        self.entry.map_or_default(|entry| entry.key.as_str())
    }

    /// Scalars are marked themselves; maps, lists and absent values by a key.
    fn span(self) -> Range<usize> {
        match (self.kind(), self.entry) {
            (Kind::Scalar(value), _) if !value.is_null() => self.node.span.clone(),
            (_, Some(entry)) => entry.key_span.clone(),
            (Kind::Map(entries), None) if !entries.is_empty() => entries[0].key_span.clone(),
            _ => self.node.span.clone(),
        }
    }

    pub(super) fn error<T>(self, message: impl Into<String>) -> Option<T> {
        self.error_near("", message, None)
    }

    pub(super) fn error_with<T>(self, message: impl Into<String>, help: &str) -> Option<T> {
        self.error_near("", message, Some(help.to_owned()))
    }

    /// Marks `needle` inside a scalar, if it stands there as typed.
    pub(super) fn error_near<T>(
        self,
        needle: &str,
        message: impl Into<String>,
        help: Option<String>,
    ) -> Option<T> {
        let span = self.span();
        let found = self.document.text[span.clone()].find(needle).filter(|_| !needle.is_empty());
        let span = found.map_or(span.clone(), |at| span.start + at..span.start + at + needle.len());
        self.document.report(span, message.into(), help);
        None
    }

    pub(super) fn error_on_key(self, message: String, help: Option<String>) {
        let span = self.entry.map_or(self.span(), |entry| entry.key_span.clone());
        self.document.report(span, message, help);
    }

    pub(super) fn suggest<'k>(
        self,
        typed: &str,
        known: impl IntoIterator<Item = &'k str>,
    ) -> Option<String> {
        (self.document.problem_count() < SUGGESTION_LIMIT).then(|| did_you_mean(typed, known))
    }

    pub(super) fn unknown<'k, T>(
        self,
        noun: &str,
        typed: &str,
        known: impl IntoIterator<Item = &'k str>,
    ) -> Option<T> {
        self.error_near(typed, format!("unknown {noun} `{typed}`"), self.suggest(typed, known))
    }

    pub(super) fn unset_var<T>(self, name: &str) -> Option<T> {
        let help = format!("give it with `--var {name}=…` or `--vars-file`");
        self.error_near(&format!("(({name}))"), format!("the var `{name}` is not set"), Some(help))
    }

    /// Reports a `((name))` that no var has filled.
    fn filled(self) -> Option<Self> {
        if let Origin::Mention { unset: Some(name), .. } = self.origin() {
            self.unset_var(name)
        } else {
            Some(self)
        }
    }

    /// Reports this entry's key as one that does not belong in `noun`.
    pub(super) fn refuse_key<'k>(
        self,
        noun: &str,
        unsupported: &[&str],
        known: impl Iterator<Item = &'k str>,
    ) -> Option<()> {
        match self.key() {
            key if unsupported.contains(&key) => {
                self.error_on_key(format!("`{key}` is not supported"), None)
            }
            key => self
                .error_on_key(format!("unknown key `{key}` in {noun}"), self.suggest(key, known)),
        }
        None
    }

    pub(super) fn expected<T>(self, wanted: &str) -> Option<T> {
        self.filled()?;
        let found = match self.kind() {
            Kind::Scalar(Value::Null) => "nothing",
            Kind::Scalar(Value::Number(_)) if wanted != "text" => self.source(),
            Kind::Scalar(value) => kind_of(value),
            Kind::List(_) => "a list",
            Kind::Map(_) => "a map",
        };
        let unquoted = wanted == "text" && matches!(found, "a number" | "a boolean");
        let message = format!("expected {wanted}, found {found}");
        self.error_near("", message, unquoted.then(|| "quote it".to_owned()))
    }

    fn source(self) -> &'d str {
        &self.document.text[self.node.span.clone()]
    }

    fn scalar(self) -> Option<&'d Value> {
        if let Kind::Scalar(value) = self.kind() { Some(value) } else { None }
    }

    /// Its text if it is text, with no report otherwise.
    pub(super) fn as_text(self) -> Option<&'d str> {
        self.scalar()?.as_str()
    }

    pub(super) fn text(self) -> Option<&'d str> {
        self.filled()?.as_text().or_else(|| self.expected("text"))
    }

    /// Any scalar as it was typed, where only text can be meant: `8080` in a list of arguments.
    pub(super) fn text_as_typed(self) -> Option<String> {
        match (self.scalar(), self.origin()) {
            (Some(Value::Number(_) | Value::Bool(_)), Origin::File) => {
                Some(self.source().to_owned())
            }
            (Some(value @ (Value::Number(_) | Value::Bool(_))), _) => Some(value.to_string()),
            _ => self.string(),
        }
    }

    pub(super) fn string(self) -> Option<String> {
        self.text().map(str::to_owned)
    }

    pub(super) fn name(self) -> Option<String> {
        let name = self.text()?;
        if name.trim().is_empty() || name.len() > 200 || name.contains(char::is_control) {
            return self.error("a name is one line of text, 1 to 200 bytes long");
        }
        Some(name.to_owned())
    }

    /// Its scalar, with the text of a `--var` read as the number or boolean that it spells.
    pub(super) fn typed(self) -> Value {
        let spelt = self
            .as_text()
            .filter(|_| !matches!(self.origin(), Origin::File))
            .and_then(|text| text.parse().ok());
        spelt.or(self.scalar().cloned()).unwrap_or_default()
    }

    pub(super) fn word(self, words: &[&'static str]) -> Option<&'static str> {
        let text = self.text()?;
        words
            .iter()
            .copied()
            .find(|word| *word == text)
            .or_else(|| self.unknown("value", text, words.iter().copied()))
    }

    pub(super) fn flag(self) -> Option<bool> {
        self.typed().as_bool().or_else(|| self.expected("`true` or `false`"))
    }

    pub(super) fn integer<T: TryFrom<u64>>(self, range: RangeInclusive<u64>) -> Option<T> {
        let number = self.typed().as_u64().filter(|n| range.contains(n));
        number.and_then(|number| T::try_from(number).ok()).or_else(|| {
            self.expected(&format!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub(super) fn duration(self) -> Option<Duration> {
        super::parse_duration(&self.text_as_typed()?).map_or_else(|why| self.error(why), Some)
    }

    pub(super) fn positive_duration(self) -> Option<Duration> {
        let duration = self.duration()?;
        if duration.is_zero() {
            self.error("this time must be more than 0")
        } else {
            Some(duration)
        }
    }

    pub(super) fn choice<T: FromStr + strum::VariantNames>(self) -> Option<T> {
        self.word(T::VARIANTS)?.parse().ok()
    }

    pub(super) fn items(self) -> Option<impl Iterator<Item = Item<'d>>> {
        match self.kind() {
            Kind::List(nodes) => Some(nodes.iter().map(|node| Item::new(self.document, node))),
            _ => self.expected("a list"),
        }
    }

    /// Reads every item, even after one has failed.
    pub(super) fn list<T>(self, read: impl FnMut(Item<'d>) -> Option<T>) -> Option<Vec<T>> {
        self.items()?.map(read).collect::<Vec<_>>().into_iter().collect()
    }

    /// Reads every entry of a map whose keys are the author's own.
    pub(super) fn map<T>(
        self,
        mut read: impl FnMut(Item<'d>) -> Option<T>,
    ) -> Option<Vec<(String, T)>> {
        let entries = self.as_fields().or_else(|| self.expected("a map"))?.all();
        let entries = entries.map(|item| Some((item.key().to_owned(), read(item)?)));
        entries.collect::<Vec<_>>().into_iter().collect()
    }

    /// Its entries if it is a map, with no check or report.
    pub(super) fn as_fields(self) -> Option<Fields<'d>> {
        let Kind::Map(entries) = self.kind() else { return None };
        Some(Fields { item: self, entries, noun: "" })
    }

    pub(super) fn fields(self, shape: &'static Shape) -> Option<Fields<'d>> {
        let fields =
            Fields { noun: shape.noun, ..self.as_fields().or_else(|| self.expected("a map"))? };
        for item in fields.all().filter(|item| shape.names().all(|key| key != item.key())) {
            item.refuse_key(shape.noun, shape.unsupported, shape.names());
        }
        Some(fields)
    }

    pub(super) fn json(self) -> Value {
        self.convert(&|item| item.filled().and(None))
    }

    /// With every `((name))` left as it stands.
    pub(super) fn json_as_written(self) -> Value {
        self.convert(&|item| {
            if let Origin::Mention { written, .. } = item.origin() {
                Some(written.as_str().into())
            } else {
                None
            }
        })
    }

    fn convert(self, special: &dyn Fn(Self) -> Option<Value>) -> Value {
        special(self).unwrap_or_else(|| match self.kind() {
            Kind::Scalar(value) => {
                let digits = self.source().trim_start_matches(['-', '+']);
                if value.is_f64() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
                    self.error_with::<()>("this integer does not fit 64 bits", "quote it");
                }
                value.clone()
            }
            Kind::List(_) => {
                self.items().into_iter().flatten().map(|item| item.convert(special)).collect()
            }
            Kind::Map(_) => {
                let fields = self.as_fields().into_iter().flat_map(Fields::all);
                fields.map(|item| (item.key(), item.convert(special))).collect()
            }
        })
    }

    pub(super) fn schema(self) -> Option<Schema> {
        self.as_fields().or_else(|| self.expected("a JSON Schema, as a map"))?;
        let compiled = Schema::compile(self.json());
        compiled.map_or_else(|why| self.error(format!("invalid JSON Schema: {why}")), Some)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Fields<'d> {
    pub(super) item: Item<'d>,
    entries: &'d [Entry],
    noun: &'static str,
}

impl<'d> Fields<'d> {
    pub(super) fn all(self) -> impl Iterator<Item = Item<'d>> {
        let item =
            move |entry: &'d Entry| Item { node: &entry.value, entry: Some(entry), ..self.item };
        self.entries.iter().map(item)
    }

    pub(super) fn get(self, key: &str) -> Option<Item<'d>> {
        self.all().find(|item| item.key() == key)
    }

    /// An optional key. A bad value is reported and counts as absent.
    pub(super) fn read<T>(self, key: &str, read: impl FnOnce(Item<'d>) -> Option<T>) -> Option<T> {
        self.get(key).and_then(read)
    }

    /// A required key. If it stands misspelt, that has been reported and is enough.
    pub(super) fn need(self, key: &str) -> Option<Item<'d>> {
        let found = self.get(key);
        if found.is_none() && self.all().all(|item| closest(item.key(), &[key]).is_none()) {
            return self.item.error(format!("{} needs `{key}`", self.noun));
        }
        found
    }
}
