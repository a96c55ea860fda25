"""Takes a run through its wait with the official Python client: `URL TOKEN legacy|auto`."""

import asyncio
import json
import sys
from typing import Literal

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url: str, token: str, mode: Literal["legacy", "auto"]) -> None:
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"})
    async with Client(streamable_http_client(url, http_client=http), mode=mode) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        started = (await client.call_tool("run_refund", {"amount": 250})).structured_content
        answer = {"run_id": started["run_id"], "response": True}
        ended = (await client.call_tool("resume_run", answer)).structured_content
        refused = (await client.call_tool("resume_run", answer)).structured_content
        seen = {"tools": tools, "started": started, "ended": ended, "refused": refused}
        print(json.dumps(seen | {"revision": client.protocol_version}))


asyncio.run(main(sys.argv[1], sys.argv[2], "legacy" if sys.argv[3] == "legacy" else "auto"))
