//! Logging in: discovery, registration, and the authorization code with PKCE.

use super::{Client, Grant, Saved, Tokens, now};
use crate::{Fault, OAuthProvider, Server, fault::root_cause, http::Credential, server::Target};
use ratchetflow_plan::{self as plan, Code, Error, Result};
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationMetadata,
    OAuthClientConfig, WWWAuthenticateParams,
};
use serde_json::json;
use std::sync::Arc;
use url::Url;

/// A login that waits for a person to visit `url`.
pub struct PendingLogin {
    pub url: String,
    server: Arc<Server>,
    manager: AuthorizationManager,
    client: Client,
    scopes: Vec<String>,
}

pub struct LoginReport {
    pub saved_in: String,
    /// False if the token will expire and cannot be renewed.
    pub lasts: bool,
}

impl Server {
    fn tokens(&self) -> Result<&Arc<Tokens>> {
        if let Target::Http(endpoint) = &self.target
            && let Credential::OAuth(tokens) = &endpoint.credential
            && tokens.for_a_person
        {
            return Ok(tokens);
        }
        Err(Error::configuration(format!(
            "{self} has no login: only `auth: {{type: oauth}}` has one"
        )))
    }

    /// The fixed port of the redirect, if the client was registered with one.
    pub fn callback_port(&self) -> Result<Option<u16>> {
        Ok(self.tokens()?.settings.callback_port)
    }

    /// When a person last logged in, in milliseconds since 1970, if that login still stands.
    pub async fn logged_in_at(&self) -> Result<Option<i64>> {
        let tokens = self.tokens()?;
        tokens.forget();
        let saved = tokens.load().await?;
        Ok(saved.grant.and(saved.logged_in_at))
    }

    /// False if there was no login to forget.
    pub async fn logout(&self) -> Result<bool> {
        let tokens = self.tokens()?;
        let logins = &tokens.logins;
        let _lock = logins.lock(&tokens.key).await?;
        // One that cannot be read is removed too.
        let had_login = tokens.load().await.map_or(true, |saved| saved.grant.is_some());
        if had_login || logins.load(&tokens.key).await?.is_some() {
            logins.save(&tokens.key, None).await?;
        }
        tokens.forget();
        Ok(had_login)
    }

    /// Whether `fault` asks for a login, and a host's operator has now made one.
    pub(crate) async fn log_in_through_operator(
        self: &Arc<Self>,
        fault: &Fault,
    ) -> Result<bool, Fault> {
        let (Ok(tokens), Code::LoginRequired) = (self.tokens(), fault.error.code) else {
            return Ok(false);
        };
        let Some((OAuthProvider { operator: Some(operator), redirect_uri, .. }, scope)) =
            &tokens.host
        else {
            return Ok(false);
        };
        let asked_at = now();
        let _alone = tokens.attendance.lock().await;
        if self.logged_in_at().await? < Some(asked_at) {
            let login = tokens.begin(self, redirect_uri).await?;
            login.exchange(&operator(scope.clone(), login.url.clone()).await?).await?;
        }
        Ok(true)
    }

    pub async fn begin_login(self: &Arc<Self>, redirect_uri: &str) -> Result<PendingLogin> {
        let tokens = self.tokens()?;
        // A refusal leaves the server's challenge in the saved login.
        self.tools().await.ok();
        let begun = tokens.begin(self, redirect_uri).await;
        begun.map_err(|fault| self.present(fault, None).error)
    }
}

impl Tokens {
    pub(super) async fn discover(
        &self,
        challenge: Option<&str>,
    ) -> Result<(AuthorizationManager, AuthorizationMetadata), Fault> {
        let mut manager = AuthorizationManager::new(self.url.clone()).await.map_err(refusal)?;
        // rmcp's own client keeps discovery away from private addresses, but knows no proxy or CA.
        if self.has_own_route {
            manager.with_client(self.http.clone()).map_err(refusal)?;
        }
        if let Some(issuer) = &self.settings.issuer {
            manager.set_expected_issuer(issuer).map_err(refusal)?;
        }
        // Many providers authorize on another origin, and neither advertise nor send `iss`.
        manager.set_allow_missing_response_issuer(true);
        let found = manager.resolve_metadata_from_challenge(challenge).await.map_err(refusal)?;
        if !found.source.is_discovered() {
            return Err(unauthenticated(
                "it names no OAuth authorization server; does it take a bearer token?",
            ));
        }
        for url in [&found.metadata.token_endpoint, &found.metadata.authorization_endpoint] {
            let insecure_too = self.url.scheme() == "http" && !plan::is_loopback(&self.url);
            plan::check_endpoint(url, insecure_too).map_err(|why| {
                unauthenticated(format!("its authorization server is unusable: {why}"))
            })?;
        }
        let endpoints = [&found.metadata.token_endpoint, &found.metadata.authorization_endpoint];
        endpoints
            .into_iter()
            .chain(&found.metadata.registration_endpoint)
            .try_for_each(|endpoint| self.check_origin(endpoint))?;
        manager.set_metadata(found.metadata.clone());
        Ok((manager, found.metadata))
    }

