//! The maps of a file of test cases, and their keys.

use super::{Key, Shape};

const REPLY: &[Key] = &[
    ("result", "any", "Structured content, or a handler's result."),
    ("text", "text", "A text block."),
    ("text_bytes", "int", "A text block of this size."),
    ("error", "text", "The tool reports this error."),
    ("raw", "map", "The protocol's result, as it is."),
    ("broken", "bool", "No definite answer, so that a write is uncertain."),
    ("delay", "time", "How long the reply takes."),
    ("arguments", "map", "It answers only a call with these among its arguments."),
];

shapes! {
    FILE "cases_file" "a file of cases" {
        "cases": "[#case]" "The cases.",
    }
    CASE "case" "a case" {
        "name": "text" "What the report calls it.",
        "job": "text" "The job, if there are several.",
        "input": "map" "The run's input.",
        "metadata": "map" "Replaces these fields of the run's `metadata`.",
        "versions": "map" "By `get` step, its `resource` and `version`; no check is then made.",
        "tools": "{{#fake}}" "By server and tool.",
        "handlers": "{#fake}" "By name.",
        "turns": "{[#turn]}" "By step, what its model replies.",
        "commands": "{[#command]}" "By step, how each of its commands ends.",
        "real_commands": "[text]" "The steps whose commands really run.",
        "deny": "[text]" "Each `SERVER.TOOL` that the authorizer refuses.",
        "answers": "[#answer]" "What people say. Each must be asked for.",
        "expect": "#expect" "What must hold; by default, that the run succeeds.",
    }
    FAKE "fake" "a fake" + REPLY {
        "replies": "[#reply]" "Each is given once, and must be, instead of one reply every time.",
        "input_schema": "map" "What the server advertises, instead of the catalog's.",
        "output_schema": "map" "The same.",
        "read_only": "bool" "Its hint, which counts without a catalog.",
    }
    ONE_REPLY "reply" "a reply" + REPLY {}
    TURN "turn" "a turn" {
        "text": "text" "What the model says.",
        "after": "text" "The user's last message must be this.",
        "json": "any" "The same, as JSON.",
        "calls": "[#call]" "What it asks for, by the tools' names as it knows them.",
        "error": "text" "The provider fails.",
    }
    COMMAND "command" "a command" {
        "run": "text" "The command must be this, as a transcript shows it.",
        "stdout": "text" "What it prints.",
        "code": "int" "Its exit code; 0 by default.",
    }
    ANSWER "answer" "an answer" {
        "step": "text" "The step that asks; by default any.",
        "response": "any" "The answer.",
        "by": "text" "Who gives it.",
        "comment": "text" "Kept with it.",
    }
    EXPECT "expect" "`expect`" {
        "status": "text" "The run's status.",
        "error": "text" "The code of its error, or of its refusal.",
        "values": "map" "By JSON Pointer into the run result, such as `/final_state/id`.",
        "calls": "[#call]" "All the calls of tools and handlers.",
        "any_order": "bool" "Lets `calls` come in any order.",
    }
    CALL "call" "a call" {
        "server": "text" "Its server.",
        "tool": "text" "The tool or the handler.",
        "arguments": "map" "All its arguments.",
    }
}
