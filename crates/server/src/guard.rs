//! What a request must pass before anything reads its body: its site, and its token.

use crate::{App, refusal::Refusal, session::Session};
use axum::extract::FromRequestParts;
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::{HeaderMap, request::Parts, uri::Authority};
use ratchetflow::Code;
use std::{net::IpAddr, sync::Arc};

/// Refuses DNS rebinding, and requests that another site's page makes from a browser.
pub(crate) struct OurSite;

impl FromRequestParts<Arc<App>> for OurSite {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Refusal> {
        site_is_ours(app, &parts.headers).map(|()| Self)
    }
}

fn site_is_ours(app: &App, headers: &HeaderMap) -> Result<(), Refusal> {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = header(HOST).unwrap_or_default();
    let public = app.settings.public_url.as_ref();
    let is_ours = |authority: Authority| {
        let name = authority.host();
        // Only a name can be made to point at us by somebody else.
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || public.map_or(!app.listens_on_loopback, |url| {
                url.host_str() == Some(&name.to_lowercase())
            })
    };
    if !host.parse().is_ok_and(is_ours) {
        let message = "this server is not known by that Host; start it with `--public-url`";
        return Err(Refusal::new(Code::Forbidden, message));
    }
    let is_same_site = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, authority)| authority == host)
            || public.is_some_and(|url| url.origin().ascii_serialization() == origin)
    };
    if !header(ORIGIN).is_none_or(is_same_site) {
        return Err(Refusal::new(Code::Forbidden, "requests from that Origin are not allowed"));
    }
    Ok(())
}

impl FromRequestParts<Arc<App>> for Session {
    type Rejection = Refusal;

    /// Finds the pipeline that the request's token belongs to, and what it may do there.
    async fn from_request_parts(
        Parts { headers, .. }: &mut Parts,
        app: &Arc<App>,
    ) -> Result<Self, Refusal> {
        for (engine, secret) in
            app.engines.iter().filter_map(|engine| Some((engine, presented_token(headers)?)))
        {
            if let Some(access) = engine.authenticate(secret).await? {
                let idempotency_key = headers
                    .get("idempotency-key")
                    .map(|key| key.as_bytes().escape_ascii().to_string());
                return Ok(Self {
                    engine: engine.clone(),
                    access,
                    idempotency_key,
                    trace: crate::session::trace_context(|name| headers.get(name)?.to_str().ok()),
                    wait_limit: app.settings.sync_wait_max,
                });
            }
        }
        let message = "send a valid token as `Authorization: Bearer wft_…`; \
                       `ratchetflow token create` makes one";
        Err(Refusal::new(Code::TriggerTokenInvalid, message))
    }
}

pub(crate) fn presented_token(headers: &HeaderMap) -> Option<&str> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let bearer = text(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    // A proxy in front may use `Authorization` for itself.
    text("x-workflow-token").or(bearer.map(|(_, token)| token)).map(str::trim)
}
