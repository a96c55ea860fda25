//! One request to a model: its retries, its fallbacks, and errors that hold no key and no prompt.

use super::Turn;
use crate::engine::Core;
use crate::tool_call::backoff;
use crate::walk::{Failure, Place};
use crate::{Code, Error, Result};
use genai::chat::{ChatOptions, ChatRequest, JsonSpec, ReasoningEffort, StopReason, ToolChoice};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, Headers, ModelIden, ServiceTarget, adapter::AdapterKind, webc};
use parking_lot::Mutex;
use ratchetflow_gate::{http_client, retry_after, root_cause};
use ratchetflow_plan::{
    Agent, Model, ModelUse, OutputMode, Sampling, Schema, Setting, Wire, check_endpoint,
    is_loopback,
};
use serde_json::{Value, json};
use std::{collections::HashMap, time::Duration};

/// A provider that asks for a longer pause has the request fail instead.
const RETRY_AFTER_LIMIT: Duration = Duration::from_mins(10);

/// Anthropic requires `max_tokens`, and advises against waiting for much more without streaming.
const ANTHROPIC_MAX_TOKENS: u32 = 16_000;

/// A client for each endpoint, which keeps its connections open.
#[derive(Default)]
pub(crate) struct Providers(Mutex<HashMap<String, Client>>);

/// What the model may or must do with its tools in one turn.
#[derive(Clone, PartialEq)]
pub(super) enum Demand {
    Free,
    Call(String),
    AnyCall,
    Answer,
}

pub(super) struct Question<'q> {
    pub(super) chat: &'q ChatRequest,
    pub(super) sampling: &'q Sampling,
    pub(super) demand: &'q Demand,
    pub(super) schema: Option<&'q Schema>,
}

/// Asks the model that has `chosen` to reply so far or, in the first turn, the first that works.
pub(super) async fn ask(
    at: &Place<'_>,
    agent: &Agent,
    chosen: Option<usize>,
    question: &Question<'_>,
) -> Result<Turn, Failure> {
    let walk = at.walk;
    let said = || {
        question
            .chat
            .messages
            .iter()
            .rfind(|message| message.role == genai::chat::ChatRole::User)?
            .content
            .first_text()
    };
    if let Some(scripted) =
        walk.engine.script.as_ref().and_then(|script| script.turn(&at.step, said()))
    {
        walk.journal.count(|metrics| metrics.model_requests += 1);
        return Ok(scripted?);
    }
    let mut errors = Vec::new();
    for (position, model) in agent
        .models
        .iter()
        .enumerate()
        .filter(|(position, _)| chosen.is_none_or(|chosen| chosen == *position))
    {
        for attempt in 1..=agent.retry.max_attempts {
            walk.journal.count(|metrics| metrics.model_requests += 1);
            let span = at.trace.child("chat", &model.name, &[]);
            let failure = match walk
                .engine
                .request(model, question)
                .await
                .inspect_err(|failure| span.fail(failure.error.code))
            {
                Ok(turn) => {
                    crate::telemetry::METRICS.tokens_used(
                        &model.name,
                        turn.tokens_in,
                        turn.tokens_out,
                    );
                    walk.journal.count(|metrics| {
                        metrics.tokens_in += turn.tokens_in;
                        metrics.tokens_out += turn.tokens_out;
                    });
                    return Ok(Turn { model: position, ..turn });
                }
                Err(failure) => failure,
            };
            drop(span);
            match failure.retry_after_ms.map(Duration::from_millis) {
                Some(floor) if attempt < agent.retry.max_attempts && floor <= RETRY_AFTER_LIMIT => {
                    tokio::time::sleep(backoff(agent.retry, attempt).max(floor)).await
                }
                // Another model would not mend the request itself.
                _ if failure.refused => return Err(failure),
                _ => {
                    errors.push(failure.error);
                    break;
                }
            }
        }
    }
    Err(Error::all_of(errors)
        .err()
        .unwrap_or_else(|| Error::new(Code::ReplayDiverged, "its model is not in the plan"))
        .into())
}

impl Core {
    /// Checks, offline, that one of the models has its key and its address.
    pub(crate) fn check_key(&self, used: &ModelUse) -> Result<()> {
        any_works(used, used.models.iter().map(|model| self.target(model).map(drop)).collect())
    }

