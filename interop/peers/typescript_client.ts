// Takes a run through its wait with an official TypeScript client: CONFIG v1|legacy|auto|form.
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

type Run = { run_id: string; waiting: { prompt: string } };

const [server, mode] = [JSON.parse(process.argv[2]), process.argv[3]];
const about = { name: "interop", version: "1" };
const options = { requestInit: { headers: server.headers } };
const prompts: string[] = [];

async function connect() {
  if (server.command) {
    const client = new Client(about, { capabilities: mode === "form" ? { elicitation: {} } : {} });
    if (mode === "form") client.setRequestHandler(ElicitRequestSchema, approve);
    await client.connect(new StdioClientTransport(server));
    return { client, revision: null };
  }
  if (mode === "v1") {
    const client = new Client(about);
    const transport = new StreamableHTTPClientTransport(new URL(server.url), options);
    await client.connect(transport);
    return { client, revision: transport.protocolVersion };
  }
  const client = new v2.Client(about, {
    versionNegotiation: { mode: mode === "legacy" ? "legacy" : "auto" },
    capabilities: mode === "form" ? { elicitation: { form: {} } } : {},
  });
  if (mode === "form") client.setRequestHandler("elicitation/create", approve);
  await client.connect(new v2.StreamableHTTPClientTransport(new URL(server.url), options));
  return { client, revision: client.getNegotiatedProtocolVersion() };
}

function approve(request: { params: { message: string } }) {
  prompts.push(request.params.message);
  return { action: "accept" as const, content: { approve: true } };
}

const { client, revision } = await connect();
async function call(name: string, args: Record<string, unknown>) {
  return (await client.callTool({ name, arguments: args })).structuredContent as Run;
}

const tools = (await client.listTools()).tools.map((tool) => tool.name);
let run = await call("run_refund", { amount: 250 });
const answer = { run_id: run.run_id, response: true };
if (mode !== "form") {
  prompts.push(run.waiting.prompt);
  run = await call("resume_run", answer);
}
const refused = await call("resume_run", answer);
console.log(JSON.stringify({ tools, prompts, run, refused, revision }));
await client.close();
