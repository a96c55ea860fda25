//! The functions that templates may call beside Go's own. Names and argument order are sprig's:
//! the subject comes last, so that it can be piped in.

use super::OUTPUT_LIMIT_BYTES;
use base64::prelude::{BASE64_STANDARD, Engine};
use gotmpl::{MissingKey, Result, TemplateError, Value};
use std::sync::{Arc, LazyLock};

/// Appended to every action that prints. No template can spell this name.
pub(super) const PRINT: &str = "print value";
/// The same in a command, where a value is set apart from the text around it.
pub(super) const PRINT_DATA: &str = "print data";
pub(super) const PRINT_SOURCE: &str = "print source";

const GO_BUILT_INS: &[&str] = &[
    "and", "eq", "ge", "gt", "html", "js", "le", "len", "lt", "ne", "not", "or", "print", "printf",
    "println", "slice", "urlquery",
];

type Function = fn(&[Value]) -> Result<Value>;

const FUNCTIONS: &[(&str, Function)] = &[
    ("index", index),
    ("default", |args| exactly(args).map(|[a, b]| if b.is_truthy() { b } else { a }.clone())),
    ("empty", |args| exactly(args).map(|[value]| Value::Bool(!value.is_truthy()))),
    ("coalesce", |args| Ok(args.iter().find(|v| v.is_truthy()).cloned().unwrap_or(Value::Nil))),
    ("ternary", |args| exactly(args).map(|[a, b, c]| if c.is_truthy() { a } else { b }.clone())),
    ("list", |args| Ok(args.to_vec().into())),
    // Values reach a shell as data whether or not they are quoted.
    ("shellquote", print),
    ("toString", print),
    ("upper", |args| texts(args).map(|[text]| text.to_uppercase().into())),
    ("lower", |args| texts(args).map(|[text]| text.to_lowercase().into())),
    ("title", |args| texts(args).map(|[text]| title(&text).into())),
    ("trim", |args| texts(args).map(|[text]| text.trim().into())),
    ("trimAll", |args| texts(args).map(|[set, t]| t.trim_matches(|c| set.contains(c)).into())),
    ("trimPrefix", |args| texts(args).map(|[p, t]| t.trim_prefix(&p).into())),
    ("trimSuffix", |args| texts(args).map(|[s, t]| t.trim_suffix(&s).into())),
    ("contains", |args| texts(args).map(|[part, text]| Value::Bool(text.contains(&part)))),
    ("hasPrefix", |args| texts(args).map(|[part, text]| Value::Bool(text.starts_with(&part)))),
    ("hasSuffix", |args| texts(args).map(|[part, text]| Value::Bool(text.ends_with(&part)))),
    ("quote", |args| texts(args).map(|[text]| serde_json::Value::from(text).to_string().into())),
    ("squote", |args| texts(args).map(|[text]| format!("'{text}'").into())),
    ("replace", |args| texts(args).and_then(|[old, new, t]| Ok(replace(&t, &old, &new)?.into()))),
    ("indent", |args| indent_on_new_line(args).map(|text| text[1..].into())),
    ("nindent", |args| indent_on_new_line(args).map(Value::from)),
    ("trunc", truncate),
    ("join", join),
    ("splitList", |args| {
        texts(args).map(|[by, text]| text.split(&by).map(Value::from).collect::<Vec<_>>().into())
    }),
    ("b64enc", |args| texts(args).map(|[text]| BASE64_STANDARD.encode(text).into())),
    ("b64dec", |args| {
        let [text] = texts(args)?;
        let bytes = BASE64_STANDARD.decode(text).map_err(failure)?;
        Ok(String::from_utf8(bytes).map_err(failure)?.into())
    }),
    ("sha256sum", |args| texts(args).map(|[text]| crate::digest_bytes(text.as_bytes()).into())),
    ("toJson", |args| exactly(args).map(|[value]| to_json(value).to_string().into())),
    ("toPrettyJson", |args| exactly(args).map(|[value]| format!("{:#}", to_json(value)).into())),
    ("fromJson", |args| {
        let [text] = texts(args)?;
        Ok(from_json(&serde_json::from_str(&text).map_err(failure)?))
    }),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    GO_BUILT_INS.iter().copied().chain(FUNCTIONS.iter().map(|(name, _)| *name))
}

