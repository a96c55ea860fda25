//! The values behind `$NAME`, and what child processes inherit.

use crate::Secrets;
use ratchetflow_plan::{Error, Result, Setting};
use std::path::{Path, PathBuf};
use std::{collections::HashMap, io::ErrorKind};

/// All that a child gets without asking.
const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LC_MESSAGES",
    "TERM",
    "TMPDIR",
    "TMP",
    "TEMP",
    "USER",
    "LOGNAME",
    "SHELL",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

pub struct Environment {
    /// The pipeline's folder, against which relative paths resolve.
    pub directory: PathBuf,
    pub secrets: Secrets,
    values: HashMap<String, String>,
}

impl Environment {
    /// The host's `values` win over those of `.env` in `directory`.
    pub fn load(directory: &Path, mut values: HashMap<String, String>) -> Result<Self> {
        let secrets = Secrets::default();
        for (name, value) in read_dotenv(&directory.join(".env"))? {
            secrets.add_if_named_like_one(&name, &value);
            values.entry(name).or_insert(value);
        }
        Ok(Self { directory: directory.to_owned(), secrets, values })
    }

    /// Whatever is handed out under a credential's name is redacted from then on.
    pub fn get(&self, name: &str) -> Option<&str> {
        let value = self.values.get(name)?;
        self.secrets.add_if_named_like_one(name, value);
        Some(value)
    }

    /// `key` is the part of the file that names the variable.
    fn require(&self, name: &str, key: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| {
            Error::configuration(format!(
                "environment variable \"{name}\" ({key}) is not set; export it, or add it to .env"
            ))
        })
    }

    pub fn credential(&self, name: &str, key: &str) -> Result<String> {
        let value = self.require(name, key)?.trim();
        if value.is_empty() {
            return Err(Error::configuration(format!(
                "environment variable \"{name}\" ({key}) is empty"
            )));
        }
        self.secrets.add(value);
        Ok(value.to_owned())
    }

    pub fn resolve(&self, setting: &Setting, key: &str) -> Result<String> {
        match setting {
            Setting::Text(text) => Ok(text.clone()),
            Setting::Variable(name) => self.require(name, key).map(str::to_owned),
        }
    }

    /// Resolves `headers` or `env`, where the entry's own name may mark a credential too.
    pub(crate) fn resolve_map(
        &self,
        entries: &[(String, Setting)],
        key: &str,
    ) -> Result<Vec<(String, String)>> {
        let resolve = |(name, setting): &(String, Setting)| {
            let value = self.resolve(setting, key)?;
            self.secrets.add_if_named_like_one(name, &value);
            Ok((name.clone(), value))
        };
        entries.iter().map(resolve).collect()
    }

    /// The variables whose names start like this.
    pub fn starting_with<'e>(
        &'e self,
        prefix: &'e str,
    ) -> impl Iterator<Item = (String, String)> + 'e {
        self.values
            .keys()
            .filter(move |name| name.starts_with(prefix))
            .filter_map(|name| Some((name.clone(), self.get(name)?.to_owned())))
    }

    pub fn inherited(&self) -> impl Iterator<Item = (&'static str, &str)> {
        INHERITED.iter().filter_map(|name| Some((*name, self.get(name)?)))
    }
}

fn read_dotenv(path: &Path) -> Result<HashMap<String, String>> {
    let refuse = |why: String| Error::configuration(format!("{}: {why}", path.display()));
    let text = match crate::read_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound || path.is_dir() => String::new(),
        other => other.map_err(|error| refuse(error.to_string()))?,
    };
    let entries = dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes());
    entries.collect::<Result<_, _>>().map_err(|error| match error {
        // The library's message quotes the line, which may hold a secret.
        dotenvy::Error::LineParse(rest, _) => {
            let before = text.find(rest.trim_end()).map_or_default(|start| &text[..start]);
            let line = before.matches('\n').count() + 1;
            refuse(format!(
                "line {line} is not NAME=value; a name is letters, digits and `_`, \
                 and a value with a space, a quote or a backslash needs quotes: 'C:\\x', \"it's\""
            ))
        }
        other => refuse(other.to_string()),
    })
}
