// chain3 on Mastra with its own MCP client and server. LibSQL storage saves a snapshot per
// step in WAL mode with synchronous=NORMAL, so it does not fsync per step.
// Usage: mastra_peer.ts PORT DOWNSTREAM_URL
import http from "node:http";
import { Mastra } from "@mastra/core/mastra";
import { createStep, createWorkflow } from "@mastra/core/workflows";
import { LibSQLStore } from "@mastra/libsql";
import { MCPClient, MCPServer } from "@mastra/mcp";
import { z } from "zod";

const [port, downstream] = process.argv.slice(2);
const client = new MCPClient({
  servers: { records: { url: new URL(downstream), enableServerLogs: false } },
});
const { records_lookup: tool } = await client.listTools();

const Input = z.object({ reference: z.string() });
const Lookup = z.object({ status: z.string(), next: z.string() });
const lookup = async (reference: string) =>
  (await tool.execute?.({ reference }, {} as never)) as z.infer<typeof Lookup>;

const first = createStep({
  id: "first",
  inputSchema: Input,
  outputSchema: Lookup,
  execute: ({ inputData }) => lookup(inputData.reference),
});
const follow = (id: string) =>
  createStep({
    id,
    inputSchema: Lookup,
    outputSchema: Lookup,
    execute: ({ inputData }) => lookup(inputData.next),
  });
const chain = createWorkflow({
  id: "chain",
  description: "Follows a reference three times.",
  inputSchema: Input,
  outputSchema: Lookup,
})
  .then(first)
  .then(follow("second"))
  .then(follow("third"))
  .commit();

const server = new MCPServer({
  name: "chain3",
  version: "1.0.0",
  tools: {},
  workflows: { chain },
  legacy: "stateless",
});
const storage = new LibSQLStore({ id: "chain3", url: "file:mastra.sqlite" });
new Mastra({ workflows: { chain }, mcpServers: { server }, storage, logger: false });
await storage.init();

http
  .createServer((req, res) => {
    const url = new URL(req.url ?? "", "http://127.0.0.1");
    void server.startHTTP({ url, httpPath: "/mcp", req, res });
  })
  .listen(Number(port), "127.0.0.1");
