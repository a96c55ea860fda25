//! Configurations that connect well-known MCP clients to a published job.

use serde_json::json;

pub struct ClientConfiguration {
    pub client: &'static str,
    /// Where the text goes.
    pub place: &'static str,
    pub text: String,
}

/// `base_url` is the server's, without `/mcp`.
pub fn client_configurations(base_url: &str, job: &str, token: &str) -> [ClientConfiguration; 3] {
    let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '-' };
    let name = format!("ratchetflow-{}", job.to_lowercase().chars().map(plain).collect::<String>());
    let url = format!("{}/mcp", base_url.trim_end_matches('/'));
    let bearer = format!("Bearer {token}");
    let file = |server| format!("{:#}", json!({"mcpServers": {&name: server}}));
    // Claude Desktop starts only local servers, and on Windows splits arguments at spaces.
    let mut bridge = vec!["-y", "mcp-remote", &url, "--transport", "http-only"];
    bridge.extend(["--header", "Authorization:${RATCHETFLOW_AUTHORIZATION}"]);
    bridge.extend(url.starts_with("http:").then_some("--allow-http"));
    let variables = json!({"RATCHETFLOW_AUTHORIZATION": bearer});
    let quoted_url = url.replace('\'', "%27");
    [
        ClientConfiguration {
            client: "Cursor",
            place: ".cursor/mcp.json",
            text: file(json!({"url": url, "headers": {"Authorization": bearer}})),
        },
        ClientConfiguration {
            client: "Claude Code",
            place: "a terminal",
            text: format!(
                "claude mcp add --transport http {name} '{quoted_url}' --header 'Authorization: \
                 {bearer}'"
            ),
        },
        ClientConfiguration {
            client: "Claude Desktop",
            place: "claude_desktop_config.json",
            text: file(json!({"command": "npx", "args": bridge, "env": variables})),
        },
    ]
}
