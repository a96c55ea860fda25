//! One request to one model.

use super::prompt::{Demand, Prompt, prepare};
use super::reply::{explain, passing, provider_error, read, unusable};
use crate::journal::{Failure, Turn};
use crate::services::redaction::redacted;
use genai::adapter::AdapterKind;
use genai::chat::ChatRequest;
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, Headers, ModelIden, ServiceTarget};
use parking_lot::Mutex;
use ratchetflow_gate::{Environment, http_client, root_cause};
use ratchetflow_plan::{
    Code, Error, Model, ModelUse, Result, Sampling, Setting, Wire, check_endpoint, is_loopback,
};
use serde_json::json;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) struct ModelClients {
    environment: Arc<Environment>,
    /// One for each endpoint, which keeps its connections open.
    clients: Mutex<HashMap<String, Client>>,
}

impl ModelClients {
    pub(crate) fn new(environment: Arc<Environment>) -> Self {
        Self { environment, clients: Mutex::default() }
    }

    /// Checks, offline, that one of the models has its key and its address.
    pub(crate) fn check_key(&self, used: &ModelUse) -> Result<()> {
        any_works(used, used.models.iter().map(|model| self.target(model).map(drop)).collect())
    }

    pub(crate) async fn probe_models(&self, used: &ModelUse, timeout: Duration) -> Result<()> {
        let prompt = Prompt {
            chat: &ChatRequest::from_user("Hi"),
            sampling: &Sampling { max_tokens: Some(1), ..Sampling::default() },
            demand: &Demand::Free,
            schema: None,
        };
        let mut probed = Vec::new();
        for model in &used.models {
            probed.push(match tokio::time::timeout(timeout, self.request(model, &prompt)).await {
                // A model that reasons may find one token too few, and a busy one is there all the same.
                Ok(Err(failure))
                    if !(failure.refused && failure.error.message.contains("max_"))
                        && failure.error.detail("status") != Some(&json!(429)) =>
                {
                    Err(failure.error)
                }
                Ok(_) => return Ok(()),
                Err(_) => Err(provider_error(model, format!("it did not reply in {timeout:?}"))),
            });
        }
        any_works(used, probed)
    }

    pub(crate) async fn request(
        &self,
        model: &Model,
        prompt: &Prompt<'_>,
    ) -> Result<Turn, Failure> {
        let named = model
            .name_env
            .as_ref()
            .map(|name| self.environment.resolve(&Setting::Variable(name.clone()), "model"));
        let model =
            &Model { name: named.transpose()?.unwrap_or(model.name.clone()), ..model.clone() };
        let (client, target) = self.target(model)?;
        let (chat, options) = prepare(model, prompt);
        let late = |_| {
            let why = format!("it did not reply in {:?}", model.request_timeout);
            passing(Error { code: Code::Timeout, ..provider_error(model, why) }, None)
        };
        let sent = client.exec_chat(target, chat, Some(&options));
        let reply = match tokio::time::timeout(model.request_timeout, sent).await.map_err(late)? {
            Ok(response) => read(model, response),
            Err(genai::Error::ChatResponseGeneration { response_body, .. }) => {
                Turn::salvage(&response_body).ok_or_else(|| unusable(model, &response_body))
            }
            Err(genai::Error::WebModelCall { webc_error, .. }) => Err(explain(model, webc_error)),
            // The library's own messages may quote the whole request.
            Err(_) => Err(provider_error(model, "the request cannot be put in its format").into()),
        };
        reply.map_err(|failure| Failure {
            error: redacted(&self.environment, failure.error),
            ..failure
        })
    }

    fn target(&self, model: &Model) -> Result<(Client, ServiceTarget)> {
        let environment = &self.environment;
        if let Some(name) = &model.name_env {
            environment.resolve(&Setting::Variable(name.clone()), "model")?;
        }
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
        let mut clients = self.clients.lock();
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
