// chain3 on Restate: one restate-server (its log fsyncs by default) and this process, which
// holds both the durable handler and the MCP front. A plain service is Restate's cheapest
// durable handler. Usage: restate_peer.ts PORT DOWNSTREAM_URL [--bare]
import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import { createRequire } from "node:module";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Context } from "@restatedev/restate-sdk";
import { type Lookup, post } from "./mcp_bare.ts";

const [port, downstream, bare] = process.argv.slice(2);

async function listen(server: net.Server): Promise<string> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${(server.address() as net.AddressInfo).port}`;
}

const placeholders = [net.createServer(), net.createServer(), net.createServer()];
const [fabric, admin, ingress] = await Promise.all(placeholders.map(listen));
await Promise.all(placeholders.map((server) => once(server.close(), "close")));

const binary = `@restatedev/restate-server-${process.platform}-${process.arch}/bin/restate-server`;
spawn(createRequire(import.meta.url).resolve(binary), ["--no-logo"], {
  stdio: "inherit",
  env: {
    RESTATE_LOG_FILTER: "error",
    RESTATE_DISABLE_PROMETHEUS: "true",
    RESTATE_DEFAULT_NUM_PARTITIONS: "1", // On two cores, less CPU per run than the default 24.
    ...process.env,
    RESTATE_DISABLE_TELEMETRY: "true",
    RESTATE_LISTEN_MODE: "tcp",
    RESTATE_BIND_IP: "127.0.0.1",
    RESTATE_ADVERTISED_HOST: "127.0.0.1",
    RESTATE_BIND_ADDRESS: fabric,
    RESTATE_ADVERTISED_ADDRESS: `http://${fabric}`,
    RESTATE_ADMIN__BIND_ADDRESS: admin,
    RESTATE_INGRESS__BIND_ADDRESS: ingress,
  },
}).on("exit", () => process.exit(1));

// Imported late so that they load while the server boots.
const restate = await import("@restatedev/restate-sdk");
const mcp = await (bare ? import("./mcp_bare.ts") : import("./mcp_sdk.ts"));
const lookup = await mcp.connect(downstream);

const chain = restate.service({
  name: "chain",
  handlers: {
    async run(ctx: Context, reference: string): Promise<Lookup> {
      const first = await ctx.run("first", () => lookup(reference));
      const second = await ctx.run("second", () => lookup(first.next));
      return ctx.run("third", () => lookup(second.next));
    },
  },
});
const endpoint = await listen(
  http2.createServer(restate.createEndpointHandler({ services: [chain] })),
);

const register = () => post(`http://${admin}/deployments`, { uri: `http://${endpoint}` });
while (!(await register().catch(() => false))) await sleep(20);

const front = mcp.front((reference) => post<Lookup>(`http://${ingress}/chain/run`, reference));
http.createServer(front).listen(Number(port), "127.0.0.1");
