//! Every key of the pipeline file, once. The reader's checks, the JSON Schema for editors and
//! the manual's reference all come from these tables.

use serde_json::{Map, Value, json};

/// A map with fixed keys.
pub struct Shape {
    /// How other shapes refer to it.
    pub id: &'static str,
    /// Completes "unknown key `x` in …".
    pub noun: &'static str,
    /// Groups of keys, so that shapes can share some.
    pub(crate) groups: &'static [&'static [Key]],
    /// Keys of the `steps` runner that are refused by name.
    pub(crate) unsupported: &'static [&'static str],
}

/// A name, a type and a meaning. A type is `text`, `int`, `number`, `bool`, `time`, `map`, `any`,
/// `'word`, `#shape`, `[type]`, `{type}` for a map of them, or several joined by ` | `.
pub type Key = (&'static str, &'static str, &'static str);

impl Shape {
    pub fn keys(&self) -> impl Iterator<Item = &'static Key> + Clone + use<> {
        self.groups.iter().copied().flatten()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        self.keys().map(|key| key.0)
    }
}

macro_rules! shapes {
    ($($name:ident $id:literal $noun:literal $(+ $shared:ident)* $(- $unsupported:expr,)? { $($key:literal : $type:literal $meaning:literal,)* })*) => {
        $(pub(crate) const $name: Shape = Shape {
            id: $id,
            noun: $noun,
            groups: &[&[$(($key, $type, $meaning)),*], $($shared),*],
            unsupported: { let _none: &[&str] = &[]; $(let _none = $unsupported;)? _none },
        };)*
        pub const SHAPES: &[&Shape] = &[$(&$name),*];
    };
}

const CONTAINERS: &[&str] = &["image", "user", "network", "privileged", "container_limits", "fix"];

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

const TASK_KEYS: &[Key] = &[
    ("run", "text | #literal", "A command for `sh -c`."),
    ("run_file", "text", "A file that holds the command."),
    ("inputs", "[text]", "The artifacts that it gets a copy of."),
    ("outputs", "[text]", "The folders that become artifacts."),
    ("env", "[text]", "The names of variables to pass on."),
    ("effect", "'read | 'write", "`read` says that it is safe to run again after a crash."),
    ("stdin", "any", "A binding, sent as text or JSON."),
    ("output_schema", "map", "Reads stdout as JSON under this schema."),
];

const AGENT_KEYS: &[Key] = &[
    ("system", "text | #literal", "The system prompt, a template."),
    ("system_file", "text", "A file that holds it."),
    ("tools", "[tool]", "What it is granted; by default the three that read files."),
    ("max_turns", "int", "The model's replies; 30 by default, 0 for no limit."),
    ("env", "[text]", "The names of variables to pass on to its commands."),
    ("temperature", "number", "Sent if set."),
    ("top_p", "number", "Sent if set."),
    ("max_tokens", "int", "For one reply; sent if set."),
    ("reasoning_effort", "'low | 'medium | 'high", "Sent if set."),
    ("max_context_bytes", "int", "For each of `context_paths`; 100,000 by default, 0 for no limit."),
];

const GRANT: &[Key] = &[
    ("description", "text", "What the model is told of it."),
    ("required", "bool", "It must succeed once."),
    ("max_calls", "int", "Further calls are refused."),
];

const NARROWING: &[Key] = &[
    ("args", "map", "A binding: arguments that the model neither sees nor sets."),
    ("allow_if", "map", "A JSON Schema that the arguments must fit."),
    ("max_output_bytes", "int", "The model gets an excerpt of more; 32,000 by default."),
];

const NOT_FOR_AGENTS: &[&str] = &["image", "user", "network", "privileged", "container_limits", "fix", "context", "ensemble", "compact_after_tokens", "compaction", "context_window"];

const AUDIENCE: &[Key] = &[
    ("approvers", "[text]", "The users or groups who may answer."),
    ("timeout", "time", "How long to wait; 7 days by default."),
];

