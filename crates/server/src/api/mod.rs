//! The REST API. It takes the same tokens as MCP, and needs no publishing.

mod openapi;

use crate::session::{Session, check};
use crate::{App, body, refusal::Refusal, schemas};
use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use ratchetflow::{Code, RunResult, Status};
use ratchetflow_plan::parse_json;
use serde_json::{Value, json};
use std::{collections::HashMap, sync::Arc, time::Duration};

type Reply = Result<(StatusCode, Json<RunResult>), Refusal>;
type Segment = Result<Path<String>, PathRejection>;

pub(crate) fn routes() -> Router<Arc<App>> {
    let describe = async |State(app): State<Arc<App>>| Json(openapi::description(&app.prefix));
    Router::new()
        .route("/openapi.json", get(describe))
        .route("/jobs/{job}/runs", post(start))
        .route("/runs/{id}", get(report))
        .route("/runs/{id}/resume", post(resume))
        .route("/runs/{id}/cancel", post(cancel))
        .fallback(async || {
            Refusal::new(Code::NotFound, "there is no such route; see /api/v1/openapi.json")
        })
        .method_not_allowed_fallback(async || {
            Refusal::bad_request(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route does not take that method",
            )
        })
}

async fn start(session: Session, job: Segment, body: Body) -> Reply {
    let mut request = json_object(body).await?;
    check(&schemas::START_RUN, &request)?;
    let input = request.get_mut("input").map_or(json!({}), Value::take);
    let wait_limit = if request["mode"] == "async" { Duration::ZERO } else { session.wait_limit };
    reply(session.start(&text(job)?, input).await?.stopped(wait_limit).await?)
}

async fn report(
    session: Session,
    id: Segment,
    query: Result<Query<HashMap<String, String>>, QueryRejection>,
) -> Result<Json<RunResult>, Refusal> {
    let mut arguments = json!({"run_id": text(id)?});
    let Query(query) = query.map_err(|why| Refusal::new(Code::BadRequest, why.body_text()))?;
    if let Some(seconds) = query.get("wait_seconds") {
        arguments["wait_seconds"] = seconds.parse::<f64>().ok().into();
    }
    Ok(Json(session.get_run(arguments).await?))
}

async fn resume(session: Session, id: Segment, body: Body) -> Reply {
    let mut arguments = json_object(body).await?;
    arguments["run_id"] = text(id)?.into();
    reply(session.resume_run(arguments).await?)
}

async fn cancel(session: Session, id: Segment) -> Reply {
    reply(session.get_run(json!({"run_id": text(id)?, "cancel": true})).await?)
}

fn reply(run: RunResult) -> Reply {
    Ok((
        if run.status == Status::Running { StatusCode::ACCEPTED } else { StatusCode::OK },
        Json(run),
    ))
}

fn text(segment: Segment) -> Result<String, Refusal> {
    segment.map(|Path(text)| text).map_err(|why| Refusal::new(Code::BadRequest, why.body_text()))
}

/// An empty body counts as an empty object.
async fn json_object(body: Body) -> Result<Value, Refusal> {
    let bytes = body::read(body, body::JSON_LIMIT_MIB).await?;
    let text = str::from_utf8(if bytes.is_empty() { b"{}" } else { &bytes })
        .map_err(|why| why.to_string());
    match text.and_then(parse_json) {
        Ok(object) if object.is_object() => Ok(object),
        Ok(_) => Err(Refusal::new(Code::BadRequest, "the body must be a JSON object")),
        Err(why) => {
            Err(Refusal::new(Code::BadRequest, format!("the body is not valid JSON: {why}")))
        }
    }
}
