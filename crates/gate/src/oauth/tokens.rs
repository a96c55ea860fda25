//! The access token for each request, renewed once however many calls and processes need it.

use super::{Client, Grant, LoginStore, Saved};
use crate::{CredentialScope, Fate, Fault, OAuthProvider, Shared, http::network_fault};
use http::StatusCode;
use parking_lot::Mutex;
use ratchetflow_plan::{Auth, Code, Error, Http, OAuth, Result, digest};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::{Duration, Instant};
use url::{Url, form_urlencoded::byte_serialize};

/// How long another process's login or logout may go unnoticed.
const MEMORY: Duration = Duration::from_secs(1);
const TOKEN_REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Tokens {
    pub(super) server: String,
    pub(super) settings: OAuth,
    pub(super) secret: Option<String>,
    /// A person's login, which is stored; else the client's own grant, which is not.
    pub(super) for_a_person: bool,
    pub(super) has_own_route: bool,
    pub(super) url: Url,
    pub(super) http: reqwest::Client,
    pub(super) shared: Arc<Shared>,
    pub(super) key: String,
    pub(super) logins: Arc<dyn LoginStore>,
    /// Set if a host program stands behind it.
    pub(super) host: Option<(OAuthProvider, CredentialScope)>,
    /// Held while the host's operator logs in.
    pub(super) attendance: tokio::sync::Mutex<()>,
    remembered: Mutex<Option<(Grant, Instant)>>,
    renewal: tokio::sync::Mutex<()>,
}

impl Tokens {
    pub(crate) fn new(
        server: &str,
        declared: &Http,
        settings: &OAuth,
        url: &Url,
        http: &reqwest::Client,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        let secret = settings.client_secret_env.as_ref();
        Ok(Self {
            server: server.to_owned(),
            settings: settings.clone(),
            secret: secret
                .map(|name| shared.environment.credential(name, "client_secret_env"))
                .transpose()?,
            for_a_person: matches!(declared.auth, Auth::OAuth(_)),
            has_own_route: declared.proxy.is_some() || declared.ca_file.is_some(),
            url: url.clone(),
            http: http.clone(),
            shared: shared.clone(),
            key: digest(&json!([url.as_str(), settings.client_id, settings.issuer])),
            remembered: Mutex::default(),
            logins: shared.logins.clone(),
            host: None,
            attendance: tokio::sync::Mutex::default(),
            renewal: tokio::sync::Mutex::default(),
        })
    }

    pub(crate) fn hosted(self, provider: &OAuthProvider, scope: CredentialScope) -> Self {
        Self {
            for_a_person: true,
            key: digest(&json!([self.key, scope])),
            logins: (provider.storage)(&scope),
            host: Some((provider.clone(), scope)),
            ..self
        }
    }

    pub(super) fn check_origin(&self, endpoint: &str) -> Result<()> {
        let origin_of = |url: &str| {
            Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
        };
        let origin = origin_of(endpoint);
        match &self.host {
            Some((provider, _))
                if provider.allowed_origins.iter().all(|allowed| origin_of(allowed) != origin) =>
            {
                Err(Error::new(
                    Code::Unauthenticated,
                    format!("its authorization server {origin} is not among the allowed origins"),
                ))
            }
            _ => Ok(()),
        }
    }

    /// None without a login: the server's refusal then says what to log in to.
    pub(crate) async fn access_token(
        self: &Arc<Self>,
        refused: Option<&str>,
    ) -> Result<Option<String>, Fault> {
        if let Some(token) = self.recall(refused) {
            return Ok(Some(token));
        }
        // A task of its own, so that a call that gives up cannot lose a rotated token unsaved.
        let tokens = self.clone();
        let refused = refused.map(str::to_owned);
        let renewed =
            self.shared.tasks.spawn(async move { tokens.renew(refused.as_deref()).await });
        renewed
            .await
            .map_err(|panic| Fault::new(Fate::NotSent, Code::Internal, panic.to_string()))?
    }

    fn recall(&self, refused: Option<&str>) -> Option<String> {
        let (grant, read_at) = self.remembered.lock().clone()?;
        let current = !self.for_a_person || read_at.elapsed() < MEMORY;
        (current && is_good(&grant, refused)).then_some(grant.access_token)
    }

    async fn renew(&self, refused: Option<&str>) -> Result<Option<String>, Fault> {
        let _one_at_a_time = self.renewal.lock().await;
        if let Some(token) = self.recall(refused) {
            return Ok(Some(token));
        }
        let grant = match self.for_a_person {
            true => self.stored_grant(refused).await?,
            false => Some(self.own_grant().await?),
        };
        *self.remembered.lock() = grant.clone().map(|grant| (grant, Instant::now()));
        Ok(grant.map(|grant| grant.access_token))
    }

