//! The built-in tools that work on files. None can leave the workspace, even through a link.

use ratchetflow_plan::Builtin;
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Component, Path, PathBuf};

pub(super) const READ_LIMIT_BYTES: usize = 100_000;
const LIST_LIMIT: usize = 1000;
/// Larger files are neither searched nor edited.
const FILE_LIMIT_BYTES: u64 = 16 << 20;

/// A workspace, canonical, and the folder in it that paths are relative to.
pub(super) struct Files {
    pub(super) root: PathBuf,
    pub(super) dir: PathBuf,
    pub(super) read_limit: usize,
}

impl Files {
    /// The arguments have been checked against the tool's schema.
    pub(super) fn apply(&self, tool: Builtin, arguments: &Value) -> io::Result<Value> {
        let text = |key: &str| arguments[key].as_str().unwrap_or_default();
        let path = self.locate(text("path"))?;
        match tool {
            Builtin::ReadFile => self.read(
                &path,
                arguments["start_line"].as_u64().unwrap_or(1),
                arguments["end_line"].as_u64().unwrap_or(u64::MAX),
            ),
            Builtin::ListDir => list(&path),
            Builtin::SearchFiles => super::search::search(self, &path, arguments),
            Builtin::WriteFile => write(&path, text("content"), arguments["append"] == true),
            Builtin::EditFile => edit(
                &path,
                text("old_string"),
                text("new_string"),
                arguments["replace_all"] == true,
            ),
            Builtin::RunShell => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Follows links as far as the path exists.
    pub(super) fn locate(&self, path: &str) -> io::Result<PathBuf> {
        let mut located = self.root.clone();
        for component in self.dir.join(path).components() {
            match component {
                Component::ParentDir => drop(located.pop()),
                other => located.push(other),
            }
            if located.is_symlink() {
                located = located.canonicalize()?;
            }
        }
        if located.starts_with(&self.root) {
            Ok(located)
        } else {
            Err(io::Error::other("the path leads out of the workspace"))
        }
    }

    fn read(&self, path: &Path, first: u64, last: u64) -> io::Result<Value> {
        let mut file = BufReader::new(open(path)?);
        let mut bytes = Vec::new();
        let mut line = 1;
        while line < first && file.skip_until(b'\n')? > 0 {
            line += 1;
        }
        let mut file = file.take((self.read_limit as u64).saturating_add(1));
        while line <= last && file.read_until(b'\n', &mut bytes)? > 0 {
            line += 1;
        }
        if bytes.contains(&0) {
            return Err(io::Error::other("it is not a text file"));
        }
        let mut read =
            json!({"content": String::from_utf8_lossy(&bytes[..bytes.len().min(self.read_limit)])});
        if bytes.len() > self.read_limit {
            read["truncated"] =
                format!("cut at {} bytes; read on with start_line {}", self.read_limit, line - 1)
                    .into();
        }
        Ok(read)
    }
}

/// Opening a pipe that a command has left would never return.
fn open(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::other("it is not a file"))
    }
}

pub(super) fn read_whole(path: &Path) -> io::Result<String> {
    if path.metadata()?.len() > FILE_LIMIT_BYTES {
        return Err(io::Error::other("it is over the limit of 16 MiB"));
    }
    io::read_to_string(open(path)?)
}

fn list(path: &Path) -> io::Result<Value> {
    let name = |entry: fs::DirEntry| {
        format!(
            "{}{}",
            entry.file_name().display(),
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" }
        )
    };
    let mut names: Vec<_> = fs::read_dir(path)?.flatten().map(name).collect();
    names.sort();
    Ok(capped("entries", names, LIST_LIMIT))
}

pub(super) fn capped(key: &str, items: Vec<String>, limit: usize) -> Value {
    json!({key: items[..items.len().min(limit)], "truncated": items.len() > limit})
}

fn write(path: &Path, content: &str, appends: bool) -> io::Result<Value> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    if path.exists() {
        open(path)?;
    }
    File::options()
        .create(true)
        .write(true)
        .append(appends)
        .truncate(!appends)
        .open(path)?
        .write_all(content.as_bytes())?;
    Ok(json!({"bytes_written": content.len()}))
}

fn edit(path: &Path, old: &str, new: &str, replaces_all: bool) -> io::Result<Value> {
    let text = read_whole(path)?;
    match text.matches(old).count() {
        count if count == 0 || old.is_empty() => {
            Err(io::Error::other("old_string is not in the file"))
        }
        count if count > 1 && !replaces_all => Err(io::Error::other(format!(
            "old_string is there {count} times; add context, or set replace_all"
        ))),
        count if (count * new.len()) as u64 > FILE_LIMIT_BYTES => {
            Err(io::Error::other("it would be over the limit of 16 MiB"))
        }
        count => fs::write(path, text.replace(old, new)).map(|()| json!({"replacements": count})),
    }
}