    async fn begin(&self, server: &Arc<Server>, redirect_uri: &str) -> Result<PendingLogin, Fault> {
        let saved = self.load().await?;
        let (mut manager, metadata) = self.discover(saved.challenge.as_deref()).await?;
        if metadata.code_challenge_methods_supported.is_none() {
            return Err(unauthenticated(
                "its authorization server does not declare PKCE, which MCP requires",
            ));
        }
        let scopes = self.scopes(&manager, &metadata, &saved).await;
        let wanted: Vec<_> = scopes.iter().map(String::as_str).collect();
        let takes_documents =
            metadata.additional_fields.get("client_id_metadata_document_supported");
        let document = self
            .settings
            .client_metadata_url
            .as_ref()
            .filter(|_| takes_documents == Some(&json!(true)));
        let (id, issued_secret) = match self.settings.client_id.as_ref().or(document) {
            Some(id) => {
                let mut config = OAuthClientConfig::new(id, redirect_uri);
                config.client_secret = self.secret.clone();
                manager.configure_client(config).map_err(refusal)?;
                (id.clone(), None)
            }
            None if metadata.registration_endpoint.is_none() => {
                return Err(unauthenticated(
                    "its authorization server has no dynamic client registration; \
                     register an application there, and set auth.client_id and, \
                     if it issues a secret, auth.client_secret_env",
                ));
            }
            None => {
                let issued = manager
                    .register_client("Ratchetflow", redirect_uri, &wanted)
                    .await
                    .map_err(refusal)?;
                (issued.client_id, issued.client_secret)
            }
        };
        let mut url = manager.get_authorization_url(&wanted).await.map_err(refusal)?;
        // OpenID Connect Core, section 11: without this, a request for offline access is ignored.
        if wanted.contains(&"offline_access") && parameter(&url, "prompt").is_none() {
            url += "&prompt=consent";
        }
        let resource = parameter(&url, "resource").unwrap_or_else(|| self.url.to_string());
        let client = Client::new(&metadata, id, issued_secret, resource);
        Ok(PendingLogin { url, server: server.clone(), manager, client, scopes })
    }

    /// Configured scopes win. Otherwise the server chooses, and a step up keeps what we had.
    async fn scopes(
        &self,
        manager: &AuthorizationManager,
        metadata: &AuthorizationMetadata,
        saved: &Saved,
    ) -> Vec<String> {
        let mut scopes = self.settings.scopes.clone();
        if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
            let same_issuer =
                saved.client.as_ref().is_some_and(|client| client.issuer == metadata.issuer);
            scopes.extend(saved.scopes.iter().filter(|_| same_issuer).cloned());
            let challenge =
                saved.challenge.as_ref().map(|text| WWWAuthenticateParams::parse(text, &self.url));
            let demanded = challenge.and_then(|challenge| challenge.scope).unwrap_or_default();
            scopes.extend(demanded.split_whitespace().map(str::to_owned));
        }
        let offline =
            metadata.scopes_supported.iter().flatten().find(|scope| *scope == "offline_access");
        scopes.extend(offline.filter(|_| !scopes.is_empty()).cloned());
        scopes.sort();
        scopes.dedup();
        scopes
    }
}

impl PendingLogin {
    /// Whether a redirect belongs to this login, and not to a stray or forged request.
    pub fn expects(&self, redirected_to: &str) -> bool {
        let state = |url: &str| parameter(url, "state");
        state(redirected_to).is_some_and(|given| Some(given) == state(&self.url))
    }

    pub async fn finish(&self, redirected_to: &str) -> Result<LoginReport> {
        self.exchange(redirected_to).await.map_err(|fault| self.server.present(fault, None).error)
    }

    async fn exchange(&self, redirected_to: &str) -> Result<LoginReport, Fault> {
        if let Some(error) = parameter(redirected_to, "error") {
            let why = parameter(redirected_to, "error_description").unwrap_or_default();
            return Err(unauthenticated(
                format!("the login was refused: {error} {why}").trim_end(),
            ));
        }
        let callback = AuthorizationCallback::from_redirect_url(redirected_to).map_err(refusal)?;
        let code = &callback.code;
        let state = &callback.csrf_token;
        let issuer = callback.issuer.as_deref();
        let response = self.manager.exchange_code_for_token_with_issuer(code, state, issuer).await;
        let grant = Grant::from_response(&json!(response.map_err(refusal)?), None);
        let grant = grant
            .ok_or_else(|| unauthenticated("its authorization server sent no access token"))?;
        let tokens = self.server.tokens()?;
        let logins = &tokens.logins;
        tokens.hide(&grant);
        let lasts = grant.refresh_token.is_some() || grant.renew_at.is_none();
        let saved = Saved {
            client: Some(self.client.clone()),
            grant: Some(grant),
            challenge: None,
            scopes: self.scopes.clone(),
            logged_in_at: Some(now()),
        };
        let _lock = logins.lock(&tokens.key).await?;
        tokens.save(&saved).await?;
        Ok(LoginReport { saved_in: logins.describe(&tokens.key), lasts })
    }
}

impl Client {
    pub(super) fn new(
        metadata: &AuthorizationMetadata,
        id: String,
        secret: Option<String>,
        resource: String,
    ) -> Self {
        let methods = metadata.additional_fields.get("token_endpoint_auth_methods_supported");
        let takes = |method: &str| {
            methods.and_then(|all| all.as_array()).is_some_and(|all| all.contains(&json!(method)))
        };
        Self {
            issuer: metadata.issuer.clone(),
            token_endpoint: metadata.token_endpoint.clone(),
            secret_in_body: takes("client_secret_post") && !takes("client_secret_basic"),
            resource,
            id,
            secret,
        }
    }
}

fn parameter(url: &str, name: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.query_pairs().find(|(key, _)| key == name)?.1.into_owned())
}

fn unauthenticated(message: impl Into<String>) -> Fault {
    Error::new(Code::Unauthenticated, message).into()
}

fn refusal(error: AuthError) -> Fault {
    match error {
        AuthError::DiscoveryRequestFailed { .. } | AuthError::HttpError(_) => {
            let message =
                format!("its authorization server cannot be reached: {}", root_cause(&error));
            Fault::broken(crate::Fate::NotSent, message)
        }
        other => unauthenticated(other.to_string()),
    }
}