    pub(crate) async fn probe_models(&self, used: &ModelUse, timeout: Duration) -> Result<()> {
        let question = Question {
            chat: &ChatRequest::from_user("Hi"),
            sampling: &Sampling { max_tokens: Some(1), ..Sampling::default() },
            demand: &Demand::Free,
            schema: None,
        };
        let mut probed = Vec::new();
        for model in &used.models {
            probed.push(
                match tokio::time::timeout(timeout, self.request(model, &question)).await {
                    // A model that reasons may find one token too few, and a busy one is there all the same.
                    Ok(Err(failure))
                        if !(failure.refused && failure.error.message.contains("max_"))
                            && failure.error.detail("status") != Some(&json!(429)) =>
                    {
                        Err(failure.error)
                    }
                    Ok(_) => return Ok(()),
                    Err(_) => {
                        Err(provider_error(model, format!("it did not reply in {timeout:?}")))
                    }
                },
            );
        }
        any_works(used, probed)
    }

    async fn request(&self, model: &Model, question: &Question<'_>) -> Result<Turn, Failure> {
        let named = model
            .name_env
            .as_ref()
            .map(|name| self.gate.environment().resolve(&Setting::Variable(name.clone()), "model"));
        let model =
            &Model { name: named.transpose()?.unwrap_or(model.name.clone()), ..model.clone() };
        let (client, target) = self.target(model)?;
        let (chat, options) = prepare(model, question);
        let late = |_| {
            passing(
                Error {
                    code: Code::Timeout,
                    ..provider_error(
                        model,
                        format!("it did not reply in {:?}", model.request_timeout),
                    )
                },
                None,
            )
        };
        let mut reply = match tokio::time::timeout(
            model.request_timeout,
            client.exec_chat(target, chat, Some(&options)),
        )
        .await
        .map_err(late)?
        {
            Ok(response) => read(model, response),
            Err(genai::Error::ChatResponseGeneration { response_body, .. }) => {
                Turn::salvage(&response_body).ok_or_else(|| unusable(model, &response_body))
            }
            Err(genai::Error::WebModelCall { webc_error, .. }) => Err(explain(model, webc_error)),
            // The library's own messages may quote the whole request.
            Err(_) => Err(provider_error(model, "the request cannot be put in its format").into()),
        };
        if let Err(failure) = &mut reply {
            self.gate.environment().secrets.redact_error(&mut failure.error);
        }
        reply
    }

    fn target(&self, model: &Model) -> Result<(Client, ServiceTarget)> {
        let environment = self.gate.environment();
        model.name_env.iter().try_for_each(|name| {
            environment.resolve(&Setting::Variable(name.clone()), "model").map(drop)
        })?;
        let key = model
            .api_key_env
            .as_ref()
            .map(|name| environment.credential(name, "api_key_env"))
            .transpose()?;
        let mut url = check_endpoint(
            environment.resolve(&model.endpoint, "endpoint")?.trim(),
            model.allow_insecure_http,
        )
        .map_err(Error::configuration)?;
        // Without the slash, the last part of the path would be dropped.
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        let mut clients = self.providers.0.lock();
        if !clients.contains_key(url.as_str()) {
            let http = http_client(&url);
            let http = if url.scheme() == "http" && is_loopback(&url) {
                http.tls_certs_only([])
            } else {
                http
            };
            let unbuilt = |error: &(dyn std::error::Error + 'static)| {
                provider_error(model, root_cause(error))
            };
            clients.insert(
                url.to_string(),
                Client::builder()
                    .with_reqwest(http.build().map_err(|error| unbuilt(&error))?)
                    .build()
                    .map_err(|error| unbuilt(&error))?,
            );
        }
        let model = match model.wire {
            // The dot keeps the library from reading `-medium` at the end as a reasoning effort.
            Wire::OpenAi => ModelIden::new(AdapterKind::OpenAI, format!("{}.", model.name)),
            Wire::Anthropic => ModelIden::new(AdapterKind::Anthropic, model.name.as_str()),
            Wire::Gemini => ModelIden::new(AdapterKind::Gemini, model.name.as_str()),
        };
        let keyless = || AuthData::RequestOverride {
            url: url.join("chat/completions").map(String::from).unwrap_or_default(),
            headers: Headers::default(),
        };
        let target = ServiceTarget {
            auth: key.map_or_else(keyless, AuthData::Key),
            endpoint: Endpoint::from_owned(url.as_str()),
            model,
        };
        Ok((clients[url.as_str()].clone(), target))
    }
}

fn any_works(used: &ModelUse, results: Vec<Result<()>>) -> Result<()> {
    if results.iter().any(Result::is_ok) {
        return Ok(());
    }
    Error::all_of(
        results
            .into_iter()
            .filter_map(Result::err)
            .map(|error| error.within(format_args!("agent `{}`", used.agent))),
    )
}

