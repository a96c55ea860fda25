"""What we send to models, and what we read, fits the types of each provider's own SDK."""

import json
from collections.abc import Iterator
from pathlib import Path

import anthropic
import openai
import pytest
from conftest import ratchetflow
from google.genai import types as gemini
from pydantic import TypeAdapter

ARGUMENTS = {"word": "hi"}


def check_typed(kind, value):
    """Lists are validated lazily, and unknown keys dropped, so the outcome must equal the input."""

    def unroll(part):
        if isinstance(part, dict):
            return {key: unroll(field) for key, field in part.items()}
        return [unroll(item) for item in part] if isinstance(part, list | Iterator) else part

    adapter = TypeAdapter(kind)
    assert unroll(adapter.validate_python(value)) == value


def as_openai(request, is_first):
    check_typed(
        openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming, request
    )
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "shout", "arguments": json.dumps(ARGUMENTS)},
    }
    message = {"role": "assistant"} | ({"tool_calls": [call]} if is_first else {"content": "done"})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if is_first else "stop"}
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    reply = openai.types.chat.ChatCompletion(
        id="r", object="chat.completion", created=1, model="m", choices=[choice], usage=usage
    )
    return reply.to_dict()


def as_anthropic(request, is_first):
    check_typed(anthropic.types.message_create_params.MessageCreateParamsNonStreaming, request)
    call = {"type": "tool_use", "id": "c", "name": "shout", "input": ARGUMENTS}
    reply = anthropic.types.Message(
        id="r",
        type="message",
        role="assistant",
        model="m",
        content=[call if is_first else {"type": "text", "text": "done"}],
        stop_reason="tool_use" if is_first else "end_turn",
        usage={"input_tokens": 7, "output_tokens": 3},
    )
    return reply.to_dict()


def as_gemini(request, is_first):
    for content in [*request["contents"], request["systemInstruction"]]:
        gemini.Content.model_validate(content)
    for tool in request["tools"]:
        gemini.Tool.model_validate(tool)
    gemini.GenerationConfig.model_validate(request.get("generationConfig", {}))
    part = {"function_call": {"name": "shout", "args": ARGUMENTS}} if is_first else {"text": "done"}
    reply = gemini.GenerateContentResponse(
        candidates=[{"content": {"role": "model", "parts": [part]}, "finish_reason": "STOP"}],
        usage_metadata={"prompt_token_count": 7, "candidates_token_count": 3},
    )
    return reply.model_dump(mode="json", by_alias=True, exclude_none=True)


@pytest.mark.parametrize("provider", [as_openai, as_anthropic, as_gemini])
def test_a_conversation_with_a_call(web, monkeypatch, provider):
    monkeypatch.setenv("KEY", "not-a-key")
    url = web(lambda _, __, body: provider(json.loads(body), b"HI" not in body))
    source = {"model": f"{provider.__name__[3:]}/m", "endpoint": url, "api_key_env": "KEY"}
    shout = {"name": "shout", "run": "echo {{ .args.word }} | tr a-z A-Z"}
    agent = {"name": "a", "source": source, "system": "Be brief.", "tools": [shout]}
    step = {"agent": "a", "prompt": "Shout.", "attempts": 1}
    Path("pipeline.yml").write_text(
        json.dumps({"agents": [agent], "jobs": [{"name": "j", "plan": [step]}]})
    )
    ended = ratchetflow("run", "--no-preflight")
    assert (
        ended["final_state"],
        ended["metrics"]["tokens_in"],
        ended["metrics"]["tokens_out"],
    ) == ("done", 14, 6)
