//! Where an endpoint's bearer token comes from.

use crate::{Fault, Shared, oauth::Tokens};
use http::{HeaderMap, StatusCode, header::WWW_AUTHENTICATE};
use ratchetflow_plan::{Auth, Http, Result};
use std::sync::Arc;
use url::Url;

pub(crate) enum Credential {
    None,
    Fixed(String),
    OAuth(Arc<Tokens>),
}

impl Credential {
    pub(super) fn resolve(
        server: &str,
        declared: &Http,
        url: &Url,
        client: &reqwest::Client,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        Ok(match &declared.auth {
            Auth::None => Self::None,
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
        tokens.refused(status, challenges.collect::<Vec<_>>().join(", ")).await
    }
}