pub(crate) const HTTP_KEYS: &[Key] = &[
    ("endpoint", "text", "The URL of a Streamable HTTP server."),
    ("allow_insecure_http", "bool", "Allows plain HTTP beyond loopback."),
    ("headers", "{any}", "Further HTTP headers."),
    ("auth", "#auth_none | #auth_bearer | #auth_oauth | #auth_client", "How to authenticate."),
    ("proxy", "text", "A proxy's URL."),
    ("ca_file", "text", "A PEM file of further certificate authorities."),
];

pub(crate) const STDIO_KEYS: &[Key] = &[
    ("command", "text", "The program of a stdio server."),
    ("args", "[any]", "Its arguments."),
    ("cwd", "text", "Its working folder."),
    ("env", "{any}", "Its variables, beside the safe ones."),
];

const OAUTH_CLIENT: &[Key] = &[
    ("scopes", "[text]", "What to ask for; by default the server chooses."),
    ("client_id", "text", "A client that you registered."),
    ("client_secret_env", "text", "The variable that holds its secret."),
    ("issuer", "text", "The only authorization server to trust."),
];

const CALL: &[Key] = &[
    ("tool", "text", "The tool."),
    ("args", "map", "A binding for its arguments, instead of `source` or `params`."),
];

const LISTING: &[Key] = &[
    ("items", "text", "A pointer to the list inside the result."),
    ("page", "#page", "How to get further pages."),
];

