"""A FastMCP server over HTTP: `fastmcp_server.py PORT [CERTIFICATE KEY]`."""

import sys

from fastmcp import FastMCP

server = FastMCP("sums")


@server.tool
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


tls = dict(zip(["ssl_certfile", "ssl_keyfile"], sys.argv[2:], strict=False))
server.run("http", host="127.0.0.1", port=int(sys.argv[1]), uvicorn_config=tls)
