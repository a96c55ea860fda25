//! An MCP server as the file declares it. Variables stand here by name only.

use crate::Schema;
use serde_json::Value;
use std::{collections::BTreeMap, fmt, num::NonZeroU32, time::Duration};
use url::{Host, Url};

#[derive(Debug)]
pub struct Server {
    pub name: String,
    /// Equal for equal declarations, so that versions of a file can share a connection.
    pub digest: String,
    /// Of its address or command alone.
    pub target_digest: String,
    pub transport: Transport,
    pub catalog: Option<Catalog>,
    pub concurrency: usize,
    pub queue_limit: usize,
    /// Calls a minute.
    pub rate_limit: Option<NonZeroU32>,
    pub request_timeout: Duration,
    pub output_limit_bytes: usize,
    pub retry: Retry,
    pub session: Session,
    /// A pinned protocol revision.
    pub protocol: Option<String>,
    pub identity_meta_key: Option<String>,
    /// Plain HTTP needs its flag on loopback too, and `cwd` must be absolute.
    pub is_strict: bool,
}

impl Server {
    /// Its `cwd`, if that is relative: it then runs in an agent's workspace, for that step alone.
    pub fn workspace_folder(&self) -> Option<&str> {
        match &self.transport {
            Transport::Stdio(Stdio { cwd: Some(Setting::Text(cwd)), .. })
                if !cwd.starts_with('/') =>
            {
                Some(cwd)
            }
            _ => None,
        }
    }

    /// What a strict server refuses in an `endpoint` or a `cwd`, wherever its text came from.
    pub fn check_strictly(&self, text: &str) -> Result<(), &'static str> {
        match &self.transport {
            _ if !self.is_strict => Ok(()),
            Transport::Http(http)
                if !http.allow_insecure_http
                    && Url::parse(text).is_ok_and(|url| url.scheme() == "http") =>
            {
                Err("plain HTTP needs `allow_insecure_http: true`")
            }
            Transport::Stdio(_) if !text.starts_with('/') => Err("`cwd` must be an absolute path"),
            _ => Ok(()),
        }
    }

    pub fn provider(&self) -> Option<&str> {
        if let Transport::Http(Http { auth: Auth::Provider(name), .. }) = &self.transport {
            Some(name)
        } else {
            None
        }
    }

    pub fn declared_tool(&self, tool: &str) -> Option<&CatalogTool> {
        self.catalog.as_ref()?.tools.get(tool)
    }

    pub fn declared_effect(&self, tool: &str) -> Option<Effect> {
        self.declared_tool(tool).map(|tool| tool.effect)
    }
}

#[derive(Debug, PartialEq)]
pub enum Transport {
    Http(Http),
    Stdio(Stdio),
}

#[derive(Debug, PartialEq)]
pub struct Http {
    pub endpoint: Setting,
    pub allow_insecure_http: bool,
    pub headers: Vec<(String, Setting)>,
    pub auth: Auth,
    pub proxy: Option<Setting>,
    /// A PEM file of further certificate authorities.
    pub ca_file: Option<Setting>,
}

#[derive(Debug, PartialEq)]
pub struct Stdio {
    pub command: Setting,
    pub args: Vec<Setting>,
    pub cwd: Option<Setting>,
    pub env: Vec<(String, Setting)>,
}

#[derive(Debug, PartialEq)]
pub enum Auth {
    None,
    Bearer {
        api_key_env: String,
    },
    OAuth(OAuth),
    ClientCredentials(OAuth),
    /// Registered under this name by a host program.
    Provider(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OAuth {
    pub scopes: Vec<String>,
    pub client_id: Option<String>,
    pub client_secret_env: Option<String>,
    pub client_metadata_url: Option<String>,
    pub callback_port: Option<u16>,
    /// The only authorization server that may be sent the client's credentials.
    pub issuer: Option<String>,
}

/// Text from the file, or `$NAME`.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub enum Setting {
    Text(String),
    Variable(String),
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Variable(name) => write!(f, "${name}"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Retry {
    pub max_attempts: u32,
    pub initial_delay: Duration,
    pub max_delay: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Session {
    Shared,
    PerRun,
}

/// The tools that people have reviewed. With one, no other tool exists.
#[derive(Debug, Default)]
pub struct Catalog {
    /// Its file, relative to the pipeline's folder; none if it is inline.
    pub path: Option<String>,
    pub tools: BTreeMap<String, CatalogTool>,
}

#[derive(Debug)]
pub struct CatalogTool {
    pub effect: Effect,
    pub idempotent: bool,
    pub description: Option<String>,
    /// The server's hints as they stood at the review.
    pub annotations: Option<Value>,
    pub input_schema: Schema,
    pub output_schema: Option<Schema>,
}

impl CatalogTool {
    pub fn is_repeatable(&self) -> bool {
        self.effect == Effect::Read || self.idempotent
    }
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    Read,
    Write,
}

/// The rules for an endpoint, wherever its text came from. No message quotes the URL, which
/// may hold a key.
pub fn check_endpoint(text: &str, allow_insecure_http: bool) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("the endpoint is not a URL: {error}"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("the endpoint holds a user name or password; use `auth` or `headers`".into());
    }
    match url.scheme() {
        "https" => Ok(url),
        "http" if allow_insecure_http || is_loopback(&url) => Ok(url),
        "http" => Err("plain HTTP to another machine can be read on the way; \
                       use https, or set `allow_insecure_http: true`"
            .into()),
        _ => Err("the endpoint must start with https:// or http://".into()),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