shapes! {
    FILE "file" "the file"  {
        "jobs": "[#job]" "The workflows.",
        "mcp_servers": "[#server]" "The MCP servers that they call.",
        "agents": "[#agent]" "Models with tools, which steps use by name.",
        "tasks": "[#task_entry]" "Tasks that steps use by name.",
        "resources": "[#resource]" "Things outside that have versions.",
        "resource_types": "[#resource_type]" "How resources are checked, fetched and written.",
        "defaults": "#defaults" "Settings for the whole file.",
        "workspace": "#workspace" "Where steps work, and what is cached.",
        "assert": "#file_assert" "What `test` expects of the file.",
    }
    DEFAULTS "defaults" "`defaults`" {
        "model": "text" "For an agent that names none.",
        "preflight": "#preflight" "How servers are probed before a job.",
        "version_history": "int" "The versions kept for each resource; 1000 by default, 0 for all.",
        "run_history": "int" "The finished runs kept for each job; 0 for all.",
    }
    PREFLIGHT "preflight" "`preflight`" {
        "disabled": "bool" "Skips it.",
        "timeout": "time" "For each server; 30s by default.",
        "cache": "time" "How long a pass stands; 5m by default.",
    }
    WORKSPACE "workspace" "`workspace`" {
        "root": "text" "Where steps' folders are made; by default the temporary folder.",
        "strategy": "'copy" "How inputs get there.",
        "cache": "#cache" "What is reused.",
    }
    CACHE "cache" "`cache`" {
        "resources": "bool" "Reuses a fetched version.",
        "max_entries": "int" "How many to keep; 100 by default.",
    }
    FILE_ASSERT "file_assert" "the file's `assert`" {
        "execution": "[text]" "All job names, in order.",
    }
    JOB "job" "a job" + HOOKS {
        "name": "text" "Its name.",
        "description": "text" "Shown to callers.",
        "tool_name": "text" "Its name as an MCP tool, instead of `run_<job>`.",
        "input_schema": "map" "Checks the input, and fills in defaults.",
        "plan": "[#step]" "The steps.",
        "output": "any" "A binding for the result; by default the last step's.",
        "assert": "#job_assert" "What must hold at the end.",
        "timeout": "time" "Fails the job between steps. Waiting for people does not count.",
        "budget": "#budget" "The tokens that all its agents may use.",
        "schedule": "#schedule" "Starts it by the clock.",
        "max_in_flight": "int" "The runs that may be active at once.",
        "serial": "bool" "One run at a time, even while it waits.",
        "serial_groups": "[text]" "One run at a time among all jobs of a group.",
        "max_consecutive_failures": "int" "Pauses its triggers after so many.",
        "interruptible": "bool" "Lets a shutdown kill its commands.",
    }
    JOB_ASSERT "job_assert" "a job's `assert`" {
        "execution": "[text]" "The names of all that ran, in order.",
        "outcome": "'succeeded | 'failed" "How it ends. `test` passes an expected failure.",
    }
    SCHEDULE "schedule" "a schedule" {
        "cron": "text" "Five fields, or six with seconds first.",
        "timezone": "text" "Such as `Europe/Paris`; UTC by default.",
        "payload": "map" "The run's input.",
    }
    MCP_STEP "mcp_step" "an `mcp` step" + LISTING + MODIFIERS + HOOKS {
        "mcp": "text" "The server.",
        "tool": "text" "The tool.",
        "arguments": "map" "A binding.",
        "writes": "'allow | 'approve | #writes" "Whether it may call a `write` tool.",
    }
    WRITES "writes" "`writes`" {
        "approve": "#approve" "A person sees the exact arguments first.",
    }
    APPROVE "approve" "`approve`" + AUDIENCE {
        "when": "#condition" "Asks only if this holds.",
    }
    PAGE "page" "`page`" {
        "next": "text" "A pointer to the next page's cursor.",
        "argument": "text" "The argument that takes it.",
    }
    APPROVAL_STEP "approval_step" "an `approval` step" + MODIFIERS + HOOKS {
        "approval": "#approval" "Waits for a yes.",
    }
    APPROVAL "approval" "an approval" + AUDIENCE {
        "message": "text | #literal" "The question, a template.",
    }
    ASK_STEP "ask_step" "an `ask` step" + MODIFIERS + HOOKS {
        "ask": "#ask" "Waits for an answer.",
    }
    ASK "ask" "a question" + AUDIENCE {
        "message": "text | #literal" "The question, a template.",
        "schema": "map" "What the answer must fit; by default it is text.",
        "default": "any" "A binding: a draft to edit.",
    }
    TASK_STEP "task_step" "a `task` step" + TASK_KEYS + MODIFIERS + HOOKS - CONTAINERS, {
        "task": "text" "Its name, or that of an entry of `tasks`.",
        "input_mapping": "{text}" "From the task's folder to an artifact.",
        "output_mapping": "{text}" "From the task's folder to an artifact.",
        "assert": "#task_assert" "What must hold afterwards.",
    }
    TASK_ENTRY "task_entry" "an entry of `tasks`" + TASK_KEYS - CONTAINERS, {
        "name": "text" "What steps call it.",
        "timeout": "time" "For one attempt.",
    }
    TASK_ASSERT "task_assert" "a task's `assert`" {
        "stdout": "text" "Is part of stdout.",
        "code": "int" "Is the exit code, instead of 0.",
        "files": "[text]" "Each `OUTPUT/path` is a file that is not empty.",
    }
    AGENT_STEP "agent_step" "an `agent` step" + AGENT_KEYS + MODIFIERS + HOOKS - NOT_FOR_AGENTS, {
        "agent": "text" "An entry of `agents`.",
        "messages": "[message]" "What the user says, each after the reply to the one before.",
        "prompt": "text | #literal" "The only message.",
        "message_files": "[text]" "Files that hold the messages.",
        "inputs": "[text]" "The artifacts that it gets a copy of.",
        "outputs": "[text]" "The folders that become artifacts.",
        "input_mapping": "{text}" "From its folder to an artifact.",
        "output_mapping": "{text}" "From its folder to an artifact.",
        "dir": "text" "Where its tools work, inside an input or output.",
        "context_paths": "[text]" "Files that it has read before it starts.",
        "verdicts": "[any]" "It must choose one: `name`, or `name: step` to go there.",
        "output_schema": "map" "Reads its final reply as JSON under this schema.",
        "assert": "#agent_assert" "What must hold afterwards.",
    }
    AGENT "agent" "an entry of `agents`" + AGENT_KEYS - NOT_FOR_AGENTS, {
        "name": "text" "What steps call it.",
        "description": "text" "What another agent is told of it.",
        "source": "#source" "Its model.",
        "fallback": "[#fallback]" "Tried in order, if the first turn cannot be had.",
        "timeout": "time" "For the conversation; 30m by default, 0 for none.",
        "attempts": "int" "For one request; 3 by default.",
        "budget": "#budget" "The tokens of one conversation.",
        "preflight": "bool" "`false` skips the one-token request before the job.",
    }
    SOURCE "source" "a model's `source`" {
        "model": "text" "`PROVIDER/NAME`, or with `endpoint` any name.",
        "endpoint": "text" "The base URL.",
        "api_key_env": "text" "The variable that holds the key.",
        "allow_insecure_http": "bool" "Allows plain HTTP beyond loopback.",
        "string_tool_choice": "bool" "Forces a tool with `required`, and not by its name.",
    }
    FALLBACK "fallback" "a fallback" {
        "source": "#source" "Its model.",
    }
    BUDGET "budget" "`budget`" {
        "tokens": "int" "In and out together, as the provider reports them.",
        "reserve_per_cell": "int" "With `across`, what a cell must have left to start.",
    }
    MCP_GRANT "mcp_grant" "an MCP grant" + GRANT + NARROWING {
        "mcp": "text" "The server. Alone, it grants all its tools.",
        "tools": "[text]" "Some of them.",
        "tool": "text" "One, which alone takes `description`, `required`, `max_calls`, `args` and `allow_if`.",
        "writes": "'allow | 'approve | #writes" "Whether it may call a `write` tool.",
    }
    CUSTOM_TOOL "custom_tool" "a custom tool" + GRANT + NARROWING {
        "name": "text" "What the model calls it.",
        "run": "text | #literal" "A command. Each `.args.X` in it is a parameter.",
        "effect": "'read | 'write" "`read` says that it is safe to run again after a crash.",
    }
    BUILTIN_GRANT "builtin_grant" "a built-in tool" + GRANT {
        "builtin": "text" "Its name.",
    }
    AGENT_GRANT "agent_grant" "a sub-agent" + GRANT {
        "agent": "text" "An entry of `agents`.",
    }
    AGENT_ASSERT "agent_assert" "an agent's `assert`" {
        "stdout": "text" "Is part of the final reply.",
        "files": "[text]" "Each `OUTPUT/path` is a file that is not empty.",
        "verdict": "text" "Is the one that it chose.",
        "tool_calls": "[#expected_call]" "It asked for these, in this order.",
    }
    EXPECTED_CALL "expected_call" "an expected call" {
        "name": "text" "The tool, as the model calls it.",
        "args": "map" "Some of its arguments, compared as text.",
    }
    GET_STEP "get_step" "a `get` step" + HOOKS {
        "get": "text" "The artifact to create.",
        "resource": "text" "The resource, if its name differs.",
        "params": "map" "A binding, for `in`.",
        "version": "'latest | 'every | map" "Which version.",
        "trigger": "bool" "A new version starts a run.",
        "passed": "[text]" "Admits only versions that these jobs succeeded with.",
        "attempts": "int" "How often to try.",
        "timeout": "time" "For one attempt.",
    }
    PUT_STEP "put_step" "a `put` step" + MODIFIERS + HOOKS {
        "put": "text" "The resource.",
        "params": "map" "A binding, for `out`. With MCP, `{file: INPUT/path}` is that file's text.",
        "inputs": "[text] | 'all" "The artifacts that it reads.",
    }
    JOB_STEP "job_step" "a `job` step" + MODIFIERS + HOOKS {
        "job": "text" "The job to run as part of this run.",
        "arguments": "map" "A binding: its input.",
    }
    LOAD_VAR_STEP "load_var_step" "a `load_var` step" + MODIFIERS + HOOKS {
        "load_var": "text" "The name that `((name))` will use.",
        "file": "text" "`INPUT/path`.",
        "inputs": "[text]" "The artifacts that it reads.",
    }
    DO_STEP "do_step" "a `do` step" + MODIFIERS + HOOKS {
        "do": "[#step]" "Steps in order.",
    }
    TRY_STEP "try_step" "a `try` step" + MODIFIERS + HOOKS {
        "try": "#step" "A step whose failure the job survives.",
    }
    PARALLEL_STEP "parallel_step" "an `in_parallel` step" + MODIFIERS + HOOKS {
        "in_parallel": "#parallel | [#step]" "Steps at once.",
    }
    PARALLEL "parallel" "`in_parallel`" {
        "steps": "[#step]" "The branches.",
        "limit": "int" "How many run at once.",
        "fail_fast": "bool" "The first failure cancels the rest.",
    }
    RACE_STEP "race_step" "a `race` step" + MODIFIERS + HOOKS {
        "race": "#race" "The first success wins.",
    }
    RACE "race" "`race`" {
        "steps": "[#step]" "Two or more branches with equal outputs.",
    }
    AXIS "axis" "an axis" {
        "var": "text" "Its name under `vars`.",
        "values": "[any]" "The values.",
        "from": "#pointer" "A pointer to a list of them.",
        "from_file": "text" "`ARTIFACT/path` of a JSON list of them.",
    }
    CONDITION "condition" "a condition" {
        "pointer": "text" "The value to test.",
        "equals": "any" "A binding.",
        "not_equals": "any" "A binding.",
        "in": "any" "A binding: a list.",
        "gt": "any" "A binding.",
        "gte": "any" "A binding.",
        "lt": "any" "A binding.",
        "lte": "any" "A binding.",
        "matches": "any" "A regular expression.",
        "present": "bool" "Whether there is a value.",
        "all": "[#condition]" "Each holds.",
        "any": "[#condition]" "One holds.",
        "not": "#condition" "It does not hold.",
        "run": "text" "A command, as a step's whole `when`: 0 runs the step and 1 skips it.",
    }
    POINTER "pointer" "a pointer" {
        "pointer": "text" "A JSON Pointer into the run's data.",
        "default": "any" "The value if there is none.",
        "optional": "bool" "Leaves the key out if there is none.",
    }
    LITERAL "literal" "a literal" {
        "literal": "any" "A value that is left untouched.",
    }
    RESOURCE "resource" "a resource" {
        "name": "text" "Its name. Its history is kept under it.",
        "type": "text" "An entry of `resource_types`, or `git`.",
        "source": "map" "What the type needs to know.",
        "env": "[text]" "Variables to pass on, beside the type's.",
        "check_every": "time" "How often to poll it, instead of `--interval`.",
        "check_timeout": "time" "For one check, with all its pages; 5m by default.",
        "webhook_token_env": "text" "The variable with the bearer token for `POST /check/NAME`.",
    }
    RESOURCE_TYPE "resource_type" "a resource type" - CONTAINERS, {
        "name": "text" "Its name.",
        "config": "#config" "Shell commands, or `mcp`.",
        "env": "[text]" "Variables to pass on to its commands.",
    }
    CONFIG "config" "`config`" - &["expr"], {
        "check": "text" "Prints a JSON list of versions, oldest first.",
        "in": "text" "Fetches a version into the current folder.",
        "out": "text" "Writes, and may print the new version.",
        "mcp": "#mcp_config" "Calls tools instead.",
    }
    MCP_CONFIG "mcp_config" "`config.mcp`" {
        "server": "text" "The server.",
        "check": "#mcp_check" "Lists versions.",
        "in": "#mcp_stage" "Fetches one.",
        "out": "#mcp_stage" "Writes.",
    }
    MCP_STAGE "mcp_stage" "a stage" + CALL {}
    MCP_CHECK "mcp_check" "an MCP `check`" + CALL + LISTING {
        "key": "text | [text]" "The fields that identify a version; by default all.",
        "order": "'oldest_first | 'newest_first" "How the tool sorts.",
    }
    SERVER "server" "an MCP server" + HTTP_KEYS + STDIO_KEYS {
        "name": "text" "What steps call it.",
        "catalog": "text | #catalog" "The reviewed tools, or their file.",
        "concurrency": "int" "Calls in flight; 4 by default.",
        "queue_limit": "int" "Calls waiting before new runs are refused; 16 by default.",
        "rate_limit": "int" "Calls a minute.",
        "request_timeout": "time" "For one reply; 30s by default.",
        "output_limit_bytes": "int" "For one reply; 1 MiB by default.",
        "retry": "#retry" "For repeatable calls.",
        "session": "'shared | 'per_run" "Whether runs share a connection.",
        "protocol": "text" "Pins a revision.",
        "identity_meta_key": "text" "The key of `_meta` that carries the caller's identity.",
    }
    RETRY "retry" "`retry`" {
        "max_attempts": "int" "1 by default.",
        "initial_delay_seconds": "time" "0.25 by default.",
        "max_delay_seconds": "time" "5 by default.",
    }
    AUTH_NONE "auth_none" "`auth` of type none" {
        "type": "'none" "No credential.",
    }
    AUTH_BEARER "auth_bearer" "`auth` of type bearer" {
        "type": "'bearer" "A fixed token.",
        "api_key_env": "text" "The variable that holds it.",
    }
    AUTH_OAUTH "auth_oauth" "`auth` of type oauth" + OAUTH_CLIENT {
        "type": "'oauth" "A person logs in once.",
        "callback_port": "int" "The port of the registered redirect.",
        "client_metadata_url": "text" "A client metadata document that you host.",
    }
    AUTH_CLIENT "auth_client" "`auth` of type client_credentials" + OAUTH_CLIENT {
        "type": "'client_credentials" "The client logs in as itself.",
    }
    CATALOG "catalog" "a catalog" {
        "tools": "{#catalog_tool}" "By name.",
    }
    CATALOG_TOOL "catalog_tool" "a catalog's tool" {
        "effect": "'read | 'write" "Whether it changes anything.",
        "idempotent": "bool" "A write that is safe to repeat.",
        "description": "text" "All that a model is told of it.",
        "annotations": "map" "The server's hints at the review.",
        "input_schema": "map" "Its arguments.",
        "output_schema": "map" "Its result.",
    }
}

