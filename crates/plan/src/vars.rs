//! `((name))`: values given on the command line, or loaded by `load_var`.

use regex::Regex;
use serde_json::{Map, Value};
use std::{ops::Range, sync::LazyLock};

pub type Vars = Map<String, Value>;

/// Each `((name))` in `text`, with its place. `$((name))` is the shell's arithmetic.
pub(crate) fn mentions(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    static MENTION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\(\([A-Za-z0-9_.-]+\)\)").expect("a valid pattern"));
    let found = text.contains("((").then(|| MENTION.find_iter(text)).into_iter().flatten();
    let found = found.filter(move |found| !text[..found.start()].ends_with('$'));
    found.map(|found| (found.range(), found.as_str().trim_matches(['(', ')'])))
}

/// `a.b` is the var of that name, or else the field `b` of `a`.
pub(crate) fn lookup<'v>(vars: &'v Vars, name: &str) -> Option<&'v Value> {
    let mut path = name.split('.');
    vars.get(name).or_else(|| {
        let root = vars.get(path.next()?);
        path.try_fold(root?, |value, field| value.get(field))
    })
}

/// Text as it is, and anything else as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
