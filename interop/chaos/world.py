"""The other side of the crash test: an MCP server that keeps a ledger of writes, and a model."""

import json
import random
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

TOOLS = [
    {
        "name": name,
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": name != "write"},
    }
    for name in ("read", "write", "list")
]


class World(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.items = 1
        self.ledger: Counter[str] = Counter()
        self.declined: set[str] = set()
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: object) -> None:
        """Its clients are killed in mid-request all the time."""

    def declines(self, arguments: dict[str, Any]) -> bool:
        """A write that asks for it is declined the first time, with no effect."""
        with self.lock:
            if not arguments.get("is_declined_at_first") or arguments["key"] in self.declined:
                return False
            self.declined.add(arguments["key"])
            return True

    def call(self, tool: str, arguments: dict[str, Any]) -> object:
        if tool == "list":
            return [{"id": item} for item in range(self.items)]
        if tool == "write":
            with self.lock:
                self.ledger[arguments["key"]] += 1
        # A kill should often fall between a write and its answer.
        time.sleep(random.uniform(0, 0.03))
        return arguments

    def answer(self, request: dict[str, Any]) -> object:
        if "messages" in request:
            call = {
                "id": "c",
                "type": "function",
                "function": {"name": "world__write", "arguments": "{}"},
            }
            is_done = request["messages"][-1]["role"] == "tool"
            return {
                "choices": [{"message": {"content": "done"} if is_done else {"tool_calls": [call]}}]
            }
        result: dict[str, object] = {
            "resultType": "complete",
            "ttlMs": 60_000,
            "cacheScope": "public",
        }
        if request["method"] == "server/discover":
            result |= {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
        elif request["method"] == "tools/call" and self.declines(request["params"]["arguments"]):
            result = {"content": [{"type": "text", "text": "Not now."}], "isError": True}
        elif request["method"] == "tools/call":
            params = request["params"]
            result = {
                "content": [],
                "structuredContent": self.call(params["name"], params["arguments"]),
            }
        else:
            result["tools"] = TOOLS
        return {"jsonrpc": "2.0", "id": request.get("id"), "result": result}


class Handler(BaseHTTPRequestHandler):
    server: World

    def do_POST(self) -> None:
        body = json.dumps(
            self.server.answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        )
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("connection", "close")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass
