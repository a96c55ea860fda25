//! The real server, and a plain MCP client for it.

use super::{Fetched, Project, Running, Value, json, try_fetch};

pub struct Served {
    pub process: Running,
    pub origin: String,
}

impl Project {
    pub fn serve(&self, args: &[&str]) -> Served {
        let process = self.spawn("serve", &[&["--listen", "127.0.0.1:0"], args].concat());
        Served { origin: process.await_word("http://"), process }
    }

    pub fn token(&self, args: &[&str]) -> String {
        self.cli("token create", args).exits(0).stdout.trim().to_owned()
    }

    /// Publishes the only job, and makes a token for it.
    pub fn publish(&self) -> String {
        self.cli("publish", &[]).exits(0);
        self.token(&[])
    }
}

impl Served {
    /// A request to `/api/v1`, with no body if it is null.
    pub fn api(&self, token: &str, method: &str, path: &str, body: Value) -> Fetched {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        super::fetch(
            method,
            &format!("{}/api/v1{path}", self.origin),
            &[("x-workflow-token", token)],
            &body,
        )
    }

    pub fn client(&self, token: &str) -> Client {
        Client {
            url: format!("{}/mcp", self.origin),
            headers: vec![("authorization", format!("Bearer {token}"))],
        }
    }
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
}

impl Client {
    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.to_owned()));
        client
    }

    pub fn try_post(&self, method: &str, params: Value) -> reqwest::Result<Fetched> {
        let mut headers = vec![
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
        ];
        headers.extend(self.headers.iter().map(|(name, value)| (*name, value.as_str())));
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        try_fetch("POST", &self.url, &headers, &body.to_string())
    }

    pub fn post(&self, method: &str, params: Value) -> Fetched {
        self.try_post(method, params).unwrap()
    }

    /// The whole reply to a request of the modern era, from a client with these capabilities.
    pub fn modern(&self, capabilities: &Value, method: &str, mut params: Value) -> Value {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        });
        let name = params["name"].as_str().or(params["taskId"].as_str()).unwrap();
        self.with("mcp-protocol-version", "2026-07-28")
            .with("mcp-method", method)
            .with("mcp-name", name)
            .post(method, params)
            .json()
    }

    /// The structured result, after checking that the text and `isError` agree with it.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        let reply = self.post("tools/call", json!({"name": tool, "arguments": arguments})).json();
        let (result, structured) = (&reply["result"], &reply["result"]["structuredContent"]);
        let text = result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}"));
        assert_eq!(&serde_json::from_str::<Value>(text).unwrap(), structured);
        let is_error = matches!(structured["status"].as_str(), None | Some("failed" | "errored"));
        assert_eq!(result["isError"], is_error, "{reply}");
        structured.clone()
    }

    #[track_caller]
    pub fn refused(&self, tool: &str, arguments: Value, code: &str) -> String {
        let reply = self.call(tool, arguments);
        assert_eq!((reply.get("run_id"), &reply["error"]["code"]), (None, &json!(code)), "{reply}");
        reply["error"]["message"].as_str().unwrap().to_owned()
    }

    /// Starts a call whose reply nobody waits for.
    pub fn call_in_background(&self, tool: &'static str, arguments: Value) {
        let client = self.clone();
        std::thread::spawn(move || {
            client.try_post("tools/call", json!({"name": tool, "arguments": arguments})).ok()
        });
    }
}
