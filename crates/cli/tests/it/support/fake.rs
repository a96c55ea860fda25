//! A scripted MCP server. Its record of calls is the ledger that tests judge by.

use super::{Reply, Request, Value, Web, eventually, json};
use parking_lot::Mutex;
use std::sync::Arc;

type Script = Arc<dyn Fn(&Request) -> Option<Reply> + Send + Sync>;

/// Legacy and stateless unless a script says otherwise. It has the tools `read` and `write`,
/// which return their arguments.
pub struct Fake {
    pub url: String,
    pub web: Web,
    pub tools: Arc<Mutex<Value>>,
    scripts: Arc<Mutex<Vec<Script>>>,
}

impl Fake {
    pub fn start() -> Self {
        let tools = Arc::new(Mutex::new(json!([
            {
                "name": "read",
                "inputSchema": {"type": "object"},
                "annotations": {"readOnlyHint": true},
            },
            {"name": "write", "inputSchema": {"type": "object"}},
        ])));
        let scripts = Arc::<Mutex<Vec<Script>>>::default();
        let listed = tools.clone();
        let scripted = scripts.clone();
        let web = Web::start(move |request| {
            let scripts = scripted.lock().clone();
            scripts
                .iter()
                .rev()
                .find_map(|script| script(request))
                .unwrap_or_else(|| usual(request, &listed.lock()))
        });
        Self { url: format!("{}/mcp", web.origin), web, tools, scripts }
    }

    pub fn modern() -> Self {
        let fake = Self::start();
        fake.on("server/discover", |request| {
            request.result(json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"],
                "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "public",
            }))
        });
        fake
    }

    /// The latest script that returns a reply wins.
    pub fn script(&self, script: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) {
        self.scripts.lock().push(Arc::new(script));
    }

    /// Answers every request for this JSON-RPC method, or call of this tool.
    pub fn on(
        &self,
        name: &'static str,
        reply: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) {
        self.script(move |request| request.is(name).then(|| reply(request)));
    }

    /// Answers only the next such requests, one reply each.
    pub fn next(&self, name: &'static str, replies: impl IntoIterator<Item = Reply>) {
        let replies = Mutex::new(Vec::from_iter(replies).into_iter());
        self.script(move |request| request.is(name).then(|| replies.lock().next())?);
    }

    pub fn received(&self, name: &str) -> Vec<Request> {
        self.web.requests().into_iter().filter(|request| request.is(name)).collect()
    }

    pub fn count(&self, name: &str) -> usize {
        self.received(name).len()
    }

    #[track_caller]
    pub fn await_count(&self, name: &str, count: usize) {
        eventually(name, || (self.count(name) >= count).then_some(()));
    }
}

fn usual(request: &Request, tools: &Value) -> Reply {
    match request.json["method"].as_str() {
        _ if request.method != "POST" => Reply::status(405, ""),
        _ if request.json.get("id").is_none() => Reply::status(202, ""),
        Some("initialize") => request.initialized(),
        Some("tools/list") => request.result(json!({"tools": tools})),
        Some("tools/call") => request.structured(request.arguments().clone()),
        _ => request.error(-32601, "Method not found"),
    }
}

impl Request {
    pub fn is(&self, name: &str) -> bool {
        self.json["method"] == name
            || self.json["method"] == "tools/call" && self.json["params"]["name"] == name
    }

    pub fn arguments(&self) -> &Value {
        &self.json["params"]["arguments"]
    }

    pub fn envelope(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.json["id"], "result": result})
    }

    pub fn result(&self, result: Value) -> Reply {
        Reply::json(self.envelope(result))
    }

    pub fn error(&self, code: i32, message: &str) -> Reply {
        Reply::json(json!({
            "jsonrpc": "2.0",
            "id": self.json["id"],
            "error": {"code": code, "message": message},
        }))
    }

    pub fn structured(&self, value: Value) -> Reply {
        self.result(json!({
            "content": [{"type": "text", "text": value.to_string()}],
            "structuredContent": value,
        }))
    }

    pub fn text(&self, text: &str, is_error: bool) -> Reply {
        self.result(json!({"content": [{"type": "text", "text": text}], "isError": is_error}))
    }

    pub fn initialized(&self) -> Reply {
        let version = &self.json["params"]["protocolVersion"];
        self.result(json!({
            "protocolVersion": version,
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "fake", "version": "1"},
        }))
    }
}
