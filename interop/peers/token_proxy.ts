// Adds a token to each request, for a suite that cannot send one: PORT UPSTREAM_PORT TOKEN.
import { createServer, request } from "node:http";

const [port, upstream, token] = process.argv.slice(2);
createServer((incoming, outgoing) => {
  const headers = { ...incoming.headers, "x-workflow-token": token };
  const target = {
    host: "127.0.0.1",
    port: upstream,
    method: incoming.method,
    path: incoming.url,
    headers,
  };
  const forwarded = request(target, (reply) =>
    reply.pipe(outgoing.writeHead(reply.statusCode ?? 502, reply.headers)),
  );
  incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
}).listen(Number(port), "127.0.0.1");
