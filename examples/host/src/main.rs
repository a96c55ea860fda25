//! A web service that runs a job for its tenants, and keeps each to its own records.
//!
//! ```sh
//! RECORDS_URL=https://records.example/mcp cargo run -p ratchetflow-example-host
//! curl localhost:3000/records/acme-1 -H 'X-Api-Key: acme-key'
//! ```

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router, routing::get};
use ratchetflow::{Application, Code, Error, Identity, Options, Plugins, ProposedCall, prepare};
use serde_json::{Value, json};

/// A real host looks its callers up in a database of its own.
const TENANTS_BY_KEY: [(&str, &str); 2] = [("acme-key", "acme"), ("globex-key", "globex")];

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    Ok(axum::serve(listener, service(std::env::var("RECORDS_URL")?).await?).await?)
}

async fn service(records_url: String) -> Result<Router, Error> {
    let options = Options {
        state: ratchetflow::State::Memory,
        environment: [("RECORDS_URL".to_owned(), records_url)].into(),
        plugins: Plugins::default().authorizer(own_records_only),
        ..Options::default()
    };
    let app =
        Application::open(&prepare(concat!(env!("CARGO_MANIFEST_DIR"), "/lookup.yml"))?, options)
            .await?;
    Ok(Router::new().route("/records/{id}", get(look_up)).with_state(app))
}

async fn own_records_only(call: ProposedCall) -> Result<(), Error> {
    let owner = call.arguments["id"].as_str().and_then(|id| id.split_once('-'));
    match owner.zip(call.context.identity.tenant_id) {
        Some(((owner, _), tenant)) if owner == tenant => Ok(()),
        _ => Err(Error::new(Code::Forbidden, "this record is not yours")),
    }
}

async fn look_up(
    State(app): State<Application>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>, StatusCode> {
    let key = headers.get("x-api-key").ok_or(StatusCode::UNAUTHORIZED)?;
    let (_, tenant) = TENANTS_BY_KEY
        .into_iter()
        .find(|(known, _)| key == known)
        .ok_or(StatusCode::UNAUTHORIZED)?;
    let identity = Identity { tenant_id: Some(tenant.to_owned()), principal_id: None };
    let run = app
        .run("lookup", json!({"id": id}), &identity)
        .await
        .map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    match run.error {
        None => Ok(Json(run.final_state)),
        Some(error) if error.code == Code::Forbidden => Err(StatusCode::FORBIDDEN),
        Some(_) => Err(StatusCode::BAD_GATEWAY),
    }
}

#[tokio::test]
async fn a_tenant_gets_its_own_record_and_no_other() -> Result<(), Box<dyn std::error::Error>> {
    async fn serve(router: Router) -> std::io::Result<String> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(url)
    }
    let records = Router::new().fallback(async |Json(request): Json<Value>| {
        let mut result = match request["method"].as_str() {
            Some("server/discover") => json!({
                "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
                "ttlMs": 0, "cacheScope": "public",
            }),
            Some("tools/list") => json!({
                "tools": [
                    {"name": "lookup", "inputSchema": {"type": "object", "required": ["id"]}},
                ],
            }),
            _ => json!({"content": []}),
        };
        result["resultType"] = "complete".into();
        Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
    });
    let url = serve(service(serve(records).await?).await?).await? + "/records/acme-1";
    let client = reqwest::Client::builder().no_proxy().build()?;
    for (key, status) in [("acme-key", 200), ("globex-key", 403), ("guess", 401)] {
        assert_eq!(client.get(&url).header("x-api-key", key).send().await?.status(), status);
    }
    Ok(())
}
