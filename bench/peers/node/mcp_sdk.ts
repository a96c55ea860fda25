// The MCP front and downstream client for restate_peer.ts, on the official SDK.
import type { RequestListener } from "node:http";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { NodeStreamableHTTPServerTransport } from "@modelcontextprotocol/node";
import { McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";
import type { Lookup, Tool } from "./mcp_bare.ts";

export async function connect(url: string): Promise<Tool> {
  const client = new Client({ name: "chain3", version: "1.0.0" });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  return async (reference) => {
    const result = await client.callTool({ name: "lookup", arguments: { reference } });
    if (result.isError) throw new Error(JSON.stringify(result.content));
    return result.structuredContent as Lookup;
  };
}

export function front(chain: Tool): RequestListener {
  const inputSchema = z.object({ reference: z.string() });
  // The SDK's stateless mode takes a new server and transport for each request.
  return async (request, response) => {
    const server = new McpServer({ name: "chain3", version: "1.0.0" });
    server.registerTool("run_chain", { inputSchema }, async ({ reference }) => {
      const output = await chain(reference);
      return {
        content: [{ type: "text", text: JSON.stringify(output) }],
        structuredContent: output,
      };
    });
    const transport = new NodeStreamableHTTPServerTransport({
      sessionIdGenerator: undefined,
      enableJsonResponse: true,
    });
    response.on("close", () => void server.close());
    await server.connect(transport);
    await transport.handleRequest(request, response);
  };
}