/// The kinds of step. The first key of each shape selects it.
pub(crate) fn step_shapes() -> impl Iterator<Item = (&'static str, &'static Shape)> + Clone {
    let steps = SHAPES.iter().filter(|shape| shape.id.ends_with("_step"));
    steps.map(|shape| (shape.groups[0][0].0, *shape))
}

/// The pipeline file's JSON Schema. It serves editors; `validate` checks much more.
pub fn json_schema() -> Value {
    let define = |shape: &&Shape| {
        let property = |&(name, kind, meaning): &Key| {
            let mut schema = type_schema(kind);
            schema["description"] = meaning.into();
            (name.to_owned(), schema)
        };
        let properties: Map<_, _> = shape.keys().map(property).collect();
        (
            shape.id.to_owned(),
            json!({"type": "object", "properties": properties, "additionalProperties": false}),
        )
    };
    let mut definitions: Map<_, _> = SHAPES.iter().map(define).collect();
    let kinds = step_shapes().map(|(key, shape)| json!({"required": [key], "allOf": [type_schema(&format!("#{}", shape.id))]}));
    definitions.insert("step".into(), json!({"anyOf": kinds.collect::<Vec<_>>()}));
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Ratchetflow pipeline",
        "allOf": [type_schema("#file")],
        "definitions": definitions,
    })
}

