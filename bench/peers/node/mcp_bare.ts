// The same two functions as mcp_sdk.ts in bare JSON-RPC, with no validation: only enough
// for the rig. It shows what the engine can do once the SDK's cost is taken away.
import { type RequestListener, request } from "node:http";
import { json, text } from "node:stream/consumers";

export type Lookup = { status: string; next: string };
export type Tool = (reference: string) => Promise<Lookup>;
type Message = { id?: number; method: string; params: { arguments: { reference: string } } };

const headers = { "content-type": "application/json" };

/** POSTs JSON over a kept-alive connection and parses the reply. */
export function post<T>(url: string, body: unknown): Promise<T> {
  return new Promise((resolve, reject) => {
    request(url, { method: "POST", headers }, (reply) => {
      if ((reply.statusCode ?? 500) < 300) resolve(json(reply) as Promise<T>);
      else text(reply).then((message) => reject(new Error(message)), reject);
    })
      .on("error", reject)
      .end(JSON.stringify(body));
  });
}

export async function connect(url: string): Promise<Tool> {
  let id = 0;
  return async (reference) => {
    const params = { name: "lookup", arguments: { reference } };
    const call = { jsonrpc: "2.0", id: ++id, method: "tools/call", params };
    return (await post<{ result: { structuredContent: Lookup } }>(url, call)).result
      .structuredContent;
  };
}

export function front(chain: Tool): RequestListener {
  const answer = async ({ method, params }: Message) => {
    if (method === "initialize") {
      const serverInfo = { name: "chain3", version: "1.0.0" };
      return { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo };
    }
    const output = await chain(params.arguments.reference);
    return { content: [{ type: "text", text: JSON.stringify(output) }], structuredContent: output };
  };
  return async (incoming, response) => {
    try {
      const message = (await json(incoming)) as Message;
      if (message.id === undefined) return void response.writeHead(202).end();
      const reply = { jsonrpc: "2.0", id: message.id, result: await answer(message) };
      response.setHeader("content-type", "application/json").end(JSON.stringify(reply));
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  };
}
