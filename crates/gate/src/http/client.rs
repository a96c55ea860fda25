//! The settings of our outgoing HTTP connections.

use crate::{Environment, fault::root_cause};
use http::StatusCode;
use ratchetflow_plan::{self as plan, Error, Result, is_loopback};
use reqwest::{Certificate, Client, ClientBuilder, Proxy, redirect};
use std::time::Duration;
use url::Url;

/// Node and uvicorn close a connection that idles for 5 s. A write that crossed such a close
/// would be uncertain, so we let go first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A client for requests to `url` that never repeats one by itself.
pub fn http_client(url: &Url) -> ClientBuilder {
    let builder = Client::builder()
        .user_agent(concat!("ratchetflow/", env!("CARGO_PKG_VERSION")))
        .pool_idle_timeout(IDLE_TIMEOUT)
        .connect_timeout(CONNECT_TIMEOUT)
        .retry(reqwest::retry::never())
        .redirect(redirect::Policy::custom(follow));
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// Other redirects would turn a POST into a GET, or hand our headers to another site.
fn follow(attempt: redirect::Attempt) -> redirect::Action {
    let keeps_body = [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT];
    let same_origin = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    if keeps_body.contains(&attempt.status()) && same_origin && attempt.previous().len() <= 5 {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

pub(super) fn for_endpoint(
    url: &Url,
    http: &plan::Http,
    environment: &Environment,
) -> Result<Client> {
    let invalid = |key: &str, error: &(dyn std::error::Error + 'static)| {
        Error::configuration(format!("its {key} is unusable: {}", root_cause(error)))
    };
    let mut builder = http_client(url);
    if let Some(proxy) = &http.proxy {
        let proxy = environment.resolve(proxy, "proxy")?;
        let proxy = Url::parse(&proxy).map_err(|error| invalid("proxy", &error))?;
        environment.secrets.add(proxy.password().unwrap_or_default());
        builder = builder.proxy(Proxy::all(proxy).map_err(|error| invalid("proxy", &error))?);
    }
    let may_use_tls = url.scheme() == "https" || http.proxy.is_some() || !is_loopback(url);
    if let Some(file) = &http.ca_file {
        let path = environment.directory.join(environment.resolve(file, "ca_file")?);
        let pem = std::fs::read(path).map_err(|error| invalid("ca_file", &error))?;
        let certificates =
            Certificate::from_pem_bundle(&pem).map_err(|e| invalid("ca_file", &e))?;
        if certificates.is_empty() {
            return Err(Error::configuration("its ca_file holds no PEM certificate"));
        }
        builder = builder.tls_certs_merge(certificates);
    } else if !may_use_tls && matches!(http.auth, plan::Auth::None | plan::Auth::Bearer { .. }) {
        // Loading the system's authorities would be most of the start-up time.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| invalid("TLS set-up", &error))
}
