// Takes a run through its wait with an official TypeScript client: URL TOKEN v1|legacy|auto.
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, token, mode] = process.argv.slice(2);
const about = { name: "interop", version: "1" };
const options = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };

async function connect() {
  if (mode === "v1") {
    const client = new Client(about);
    const transport = new StreamableHTTPClientTransport(new URL(url), options);
    await client.connect(transport);
    return { client, revision: transport.protocolVersion };
  }
  const versionNegotiation = { mode: mode === "auto" ? "auto" : "legacy" } as const;
  const client = new v2.Client(about, { versionNegotiation });
  await client.connect(new v2.StreamableHTTPClientTransport(new URL(url), options));
  return { client, revision: client.getNegotiatedProtocolVersion() };
}

const { client, revision } = await connect();
async function call(name: string, args: Record<string, unknown>) {
  const result = await client.callTool({ name, arguments: args });
  return result.structuredContent as Record<string, unknown>;
}

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const started = await call("run_refund", { amount: 250 });
const answer = { run_id: started.run_id, response: true };
const ended = await call("resume_run", answer);
const refused = await call("resume_run", answer);
console.log(JSON.stringify({ tools, started, ended, refused, revision }));
await client.close();
