//! Where an endpoint's bearer token comes from.

use crate::{
    CredentialProvider, CredentialScope, Fault, Identity, Provider, Shared, oauth::Tokens,
};
use http::{HeaderMap, StatusCode, header::WWW_AUTHENTICATE};
use ratchetflow_plan::{Auth, Error, Http, Result};
use std::sync::Arc;
use url::Url;

pub(crate) enum Credential {
    None,
    Fixed(String),
    OAuth(Arc<Tokens>),
    /// None if the host has registered no such provider.
    Provided(Option<Arc<dyn CredentialProvider>>, CredentialScope, Arc<Shared>),
}

impl Credential {
    pub(super) fn resolve(
        server: &str,
        declared: &Http,
        url: &Url,
        client: &reqwest::Client,
        shared: &Arc<Shared>,
        identity: &Identity,
    ) -> Result<Self> {
        Ok(match &declared.auth {
            Auth::None => Self::None,
            Auth::Provider(name) => {
                let scope = CredentialScope {
                    server: server.to_owned(),
                    endpoint: url.to_string(),
                    auth: name.clone(),
                    identity: identity.clone(),
                };
                match shared.providers.get(name) {
                    Some(Provider::OAuth(provider)) => Self::OAuth(
                        Tokens::new(server, declared, &provider.client, url, client, shared)?
                            .hosted(provider, scope)
                            .into(),
                    ),
                    Some(Provider::Custom(provider)) => {
                        Self::Provided(Some(provider.clone()), scope, shared.clone())
                    }
                    None => Self::Provided(None, scope, shared.clone()),
                }
            }
            Auth::Bearer { api_key_env } => {
                Self::Fixed(shared.environment.credential(api_key_env, "api_key_env")?)
            }
            Auth::OAuth(settings) | Auth::ClientCredentials(settings) => {
                Self::OAuth(Tokens::new(server, declared, settings, url, client, shared)?.into())
            }
        })
    }

    /// The token to send. Naming the one just `refused` asks for another, if there can be one.
    pub(super) async fn bearer(&self, refused: Option<&str>) -> Result<Option<String>, Fault> {
        match self {
            Self::None => Ok(None),
            Self::Provided(None, scope, _) => Err(Error::configuration(format!(
                "no credential provider `{}` is registered; only a host program can",
                scope.auth
            ))
            .into()),
            Self::Provided(Some(provider), scope, shared) => {
                let token = provider.token(scope, refused).await?;
                shared.environment.secrets.add_passing(&token);
                Ok(Some(token))
            }
            Self::Fixed(token) => Ok(Some(token.clone())),
            Self::OAuth(tokens) => tokens.access_token(refused).await,
        }
    }

    /// Turns a refusal that a new login could mend into a call for one.
    pub(super) async fn check_accepted(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Result<(), Fault> {
        let (Self::OAuth(tokens), 401 | 403) = (self, status.as_u16()) else { return Ok(()) };
        let challenges = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|c| c.to_str().ok());
        Box::pin(tokens.refused(status, challenges.collect::<Vec<_>>().join(", "))).await
    }
}