fn prepare(
    model: &Model,
    Question { chat, sampling, demand, schema }: &Question,
) -> (ChatRequest, ChatOptions) {
    let (mut chat, is_anthropic) = (ChatRequest::clone(chat), model.wire == Wire::Anthropic);
    // Anthropic wants the tools that the history uses, and cannot be forced while it reasons.
    chat.tools = chat
        .tools
        .filter(|tools| !tools.is_empty() && (is_anthropic || **demand != Demand::Answer));
    let tool_choice = match demand {
        Demand::Answer => chat.tools.as_ref().map(|_| ToolChoice::None),
        Demand::Call(_) | Demand::AnyCall
            if is_anthropic && sampling.reasoning_effort.is_some() =>
        {
            None
        }
        Demand::Call(_) if model.string_tool_choice => Some(ToolChoice::Required),
        Demand::AnyCall => Some(ToolChoice::Required),
        Demand::Call(name) => Some(ToolChoice::tool(name)),
        Demand::Free => None,
    };
    // The library would make OpenAI's format strict, which refuses a schema with an optional field.
    let native = schema
        .filter(|_| {
            model.output_mode == OutputMode::Native
                && matches!(demand, Demand::Free | Demand::Answer)
        })
        .map(|schema| schema.json());
    let mut extra_body = json!({"model": model.name});
    if let Some(schema) = native {
        extra_body["response_format"] =
            json!({"type": "json_schema", "json_schema": {"name": "result", "schema": schema}});
    }
    let options = ChatOptions {
        response_format: native
            .filter(|_| model.wire != Wire::OpenAi)
            .map(|schema| JsonSpec::new("result", schema.clone()).into()),
        temperature: sampling.temperature,
        top_p: sampling.top_p,
        max_tokens: sampling
            .max_tokens
            .or((is_anthropic && sampling.reasoning_effort.is_none())
                .then_some(ANTHROPIC_MAX_TOKENS)),
        reasoning_effort: sampling.reasoning_effort.and_then(ReasoningEffort::from_keyword),
        extra_body: (model.wire == Wire::OpenAi).then_some(extra_body),
        capture_raw_body: Some(true),
        tool_choice,
        ..ChatOptions::default()
    };
    (chat, options)
}

fn read(model: &Model, response: genai::chat::ChatResponse) -> Result<Turn, Failure> {
    match &response.stop_reason {
        Some(StopReason::ContentFilter(reason)) => {
            Err(provider_error(model, format!("it refused to reply ({reason})")).into())
        }
        // OpenRouter reports an upstream error under status 200, and Gemini a call that it could not parse.
        None | Some(StopReason::Other(_)) if response.content.is_empty() => {
            Err(unusable(model, &response.captured_raw_body.unwrap_or_default()))
        }
        _ => Ok(Turn::of_response(response)),
    }
}

fn unusable(model: &Model, body: &Value) -> Failure {
    let cause = cause(body).or(body["candidates"][0]["finishReason"].as_str().map(str::to_owned));
    passing(
        provider_error(
            model,
            format!(
                "its reply has no content{}",
                cause.map_or(String::new(), |cause| format!(": {cause}"))
            ),
        ),
        None,
    )
}

fn explain(model: &Model, error: webc::Error) -> Failure {
    let (status, body, headers) = match error {
        webc::Error::ResponseFailedStatus { status, body, headers } => (status, body, headers),
        webc::Error::Reqwest(error) => {
            return passing(
                provider_error(
                    model,
                    format!("the request failed: {}", root_cause(&error.without_url())),
                ),
                None,
            );
        }
        _ => {
            return provider_error(
                model,
                "its reply is not JSON; is `endpoint` the base URL of its API?",
            )
            .into();
        }
    };
    let cause = serde_json::from_str(&body)
        .ok()
        .and_then(|body| cause(&body))
        .map_or(String::new(), |cause| format!(": {cause}"));
    let error = provider_error(model, format!("it answered HTTP {status}{cause}"))
        .with_detail("status", status.as_u16());
    match status.as_u16() {
        408 | 409 | 429 | 500.. => passing(error, retry_after(&headers)),
        other => Failure { refused: matches!(other, 400 | 413 | 422), ..error.into() },
    }
}

/// The provider's own sentence. The rest of the body may quote the request.
fn cause(body: &Value) -> Option<String> {
    let message = body["error"]["message"].as_str().or(body["error"].as_str())?;
    Some(message.lines().next()?.chars().take(300).collect())
}

fn passing(error: Error, wait: Option<Duration>) -> Failure {
    Failure { retry_after_ms: Some(wait.unwrap_or_default().as_millis() as u64), ..error.into() }
}

fn provider_error(model: &Model, why: impl std::fmt::Display) -> Error {
    Error::new(Code::ProviderError, format!("model `{}`: {why}", model.name))
}
