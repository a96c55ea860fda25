"""A server on the official Python SDK: `sdk_server.py` for stdio, `sdk_server.py PORT` for HTTP."""

import sys

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("records")


class Record(BaseModel):
    status: str
    serial: int


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def lookup(reference: str, serial: int = 0) -> Record:
    """Looks a record up."""
    return Record(status=f"open:{reference}", serial=serial)


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
