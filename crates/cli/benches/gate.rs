//! What the gate adds to a bare rmcp call on a warm connection. This program is its own server.

#![allow(clippy::print_stdout, clippy::unwrap_used)]

use futures::FutureExt;
use ratchetflow::{Identity, PipelineFile};
use ratchetflow_gate::oauth::LoginFiles;
use ratchetflow_gate::{Call, Environment, Gate, Round, SessionUse};
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Tools on the server, bytes in a result, and how long the server says that its list holds.
const CASES: [(usize, usize, u64); 7] = [
    (1, 100, 3_600_000),
    (1, 100_000, 3_600_000),
    (1, 1_000_000, 3_600_000),
    (200, 100, 3_600_000),
    (2000, 100, 3_600_000),
    (1, 100, 0),
    (200, 100, 0),
];

fn answer(request: &str, (tools, bytes, ttl): (usize, usize, u64)) -> String {
    let request: Value = serde_json::from_str(request).unwrap();
    let mut result = match request["method"].as_str().unwrap() {
        "server/discover" => {
            json!({
                "supportedVersions": ["2026-07-28"],
                "capabilities": {"tools": {}},
                "ttlMs": 0,
                "cacheScope": "public",
            })
        }
        "tools/list" => {
            let schema = json!({
                "type": "object",
                "properties": {"id": {"type": "string"}},
                "required": ["id"],
            });
            let tool = |n| {
                json!({
                    "name": format!("t{n}"),
                    "description": "Looks a record up.",
                    "inputSchema": schema,
                })
            };
            json!({
                "tools": (0..tools).map(tool).collect::<Vec<_>>(),
                "ttlMs": ttl,
                "cacheScope": "public",
            })
        }
        _ => json!({"content": [{"type": "text", "text": "x".repeat(bytes)}]}),
    };
    result["resultType"] = "complete".into();
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string()
}

/// The first call, and the median of those in the next second.
async fn time(call: impl AsyncFn()) -> (Duration, Duration) {
    let began = Instant::now();
    let mut times = Vec::new();
    while began.elapsed() < Duration::from_secs(1) {
        let start = Instant::now();
        call().await;
        times.push(start.elapsed());
    }
    let first = times[0];
    times.sort();
    (first, times[times.len() / 2])
}

async fn through_gate(server: Value) -> (Duration, Duration) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bench.yml");
    std::fs::write(&path, json!({"mcp_servers": [server]}).to_string()).unwrap();
    let file = PipelineFile::at(&path).unwrap();
    let environment = Arc::new(Environment::load(folder.path(), HashMap::new()).unwrap());
    let logins = Arc::new(LoginFiles::of_user(&environment));
    let gate = Gate::new(environment, logins, HashMap::new());
    let server = gate.server(&file.read_servers().unwrap().servers[0]).unwrap();
    let arguments = json!({"id": "a"});
    let identity = Identity::default();
    let session = SessionUse { run_id: "", continued: false };
    let call = Call {
        tool: "t0",
        arguments: &arguments,
        may_write: true,
        identity: &identity,
        session,
        listed_after: None,
    };
    let times = time(async || {
        let admitted = server.admit(call).await.unwrap();
        admitted.send(&Round::default(), &|_| async { Value::Null }.boxed()).await.unwrap();
    })
    .await;
    gate.close().await;
    times
}

async fn bare<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl rmcp::transport::IntoTransport<rmcp::RoleClient, E, A>,
) -> Duration {
    let lifecycle =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let client = ().serve_with_lifecycle(transport, lifecycle).await.unwrap();
    let params =
        CallToolRequestParams::new("t0").with_arguments(rmcp::model::object(json!({"id": "a"})));
    time(async || drop(client.call_tool_once(params.clone()).await.unwrap())).await.1
}

async fn measure() {
    println!(
        "| transport | tools | result bytes | list lifetime | bare rmcp | gate | ratio | gate's \
         first call |"
    );
    let program = std::env::current_exe().unwrap();
    for (number, case) in CASES.into_iter().enumerate() {
        let args = ["serve".to_owned(), number.to_string()];
        let mut command = tokio::process::Command::new(&program);
        let mut child =
            command.args(&args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let pipes = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
        let stdio = (
            bare(pipes).await,
            through_gate(json!({"name": "s", "command": program, "args": args})).await,
        );

        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let reply =
            async move |body: String| ([("content-type", "application/json")], answer(&body, case));
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(reply)).into_future());
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        let pooled = StreamableHttpClientTransport::with_client(reqwest::Client::new(), config);
        let http = (bare(pooled).await, through_gate(json!({"name": "s", "endpoint": url})).await);

        for (transport, (bare, (first, gate))) in [("stdio", stdio), ("HTTP", http)] {
            let (tools, bytes, ttl) = case;
            let ratio = gate.div_duration_f64(bare);
            let lifetime = if ttl == 0 { "none" } else { "1 h" };
            println!(
                "| {transport} | {tools} | {bytes} | {lifetime} | {bare:.0?} | {gate:.0?} | \
                 {ratio:.2} | {first:.1?} |"
            );
        }
    }
}

fn main() {
    if let ["serve", number] =
        std::env::args().skip(1).collect::<Vec<_>>().iter().map(String::as_str).collect::<Vec<_>>()
            [..]
    {
        let case = CASES[number.parse::<usize>().unwrap()];
        return std::io::stdin()
            .lines()
            .for_each(|line| println!("{}", answer(&line.unwrap(), case)));
    }
    tokio::runtime::Runtime::new().unwrap().block_on(measure());
}
