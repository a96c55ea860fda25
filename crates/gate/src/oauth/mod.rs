//! OAuth 2.1: a login made once by a person, or a client's own credentials, kept alive silently.

mod login;
mod storage;
mod tokens;

pub use login::{LoginReport, PendingLogin};
pub use storage::{LoginFiles, LoginLock, LoginStore};
pub(crate) use tokens::Tokens;

use serde::{Deserialize, Serialize};
use std::time::SystemTime;

/// All that is kept for one endpoint and client.
#[derive(Default, Serialize, Deserialize)]
struct Saved {
    client: Option<Client>,
    grant: Option<Grant>,
    /// The server's last refusal, which tells the next login what to ask for.
    challenge: Option<String>,
    /// Those of the last login, so that a later one never narrows them.
    scopes: Vec<String>,
    /// Milliseconds since 1970.
    logged_in_at: Option<i64>,
}

/// Who we are to one issuer. Tokens go to its endpoint alone, whatever the server says later.
#[derive(Clone, Serialize, Deserialize)]
struct Client {
    issuer: Option<String>,
    token_endpoint: String,
    /// The audience, exactly as it was first asked for.
    resource: String,
    id: String,
    /// Only one that dynamic registration issued; a configured one stays in the environment.
    secret: Option<String>,
    secret_in_body: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Grant {
    access_token: String,
    refresh_token: Option<String>,
    /// A little before it expires, in milliseconds since 1970.
    renew_at: Option<i64>,
}

impl Grant {
    /// Reads a token response. A refresh may leave the refresh token as it was.
    fn from_response(response: &serde_json::Value, refresh_token: Option<String>) -> Option<Self> {
        let text = |key| response[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let seconds = response["expires_in"].as_f64().or_else(|| text("expires_in")?.parse().ok());
        let early = |seconds: f64| seconds - (seconds / 10.0).min(60.0);
        Some(Self {
            access_token: text("access_token")?,
            refresh_token: text("refresh_token").or(refresh_token),
            renew_at: seconds.map(|seconds| now().saturating_add((early(seconds) * 1000.0) as i64)),
        })
    }

    fn is_fresh(&self) -> bool {
        self.renew_at.is_none_or(|renew_at| now() < renew_at)
    }
}

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or_default(|since| since.as_millis() as i64)
}