/// An empty template with our functions and limits. Clones share the function table.
pub(super) fn base() -> &'static gotmpl::Template {
    static BASE: LazyLock<gotmpl::Template> = LazyLock::new(|| {
        let strict = gotmpl::Template::new("").missing_key(MissingKey::Error);
        let base = strict.max_range_iters(1_000_000).func(PRINT, print);
        let base = base
            .func(PRINT_DATA, |args| set_apart(args, 'd'))
            .func(PRINT_SOURCE, |args| set_apart(args, 's'));
        FUNCTIONS.iter().fold(base, |base, &(name, function)| {
            base.func(name, move |args| {
                function(args).map_err(|error| match error {
                    TemplateError::Exec(why) => failure(format!("`{name}`: {why}")),
                    other => other,
                })
            })
        })
    });
    &BASE
}

fn print(args: &[Value]) -> Result<Value> {
    texts(args).map(|[text]| text.into())
}

fn set_apart(args: &[Value], origin: char) -> Result<Value> {
    match texts(args)? {
        [text] if text.contains('\0') => {
            Err(failure("a value holds a NUL, which no command can take; use `stdin`"))
        }
        [text] => Ok(format!("\0{origin}{text}\0").into()),
    }
}

/// Go's `index`, except that an absent map or key gives nil, for `default` to catch.
fn index(args: &[Value]) -> Result<Value> {
    let (base, keys) = args.split_first().ok_or_else(|| failure("it needs a map or a list"))?;
    keys.iter().try_fold(base.clone(), |value, key| match value {
        Value::Nil => Ok(Value::Nil),
        _ => value.index(key),
    })
}

fn title(text: &str) -> String {
    let capitalized = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    text.split_inclusive(char::is_whitespace).map(capitalized).collect()
}

fn replace(text: &str, old: &str, new: &str) -> Result<String> {
    if text.matches(old).count().saturating_mul(new.len()) > OUTPUT_LIMIT_BYTES {
        return Err(TemplateError::Write);
    }
    Ok(text.replace(old, new))
}

fn indent_on_new_line(args: &[Value]) -> Result<String> {
    let [width, text] = texts(args)?;
    let padding = " ".repeat(width.parse::<u8>().map_err(failure)?.into());
    replace(&format!("\n{text}"), "\n", &format!("\n{padding}"))
}

/// The first `count` characters or, if it is negative, the last.
fn truncate(args: &[Value]) -> Result<Value> {
    let [count, text] = texts(args)?;
    let count: isize = count.parse().map_err(failure)?;
    let skipped = if count < 0 { text.chars().count().saturating_add_signed(count) } else { 0 };
    Ok(text.chars().skip(skipped).take(count.unsigned_abs()).collect::<String>().into())
}

fn join(args: &[Value]) -> Result<Value> {
    let [separator, Value::List(items)] = exactly(args)? else {
        return Err(failure("it needs a separator and a list"));
    };
    let separator = text(separator)?;
    let items = items.iter().map(text);
    if separator.len().saturating_mul(items.len()) > OUTPUT_LIMIT_BYTES {
        return Err(TemplateError::Write);
    }
    Ok(items.collect::<Result<Vec<_>>>()?.join(&separator).into())
}

fn exactly<const N: usize>(args: &[Value]) -> Result<&[Value; N]> {
    args.try_into().map_err(|_| failure(format!("it takes {N} arguments, not {}", args.len())))
}

fn texts<const N: usize>(args: &[Value]) -> Result<[String; N]> {
    let mut texts = [const { String::new() }; N];
    for (slot, arg) in texts.iter_mut().zip(exactly::<N>(args)?) {
        *slot = text(arg)?;
    }
    Ok(texts)
}

fn text(value: &Value) -> Result<String> {
    match value {
        Value::Nil => Err(failure("a value is null or absent; give it a `default`")),
        Value::String(text) => Ok(text.to_string()),
        other => Ok(to_json(other).to_string()),
    }
}

fn failure(why: impl ToString) -> TemplateError {
    TemplateError::Exec(why.to_string())
}

pub(super) fn from_json(value: &serde_json::Value) -> Value {
    gotmpl::to_value(value).expect("JSON has only text keys, so it always converts")
}

fn to_json(value: &Value) -> serde_json::Value {
    let field = |(key, value): (&Arc<str>, _)| (key.to_string(), to_json(value));
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::Uint(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => text.as_ref().into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(fields) => fields.iter().map(field).collect(),
        Value::Nil | Value::Function(_) => serde_json::Value::Null,
    }
}
