//! The maps of a project directory's files, and their keys.

use super::{Shape, shared::SERVER_KEYS};

shapes! {
    SETTINGS "settings.yaml" "the settings" {
        "mcp": "{#project_server}" "The MCP servers, by alias.",
        "models": "{#model}" "Model profiles, by name.",
        "execution": "#execution" "Limits.",
        "workflows": "{text}" "From names to folders; by default each folder with a `workflow.yaml`.",
    }
    SERVER "project_server" "an MCP server" + SERVER_KEYS {
        "transport": "#http_transport | #stdio_transport" "How it is reached.",
        "auth": "any" "The name of a host's provider, or as in a pipeline.",
    }
    HTTP "http_transport" "an HTTP transport" {
        "type": "'streamable_http" "Its kind.",
        "endpoint": "text" "The URL.",
        "allow_insecure_http": "bool" "Allows plain HTTP, which is refused even on loopback.",
    }
    STDIO "stdio_transport" "a stdio transport" {
        "type": "'stdio" "Its kind.",
        "command": "text" "The program.",
        "args": "[any]" "Its arguments.",
        "cwd": "text" "Its working folder, which is absolute.",
        "env": "{any}" "Its variables, beside the safe ones.",
    }
    MODEL "model" "a model profile" {
        "provider": "'openai_compatible | 'openai | 'anthropic | 'google" "Its wire format.",
        "model": "text" "As the provider knows it; may be `$NAME`.",
        "base_url": "text" "Required for `openai_compatible`.",
        "api_key": "text" "`$NAME`.",
        "allow_insecure_http": "bool" "Allows plain HTTP beyond loopback.",
        "output_mode": "'native | 'tool" "How a schema is imposed; `native` by default.",
        "options": "#options" "Each is sent if set.",
        "request_timeout": "time" "For one request, within `model_timeout`.",
        "retry": "#retry" "One attempt by default.",
    }
    OPTIONS "options" "`options`" {
        "max_tokens": "int" "For one reply.",
        "temperature": "number" "From 0 to 2.",
        "top_p": "number" "From 0 to 1.",
    }
    EXECUTION "execution" "`execution`" {
        "run_timeout": "time" "900 s by default. Waiting for people does not count.",
        "model_timeout": "time" "For one request; 300 s by default.",
        "tool_timeout": "time" "The most that a `request_timeout` can be; 30 s by default.",
        "max_steps": "int" "On any way through a workflow; 128 by default.",
        "model_requests_per_step": "int" "Turns; 16 by default.",
        "tool_calls_per_step": "int" "16 by default.",
    }
    WORKFLOW "workflow.yaml" "a workflow" {
        "name": "text" "If given, the name that it has by its folder.",
        "description": "text" "Shown to callers.",
        "flows": "{#flow_entry}" "By the names of their folders.",
        "start": "text" "The first flow, if there are several.",
        "input_schema": "map | text" "A schema, or its path.",
        "defaults": "#workflow_defaults" "For its steps.",
        "output": "any" "A binding, or a map of them; by default the input.",
    }
    DEFAULTS "workflow_defaults" "`defaults`" {
        "model": "text" "The profile of an `llm` step that names none.",
    }
    FLOW_ENTRY "flow_entry" "an entry of `flows`" {
        "input": "map" "Bindings: the flow's `/payload`.",
        "transition": "#target | #switch" "What follows its success.",
    }
    TARGET "target" "a transition" {
        "flow": "text" "The next flow.",
        "outcome": "'completed | 'needs_review" "The end, or a question for a person and then the end.",
    }
    SWITCH "switch" "a transition with `cases`" {
        "binding": "any" "The value to look up.",
        "cases": "{#target}" "By that value, as text.",
        "default": "#target" "For null, and for any other value.",
    }
    FLOW "flow.yaml" "a flow" {
        "steps": "[text]" "Their ids, in order.",
        "input_schema": "map | text" "A schema, or its path.",
        "output": "any" "A binding, or a map of them; by default the input.",
    }
    MCP "type: mcp" "an `mcp` step" {
        "type": "'mcp" "Its kind.",
        "server": "text" "The alias.",
        "tool": "text" "A `read` tool of its catalog.",
        "arguments": "map" "Bindings.",
    }
    LLM "type: llm" "an `llm` step" {
        "type": "'llm" "Its kind.",
        "input": "map" "Bindings.",
        "instructions": "text" "The system prompt; in Markdown, the body.",
        "output": "'text | #llm_output" "What the reply is.",
        "model": "text" "A profile.",
        "prompt": "text" "`{{ name }}` is that input as JSON; by default the whole input is sent.",
        "max_iterations": "int" "Turns; 8 by default.",
        "tools": "#llm_tools" "What it may call.",
    }
    OUTPUT "llm_output" "`output`" {
        "schema": "map | text" "A schema, or its path.",
    }
    TOOLS "llm_tools" "`tools`" {
        "server": "text" "The alias.",
        "allow": "[text]" "`read` tools of its catalog.",
        "choice": "'auto | 'required | #choice" "What is forced until one such call has succeeded.",
    }
    CHOICE "choice" "`choice`" {
        "name": "text" "One of `allow`.",
    }
    HANDLER "type: handler" "a `handler` step" {
        "type": "'handler" "Its kind.",
        "handler": "text" "A function that the host program has registered.",
        "input": "map" "Bindings: what it is given.",
    }
}
