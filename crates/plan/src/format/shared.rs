//! The keys that several shapes have.

use super::Key;

pub(super) const CONTAINERS: &[&str] =
    &["image", "user", "network", "privileged", "container_limits", "fix"];

pub const HOOKS: &[Key] = &[
    ("on_success", "#step", "Runs after a success."),
    ("on_failure", "#step", "Runs after a failure."),
    ("on_error", "#step", "Runs after an error."),
    ("on_abort", "#step", "Runs after a cancel, for up to 60 s."),
    ("ensure", "#step", "Runs last, whatever happened."),
];

pub const MODIFIERS: &[Key] = &[
    ("name", "text", "What later steps call it."),
    (
        "when",
        "text | #condition",
        "Skips the step unless this condition holds, or this command exits 0.",
    ),
    ("attempts", "int", "How often to try; 1 by default."),
    ("timeout", "time", "For one attempt."),
    ("to", "{text}", "Where to go on `success` or `failure`: `next`, or a step's name."),
    ("max_visits", "int", "How often a step that routes backward may run."),
    ("across", "[#axis]", "Runs the step once for each combination of values."),
    ("max_in_flight", "int", "The cells that run at once; 1 by default."),
    ("budget", "#budget", "The tokens of an agent, or of all the cells together."),
    ("volatile", "bool", "Accepted, and changes nothing: no step is cached."),
];

pub(super) const TASK_KEYS: &[Key] = &[
    ("run", "text | #literal", "A command for `sh -c`."),
    ("run_file", "text", "A file that holds the command."),
    ("inputs", "[text]", "The artifacts that it gets a copy of."),
    ("outputs", "[text]", "The folders that become artifacts."),
    ("env", "[text]", "The names of variables to pass on."),
    ("effect", "'read | 'write", "`read` says that it is safe to run again after a crash."),
    ("stdin", "any", "A binding, sent as text or JSON."),
    ("output_schema", "map", "Reads stdout as JSON under this schema."),
];

pub(super) const AGENT_KEYS: &[Key] = &[
    ("system", "text | #literal", "The system prompt, a template."),
    ("system_file", "text", "A file that holds it."),
    ("tools", "[tool]", "What it is granted; by default the three that read files."),
    ("max_turns", "int", "The model's replies; 30 by default, 0 for no limit."),
    ("env", "[text]", "The names of variables to pass on to its commands."),
    ("temperature", "number", "Sent if set."),
    ("top_p", "number", "Sent if set."),
    ("max_tokens", "int", "For one reply; sent if set."),
    ("reasoning_effort", "'low | 'medium | 'high", "Sent if set."),
    (
        "max_context_bytes",
        "int",
        "For each of `context_paths`; 100,000 by default, 0 for no limit.",
    ),
];

pub(super) const GRANT: &[Key] = &[
    ("description", "text", "What the model is told of it."),
    ("required", "bool", "It must succeed once."),
    ("max_calls", "int", "Further calls are refused."),
];

pub(super) const NARROWING: &[Key] = &[
    ("args", "map", "A binding: arguments that the model neither sees nor sets."),
    ("allow_if", "map", "A JSON Schema that the arguments must fit."),
    ("max_output_bytes", "int", "The model gets an excerpt of more; 32,000 by default."),
];

pub(super) const NOT_FOR_AGENTS: &[&str] = &[
    "image",
    "user",
    "network",
    "privileged",
    "container_limits",
    "fix",
    "context",
    "ensemble",
    "compact_after_tokens",
    "compaction",
    "context_window",
];

pub(super) const AUDIENCE: &[Key] = &[
    ("approvers", "[text]", "The users or groups who may answer."),
    ("timeout", "time", "How long to wait; 7 days by default."),
];

pub(crate) const HTTP_KEYS: &[Key] = &[
    ("endpoint", "text", "The URL of a Streamable HTTP server."),
    ("allow_insecure_http", "bool", "Allows plain HTTP beyond loopback."),
    ("headers", "{any}", "Further HTTP headers."),
    (
        "auth",
        "text | #auth_none | #auth_bearer | #auth_oauth | #auth_client",
        "How to authenticate, or the name of a host's provider.",
    ),
    ("proxy", "text", "A proxy's URL."),
    ("ca_file", "text", "A PEM file of further certificate authorities."),
];

pub(crate) const STDIO_KEYS: &[Key] = &[
    ("command", "text", "The program of a stdio server."),
    ("args", "[any]", "Its arguments."),
    ("cwd", "text", "Its working folder."),
    ("env", "{any}", "Its variables, beside the safe ones."),
];

pub(super) const OAUTH_CLIENT: &[Key] = &[
    ("scopes", "[text]", "What to ask for; by default the server chooses."),
    ("client_id", "text", "A client that you registered."),
    ("client_secret_env", "text", "The variable that holds its secret."),
    ("issuer", "text", "The only authorization server to trust."),
];

pub(super) const CALL: &[Key] = &[
    ("tool", "text", "The tool."),
    ("args", "map", "A binding for its arguments, instead of `source` or `params`."),
];

pub(super) const LISTING: &[Key] = &[
    ("items", "text", "A pointer to the list inside the result."),
    ("page", "#page", "How to get further pages."),
];

pub(super) const SERVER_KEYS: &[Key] = &[
    ("catalog", "text | #catalog", "The reviewed tools, or their file."),
    ("concurrency", "int", "Calls in flight; 4 by default."),
    ("queue_limit", "int", "Calls waiting before new runs are refused; 16 by default."),
    ("rate_limit", "int", "Calls a minute."),
    ("request_timeout", "time", "For one reply; 30s by default."),
    ("output_limit_bytes", "int", "For one reply; 1 MiB by default."),
    ("retry", "#retry", "For repeatable calls, and writes that were not performed."),
    ("session", "'shared | 'per_run", "Whether runs share a connection."),
    ("protocol", "text", "Pins a revision."),
    ("identity_meta_key", "text", "The key of `_meta` that carries the caller's identity."),
];
