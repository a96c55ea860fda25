"""Takes a run through its wait with the official Python client: `CONFIG legacy|auto|form`."""

import asyncio
import json
import sys
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult


async def main(server: dict[str, Any], mode: str) -> None:
    prompts: list[str] = []

    async def approve(context: object, params: Any) -> ElicitResult:
        prompts.append(params.message)
        return ElicitResult(action="accept", content={"approve": True})

    http = httpx2.AsyncClient(headers=server["headers"], timeout=60)
    async with Client(
        streamable_http_client(server["url"], http_client=http),
        mode="legacy" if mode == "legacy" else "auto",
        elicitation_callback=approve if mode == "form" else None,
    ) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        run = (await client.call_tool("run_refund", {"amount": 250})).structured_content
        answer = {"run_id": run["run_id"], "response": True}
        if mode != "form":
            prompts.append(run["waiting"]["prompt"])
            run = (await client.call_tool("resume_run", answer)).structured_content
        refused = (await client.call_tool("resume_run", answer)).structured_content
        seen = {"tools": tools, "prompts": prompts, "run": run, "refused": refused}
        print(json.dumps(seen | {"revision": client.protocol_version}))


asyncio.run(main(json.loads(sys.argv[1]), sys.argv[2]))
