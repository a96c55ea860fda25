//! The built-in tools as a model is told of them.

use super::schema::object;
use crate::effects::workspace::SEARCH_MODES;
use ratchetflow_plan::Builtin;
use serde_json::{Value, json};

/// Its description and the schema of its arguments.
pub(super) fn definition(tool: Builtin) -> (&'static str, Value) {
    let text = json!({"type": "string"});
    let flag = json!({"type": "boolean"});
    let line = json!({"type": "integer", "minimum": 1});
    let (description, required, properties): (_, &[&str], _) = match tool {
        Builtin::ReadFile => (
            "Reads a text file, or some of its lines, counted from 1.",
            &["path"],
            json!({"path": text, "start_line": line, "end_line": line}),
        ),
        Builtin::ListDir => (
            "Lists a folder; by default the working one. Folders end in a slash.",
            &[],
            json!({"path": text}),
        ),
        Builtin::SearchFiles => (
            "Finds files by a regular expression in their lines, a glob on their path, or both.",
            &[],
            json!({
                "pattern": text, "glob": text, "path": text,
                "case_insensitive": flag, "head_limit": line,
                "output_mode": {"type": "string", "enum": SEARCH_MODES},
            }),
        ),
        Builtin::WriteFile => (
            "Writes a file, or appends to it, and makes its folders.",
            &["path", "content"],
            json!({"path": text, "content": text, "append": flag}),
        ),
        Builtin::EditFile => (
            "Replaces text in a file. It must match exactly once, unless replace_all is set.",
            &["path", "old_string", "new_string"],
            json!({"path": text, "old_string": text, "new_string": text, "replace_all": flag}),
        ),
        Builtin::RunShell => (
            "Runs a command with sh, in the working folder.",
            &["command"],
            json!({"command": text}),
        ),
    };
    (description, object(properties, required))
}
