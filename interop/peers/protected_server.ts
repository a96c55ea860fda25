// oidc-provider, and an MCP server that takes only its tokens: ISSUER_PORT MCP_PORT.
// Access tokens live 4 s. Refresh tokens rotate, and reusing one revokes the grant.
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import Provider from "oidc-provider";

const [issuerPort, mcpPort] = process.argv.slice(2).map(Number);
const issuer = `http://127.0.0.1:${issuerPort}`;
const origin = `http://127.0.0.1:${mcpPort}`;
const resource = `${origin}/mcp`;

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "machine",
      client_secret: "machine-secret",
      grant_types: ["client_credentials"],
      response_types: [],
      redirect_uris: [],
    },
  ],
  scopes: ["mcp", "offline_access"],
  rotateRefreshToken: true,
  ttl: { AccessToken: 4 },
  features: {
    registration: { enabled: true },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_context, audience) => ({ scope: "mcp", audience }),
    },
  },
});
let refreshes = 0;
provider.on("grant.success", (context) => {
  if (context.oidc.params?.grant_type === "refresh_token") refreshes += 1;
});
provider.listen(issuerPort, "127.0.0.1");

createServer(async (request, response) => {
  const json = (body: unknown) =>
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));
  if (request.url === "/refreshes") return json(refreshes);
  if (request.url !== "/mcp") {
    return json({ resource, authorization_servers: [issuer], scopes_supported: ["mcp"] });
  }
  const bearer = request.headers.authorization?.replace("Bearer ", "") ?? "";
  const token =
    (await provider.AccessToken.find(bearer)) ?? (await provider.ClientCredentials.find(bearer));
  if (!token || token.isExpired || token.aud !== resource) {
    const metadata = `${origin}/.well-known/oauth-protected-resource`;
    return response
      .writeHead(401, { "www-authenticate": `Bearer resource_metadata="${metadata}"` })
      .end();
  }
  const server = new McpServer({ name: "protected", version: "1" });
  server.registerTool("whoami", {}, () => ({
    content: [{ type: "text", text: "accountId" in token ? token.accountId : "a machine" }],
  }));
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server.connect(transport);
  await transport.handleRequest(request, response);
}).listen(mcpPort, "127.0.0.1");
