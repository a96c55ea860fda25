type: mcp
server: accounts
tool: balance
arguments: { account: { pointer: /payload/account } }
