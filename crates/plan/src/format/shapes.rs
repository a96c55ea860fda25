//! The maps of the pipeline file, and their keys.

use super::{Shape, shared::*};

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
        "idempotency_key": "text" "A template. A start whose key is an earlier run's returns that run.",
        "notify": "#notify" "A webhook for when it waits or ends.",
        "demo": "bool" "Under `serve --demo`, guests may run it and see their runs' steps.",
        "schedule": "#schedule" "Starts it by the clock.",
        "max_in_flight": "int" "The runs that may be active at once.",
        "serial": "bool" "One run at a time, even while it waits.",
        "serial_groups": "[text]" "One run at a time among all jobs of a group.",
        "max_consecutive_failures": "int" "Pauses its triggers after so many.",
        "interruptible": "bool" "Lets a shutdown kill its commands.",
    }
    NOTIFY "notify" "`notify`" {
        "url": "text" "Where to POST; may be `$NAME`.",
        "secret_env": "text" "The variable that holds the signing secret.",
        "on": "[text]" "Of `waiting`, `succeeded`, `failed`, `errored`, `aborted`, `ended`, `trigger_failing`; by default all.",
        "allow_insecure_http": "bool" "Allows plain HTTP beyond loopback.",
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
    HANDLER_STEP "handler_step" "a `handler` step" + MODIFIERS + HOOKS {
        "handler": "text" "A function that the host program has registered.",
        "arguments": "map" "A binding: what it is given.",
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
    SERVER "server" "an MCP server" + HTTP_KEYS + STDIO_KEYS + SERVER_KEYS {
        "name": "text" "What steps call it.",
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
