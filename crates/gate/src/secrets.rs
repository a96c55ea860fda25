//! The secret values that we know of, and their removal from whatever comes back.

use aho_corasick::{AhoCorasick, MatchKind};
use parking_lot::RwLock;
use ratchetflow_plan::Error;
use serde_json::Value;
use std::collections::VecDeque;

const MASK: &str = "[redacted]";
/// Rotating tokens would otherwise pile up for as long as the process lives.
const PASSING_LIMIT: usize = 256;

#[derive(Default)]
pub struct Secrets(RwLock<Known>);

#[derive(Default)]
struct Known {
    lasting: Vec<String>,
    passing: VecDeque<String>,
    finder: Option<AhoCorasick>,
}

/// `API_KEY`, `apiKey`, `PGPASSWORD` and `Authorization` are; `MAX_TOKENS` and `PROJECT_KEY` are not.
pub fn is_credential_name(name: &str) -> bool {
    const WORDS: [&str; 8] = [
        "KEY",
        "PASS",
        "PASSPHRASE",
        "PAT",
        "AUTHORIZATION",
        "COOKIE",
        "CREDENTIAL",
        "CREDENTIALS",
    ];
    const ENDINGS: [&str; 7] =
        ["APIKEY", "ACCESSKEY", "SECRETKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD"];
    let names_one = |word: &[u8]| {
        let word = String::from_utf8_lossy(word).to_uppercase();
        WORDS.contains(&word.as_str()) || ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    const IDENTIFIERS: [&str; 7] =
        ["PROJECT", "ISSUE", "SPACE", "SORT", "PARTITION", "CACHE", "PUBLIC"];
    // Masking one of these would garble the ids in results.
    let name = IDENTIFIERS
        .iter()
        .fold(name.to_owned(), |name, word| name.replace(&format!("{word}_KEY"), ""));
    let parts = name.as_bytes().split(|letter| !letter.is_ascii_alphabetic());
    parts
        .flat_map(|part| part.chunk_by(|a, b| a.is_ascii_uppercase() || b.is_ascii_lowercase()))
        .any(names_one)
}

impl Secrets {
    /// A value that the file calls a credential. Masking a shorter one would garble results.
    pub fn add(&self, value: &str) {
        self.learn(value, 4, false);
    }

    /// A value whose name alone suggests a credential, or the password in a URL.
    /// `TEAM_KEY=ENG` is too short to be one.
    pub(crate) fn add_if_named_like_one(&self, name: &str, value: &str) {
        if is_credential_name(name) {
            self.learn(value, 8, false);
            self.learn(value.split_once(' ').map_or_default(|(_scheme, token)| token), 8, false);
            // A command's output is shown line by line.
            value
                .lines()
                .for_each(|line| self.learn(line, if line.contains(' ') { 24 } else { 8 }, false));
        } else if value.contains('@')
            && let Ok(url) = url::Url::parse(value)
        {
            self.add(url.password().unwrap_or_default());
        }
    }

    /// A token that will be replaced.
    pub(crate) fn add_passing(&self, value: &str) {
        self.learn(value, 4, true);
    }

    fn learn(&self, value: &str, shortest: usize, passing: bool) {
        let value = value.trim();
        let has = |known: &Known| known.lasting.iter().chain(&known.passing).any(|v| v == value);
        if value.len() < shortest || has(&self.0.read()) {
            return;
        }
        let known = &mut *self.0.write();
        if passing {
            known.passing.push_front(value.to_owned());
            known.passing.truncate(PASSING_LIMIT);
        } else {
            known.lasting.push(value.to_owned());
        }
        let spellings = known.lasting.iter().chain(&known.passing).flat_map(|secret| {
            let quoted = Value::from(secret.as_str()).to_string();
            let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            [secret.clone(), quoted[1..quoted.len() - 1].to_owned(), in_url]
        });
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(spellings);
        known.finder = Some(finder.expect("a few short patterns are far below the limits"));
    }

    pub fn redact_text(&self, text: &mut String) {
        if let Some(finder) = &self.0.read().finder {
            mask(finder, text);
        }
    }

    pub fn redact(&self, value: &mut Value) {
        if let Some(finder) = &self.0.read().finder {
            mask_within(finder, value);
        }
    }

    pub fn redact_error(&self, error: &mut Error) {
        self.redact_text(&mut error.message);
        if let Some(mut cause) = error.cause.take().map(String::from) {
            self.redact_text(&mut cause);
            error.cause = Some(cause.into());
        }
        error.details.iter_mut().flat_map(|map| map.values_mut()).for_each(|v| self.redact(v));
    }
}

fn mask(finder: &AhoCorasick, text: &mut String) {
    if finder.is_match(text.as_str()) {
        let mut masked = String::with_capacity(text.len());
        finder.replace_all_with(text, &mut masked, |_, _, masked| {
            masked.push_str(MASK);
            true
        });
        *text = masked;
    }
}

fn mask_within(finder: &AhoCorasick, value: &mut Value) {
    match value {
        Value::String(text) => mask(finder, text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_within(finder, item)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| mask_within(finder, field));
            if fields.keys().any(|key| finder.is_match(key)) {
                for (mut key, field) in std::mem::take(fields) {
                    mask(finder, &mut key);
                    fields.insert(key, field);
                }
            }
        }
        _ => {}
    }
}