fn type_schema(kind: &str) -> Value {
    if kind.contains(" | ") {
        return json!({"anyOf": kind.split(" | ").map(type_schema).collect::<Vec<_>>()});
    }
    let or_var =
        |name| json!({"anyOf": [{"type": name}, {"type": "string", "pattern": r"^\(\(.+\)\)$"}]});
    match (kind, kind.split_at(1)) {
        (_, ("#", id)) => json!({"allOf": [{"$ref": format!("#/definitions/{id}")}]}),
        (_, ("'", word)) => json!({"const": word}),
        (_, ("[", rest)) => {
            json!({"type": ["array", "string"], "items": type_schema(&rest[..rest.len() - 1]), "pattern": r"^\(\("})
        }
        (_, ("{", rest)) => {
            json!({"type": "object", "additionalProperties": type_schema(&rest[..rest.len() - 1])})
        }
        ("tool", _) => type_schema("text | #mcp_grant | #custom_tool | #builtin_grant | #agent_grant"),
("message", _) => type_schema("text | #literal"),
("text", _) => json!({"type": "string"}),
        ("time", _) => json!({"type": ["string", "number"]}),
        ("int", _) => or_var("integer"),
        ("number", _) => or_var("number"),
        ("bool", _) => or_var("boolean"),
        ("map", _) => or_var("object"),
        _ => json!({}),
    }
}
