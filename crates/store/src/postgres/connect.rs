//! From a `postgres://` URL to connections. No message quotes the URL, which may hold a password.

use deadpool_postgres::{Manager, Pool, Runtime};
use futures::{StreamExt, stream};
use ratchetflow_plan::{Error, Result, is_loopback};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};
use rustls_platform_verifier::BuilderVerifierExt;
use std::{sync::Arc, time::Duration};
use tokio::sync::Notify;
use tokio_postgres::AsyncMessage;
use tokio_postgres::config::{Config, Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

const CONNECTIONS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(5);
/// A paused node must not keep its locks. Every query has an index, which a young table's
/// statistics would talk the planner out of.
const SESSION: &str = "-c idle_in_transaction_session_timeout=5s -c lock_timeout=10s \
                       -c enable_seqscan=off -c jit=off";

#[derive(Clone)]
pub(super) struct Connector {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Connector {
    pub(super) fn new(url: &str) -> Result<Self> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        // The client library knows neither `sslrootcert` nor the modes that verify. We always verify.
        let (tls_keys, others): (Vec<_>, Vec<_>) = query
            .split('&')
            .partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
        let tls_key = |name| {
            tls_keys
                .iter()
                .flat_map(|pair| url::form_urlencoded::parse(pair.as_bytes()))
                .find(|(key, _)| key == name)
                .map(|(_, value)| value)
        };
        let mut config: Config =
            format!("{base}?{}", others.join("&")).parse().map_err(|error| invalid(&error))?;
        let mode = match tls_key("sslmode").as_deref() {
            None if config.get_hosts().iter().all(is_local) => SslMode::Disable,
            Some("disable") => SslMode::Disable,
            Some("prefer") => SslMode::Prefer,
            None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => {
                return Err(Error::configuration(
                    "`sslmode` is disable, prefer, require or verify-full",
                ));
            }
        };
        let options = format!("{SESSION} {}", config.get_options().unwrap_or_default());
        config
            .ssl_mode(mode)
            .options(options)
            .application_name("ratchetflow")
            .connect_timeout(PATIENCE)
            .keepalives_idle(PATIENCE * 6);

        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| invalid(&error))?;
        let mut roots = RootCertStore::empty();
        let builder = match tls_key("sslrootcert").filter(|path| path != "system") {
            Some(path) => {
                roots.add_parsable_certificates(
                    CertificateDer::pem_file_iter(&*path)
                        .map_err(|error| invalid(&error).within("sslrootcert"))?
                        .flatten(),
                );
                builder.with_root_certificates(roots)
            }
            None if mode == SslMode::Disable => builder.with_root_certificates(roots),
            None => builder.with_platform_verifier().map_err(|error| invalid(&error))?,
        };
        Ok(Self { config, tls: MakeRustlsConnect::new(builder.with_no_client_auth()) })
    }

    pub(super) fn pool(&self) -> Result<Pool> {
        let builder = Pool::builder(Manager::new(self.config.clone(), self.tls.clone()))
            .max_size(CONNECTIONS)
            .runtime(Runtime::Tokio1);
        builder
            .wait_timeout(Some(PATIENCE * 2))
            .create_timeout(Some(PATIENCE))
            .build()
            .map_err(|error| invalid(&error))
    }

    /// Passes on the signals for `pipeline`, until the connection ends.
    pub(super) async fn listen(
        &self,
        pipeline: &str,
        signals: &Arc<Notify>,
    ) -> Result<(), tokio_postgres::Error> {
        let (client, mut connection) = self.config.connect(self.tls.clone()).await?;
        let hear = async {
            let mut messages = stream::poll_fn(|context| connection.poll_message(context));
            while let Some(message) = messages.next().await.transpose()? {
                if let AsyncMessage::Notification(signal) = message
                    && signal.payload() == pipeline
                {
                    signals.notify_one();
                }
            }
            Ok(())
        };
        futures::try_join!(client.batch_execute("LISTEN ratchetflow"), hear).map(drop)
    }
}

fn is_local(host: &Host) -> bool {
    let Host::Tcp(name) = host else { return true };
    name == "::1" || Url::parse(&format!("http://{name}")).is_ok_and(|url| is_loopback(&url))
}

fn invalid(error: &dyn std::error::Error) -> Error {
    Error::configuration(format!(
        "the state's URL is unusable: {}",
        error.source().unwrap_or(error)
    ))
}
