//! The person's half of an OAuth login: the browser, or a pasted address.

use super::OneServer;
use crate::output::{self, Exit, plain};
use axum::extract::RawQuery;
use axum::http::StatusCode;
use ratchetflow::{Code, Error, McpServer, Result};
use ratchetflow_gate::oauth::PendingLogin;
use std::process::{Command, Stdio};
use std::{sync::Arc, time::Duration};
use tokio::{net::TcpListener, sync::mpsc};

const PATIENCE: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    server: OneServer,
    /// Only print the address to visit
    #[arg(long)]
    no_browser: bool,
}

pub async fn login(args: Args) -> Result<Exit> {
    args.server.with(async |server| log_in(server, !args.no_browser).await).await
}

async fn log_in(server: &McpServer, opens_browser: bool) -> Result<Exit> {
    let port = server.callback_port()?.unwrap_or(0);
    let busy = |error| {
        Error::configuration(format!("cannot listen on 127.0.0.1:{port} for the redirect: {error}"))
    };
    let listener = TcpListener::bind(("127.0.0.1", port)).await.map_err(busy)?;
    let callback = format!("http://{}/callback", listener.local_addr().map_err(busy)?);
    let pending = Arc::new(server.begin_login(&callback).await?);
    output::note(plain(&format!(
        "Open this address to log in:\n\n  {}\n\n\
         If the browser is on another machine, paste the address that it ends on here.",
        pending.url
    )));
    if opens_browser {
        open_browser(&pending.url);
    }
    let late = |_| Error::new(Code::Timeout, "nobody logged in within 10 minutes");
    let redirect = tokio::time::timeout(PATIENCE, redirect(listener, callback, pending.clone()));
    let report = pending.finish(&redirect.await.map_err(late)?.unwrap_or_default()).await?;
    output::data(format!(
        "logged in to {}; the login is saved in {}",
        server.declared().name,
        report.saved_in
    ));
    if report.lasts {
        return Ok(Exit::Succeeded);
    }
    output::warning(
        "no refresh token came, so this login will expire; \
         does the client need the `offline_access` scope?",
    );
    Ok(Exit::Failed)
}

/// The address that the browser was sent back to, from whichever source has it first.
async fn redirect(
    listener: TcpListener,
    callback: String,
    pending: Arc<PendingLogin>,
) -> Option<String> {
    let (found, mut redirects) = mpsc::channel(1);
    let pasted = found.clone();
    let expected = pending.clone();
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(std::io::Result::ok) {
            if expected.expects(line.trim()) {
                pasted.try_send(line.trim().to_owned()).ok();
            } else if !line.trim().is_empty() {
                output::warning(
                    "that is not this login's address; paste all of it, with its `state`",
                );
            }
        }
    });
    let receive = move |RawQuery(query): RawQuery| async move {
        let address = format!("{callback}?{}", query.unwrap_or_default());
        match pending.expects(&address) && found.try_send(address).is_ok() {
            true => (StatusCode::OK, "You can close this page and return to the terminal."),
            false => {
                (StatusCode::BAD_REQUEST, "This is not the login that Ratchetflow is waiting for.")
            }
        }
    };
    let routes = axum::Router::new().route("/callback", axum::routing::get(receive));
    tokio::spawn(axum::serve(listener, routes).into_future());
    redirects.recv().await
}

/// The address is printed anyway, so a machine with no browser is no error.
fn open_browser(url: &str) {
    let standard = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut browser = Command::new(std::env::var_os("BROWSER").unwrap_or(standard.into()));
    browser.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
}

pub async fn logout(server: &McpServer) -> Result<Exit> {
    let outcome = if server.logout().await? { "logged out of" } else { "there was no login to" };
    output::note(plain(&format!("{outcome} {}", server.declared().name)));
    Ok(Exit::Succeeded)
}