    async fn stored_grant(&self, refused: Option<&str>) -> Result<Option<Grant>, Fault> {
        let settled =
            |saved: &Saved| saved.grant.as_ref().is_none_or(|grant| is_good(grant, refused));
        let saved = self.load().await?;
        if settled(&saved) {
            return Ok(saved.grant);
        }
        let _lock = self.logins.lock(&self.key).await?;
        // Another process may have refreshed while we waited for the lock.
        let mut saved = self.load().await?;
        if settled(&saved) {
            return Ok(saved.grant);
        }
        let refresh_token = saved.grant.as_ref().and_then(|grant| grant.refresh_token.clone());
        let (Some(client), Some(token)) = (&saved.client, &refresh_token) else {
            return Err(self.needs_login("its login has expired"));
        };
        let form = [("grant_type", "refresh_token"), ("refresh_token", token)];
        let refreshed = self.request_grant(client, &form, refresh_token.clone()).await;
        match &refreshed {
            Ok(grant) => saved.grant = Some(grant.clone()),
            Err(fault)
                if fault
                    .error
                    .detail("oauth_error")
                    .is_some_and(|code| code == "invalid_grant") =>
            {
                saved.grant = None;
            }
            // Whatever else went wrong, the refresh token may still be good.
            Err(_) => return refreshed.map(Some),
        }
        self.save(&saved).await?;
        saved
            .grant
            .map(Some)
            .ok_or_else(|| self.needs_login("its login has expired or was revoked"))
    }

    async fn own_grant(&self) -> Result<Grant, Fault> {
        let (manager, metadata) = self.discover(None).await?;
        let id = self.settings.client_id.clone().unwrap_or_default();
        let client = Client::new(&metadata, id, None, self.url.to_string());
        let mut scopes = self.settings.scopes.clone();
        if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
            scopes.retain(|scope| scope != "offline_access");
        }
        let scopes = scopes.join(" ");
        let form = [("grant_type", "client_credentials"), ("scope", &scopes)];
        self.request_grant(&client, &form, None).await
    }

    /// rmcp's own refresh would discover the issuer anew each time, and forget the audience.
    async fn request_grant(
        &self,
        client: &Client,
        form: &[(&str, &str)],
        refresh_token: Option<String>,
    ) -> Result<Grant, Fault> {
        self.check_origin(&client.token_endpoint)?;
        let mut form: Vec<_> =
            form.iter().copied().filter(|(_, value)| !value.is_empty()).collect();
        form.push(("resource", &client.resource));
        let mut request = self.http.post(&client.token_endpoint).timeout(TOKEN_REQUEST_TIMEOUT);
        match self.secret.as_ref().or(client.secret.as_ref()) {
            Some(secret) if client.secret_in_body => {
                form.extend([("client_id", client.id.as_str()), ("client_secret", secret)]);
            }
            Some(secret) => {
                let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encode(&client.id), Some(encode(secret)));
            }
            None => form.push(("client_id", &client.id)),
        }
        let failed = |error| {
            let fault = network_fault(error).unsent();
            Fault { error: fault.error.clone().within("its authorization server"), ..fault }
        };
        let sent = request.header("accept", "application/json").form(&form).send().await;
        let response = sent.map_err(failed)?;
        let status = response.status();
        let body = crate::http::read_body(response, 1 << 20).await.map_err(Fault::unsent)?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        if let Some(grant) = Grant::from_response(&body, refresh_token) {
            self.hide(&grant);
            return Ok(grant);
        }
        let code = body["error"].as_str().unwrap_or("no token");
        let why = body["error_description"].as_str().unwrap_or_default();
        let message = format!("its authorization server answered HTTP {status}: {code} {why}");
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(Fault::broken(Fate::NotSent, message.trim_end()));
        }
        let refusal = Error::new(Code::Unauthenticated, message.trim_end());
        Err(refusal.with_detail("oauth_error", code).into())
    }

    /// Notes a 401, or a 403 that asks for more scope, for the next login.
    pub(crate) async fn refused(&self, status: StatusCode, challenge: String) -> Result<(), Fault> {
        let wants_scope = challenge.contains("insufficient_scope");
        if !self.for_a_person || status == StatusCode::FORBIDDEN && !wants_scope {
            return Ok(());
        }
        let _lock = self.logins.lock(&self.key).await?;
        let mut saved = self.load().await?;
        if saved.challenge.as_ref() != Some(&challenge) {
            saved.challenge = Some(challenge);
            self.save(&saved).await?;
        }
        Err(self.needs_login(match (wants_scope, saved.grant) {
            (true, _) => "it asks for more permissions",
            (_, Some(_)) => "it no longer accepts the login",
            (_, None) => "it needs a login",
        }))
    }

    fn needs_login(&self, why: &str) -> Fault {
        let message = if self.host.is_some() {
            why.to_owned()
        } else {
            format!("{why}; run `ratchetflow mcp login FILE {}`", self.server)
        };
        Fault::new(Fate::NotSent, Code::LoginRequired, message)
    }

    /// A login that cannot be read is as good as none: logging in again replaces it.
    pub(super) async fn load(&self) -> Result<Saved> {
        let text = self.logins.load(&self.key).await?;
        let saved: Saved =
            text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        if let Some(grant) = &saved.grant {
            self.hide(grant);
        }
        let secret = saved.client.as_ref().and_then(|client| client.secret.as_deref());
        self.shared.environment.secrets.add_passing(secret.unwrap_or_default());
        Ok(saved)
    }

    pub(super) async fn save(&self, saved: &Saved) -> Result<()> {
        self.forget();
        self.logins.save(&self.key, Some(json!(saved).to_string())).await
    }

    pub(super) fn forget(&self) {
        self.remembered.lock().take();
    }

    pub(super) fn hide(&self, grant: &Grant) {
        let tokens = grant.refresh_token.iter().chain([&grant.access_token]);
        tokens.for_each(|token| self.shared.environment.secrets.add_passing(token));
    }
}

fn is_good(grant: &Grant, refused: Option<&str>) -> bool {
    grant.is_fresh() && refused != Some(&grant.access_token)
}
