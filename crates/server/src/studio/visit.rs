//! One request to the studio: who makes it, what they sent, and the frame around the reply.

use super::{Page, no_such_page};
use crate::{App, body, refusal::Refusal};
use askama::Template;
use axum::RequestPartsExt;
use axum::extract::Path;
use axum::response::{Html, IntoResponse, Redirect, Response};
use http::header::{COOKIE, SET_COOKIE};
use http::{Method, StatusCode, request::Parts};
use ratchetflow::{Accounts, Caller, Code, Engine, Error, Role, SESSION_LIFE, Version};
use ratchetflow_plan::{digest_bytes, same_secret};
use std::{collections::HashMap, net::IpAddr, sync::Arc};
use url::form_urlencoded;

const COOKIE_NAME: &str = "ratchetflow_session";
/// The editor sends a file of up to 4 MiB, percent-encoded.
const FORM_LIMIT_MIB: usize = 16;

#[derive(Clone)]
pub(super) struct Visit {
    pub(super) app: Arc<App>,

    pub(super) caller: Caller,
    pub(super) is_signed_in: bool,
    /// The cookie's value. Before signing in it is random, and serves only to protect the form.
    pub(super) secret: String,
    pub(super) address: String,
    /// Under the prefix, with the query.
    pub(super) path: String,
    is_post: bool,
    segments: HashMap<String, String>,
    /// Of the query and the form.
    fields: Arc<Vec<(String, String)>>,
}

/// A job, and the caller as its pipeline knows them.
pub(super) struct Subject {
    pub(super) engine: Engine,
    pub(super) caller: Caller,
    pub(super) version: Arc<Version>,
    pub(super) name: String,
    /// Of its page, with the prefix.
    pub(super) url: String,
}

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame<'f> {
    visit: &'f Visit,
    title: &'f str,
    content: String,
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem<'p> {
    visit: &'p Visit,
    heading: &'p str,
    error: &'p Error,
}

impl Visit {
    pub(super) async fn begin(app: Arc<App>, mut parts: Parts) -> Self {
        let cookies = parts
            .headers
            .get_all(COOKIE)
            .iter()
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| line.split(';'));
        let mut ours =
            cookies.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='));
        Self {
            secret: ours.find(|secret| secret.len() >= 32).map_or_else(random_text, str::to_owned),
            caller: Caller::nobody(),
            is_signed_in: false,
            address: parts.extensions.get::<IpAddr>().map(IpAddr::to_string).unwrap_or_default(),
            path: parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            is_post: parts.method == Method::POST,
            fields: Arc::new(
                form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes())
                    .into_owned()
                    .collect(),
            ),
            segments: parts.extract().await.map(|Path(segments)| segments).unwrap_or_default(),
            app,
        }
    }

    pub(super) async fn recognize(&mut self) -> Result<(), Refusal> {
        let caller = self.accounts().signed_in(&self.secret).await?;
        if let Some(caller) = caller.filter(|caller| self.app.settings.demo || !caller.is_guest()) {
            (self.caller, self.is_signed_in) = (caller, true);
        }
        Ok(())
    }

    pub(super) async fn read_form(&mut self, body: axum::body::Body) -> Result<(), Refusal> {
        if !self.is_post {
            return Ok(());
        }
        let body =
            body::read(body, if self.caller.is(Role::Operator) { FORM_LIMIT_MIB } else { 1 })
                .await?;
        // Browsers send each line break of a form as CRLF.
        let fields = form_urlencoded::parse(&body)
            .map(|(name, text)| (name.into_owned(), text.replace("\r\n", "\n")));
        self.fields = Arc::new(fields.collect());
        if !same_secret(self.field("csrf"), &self.csrf()) {
            return Err(Refusal::new(
                Code::Forbidden,
                "this form is out of date, or came from another site; \
                 reload the page and try again",
            ));
        }
        Ok(())
    }

    pub(super) fn accounts(&self) -> &Accounts {
        &self.app.accounts
    }

    pub(super) fn csrf(&self) -> String {
        digest_bytes(format!("form {}", self.secret).as_bytes())
    }

    pub(super) fn prefix(&self) -> &str {
        &self.app.prefix
    }

    pub(super) fn field(&self, name: &str) -> &str {
        self.values(name).next_back().unwrap_or_default()
    }

    /// Of a field that may be sent several times.
    pub(super) fn values(&self, name: &str) -> impl DoubleEndedIterator<Item = &str> {
        self.fields.iter().filter(move |(given, _)| given == name).map(|(_, text)| text.as_str())
    }

    /// None if it is blank.
    pub(super) fn given(&self, name: &str) -> Option<String> {
        Some(self.field(name).trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub(super) fn segment(&self, name: &str) -> &str {
        self.segments.get(name).map_or_default(String::as_str)
    }

    pub(super) fn job_url(&self, engine: &Engine, job: &str) -> String {
        format!("{}/jobs/{}/{}", self.prefix(), encoded(&engine.file().name), encoded(job))
    }

    /// The job that the path names.
    pub(super) async fn subject(&self) -> Result<Subject, Refusal> {
        let engine = self
            .app
            .engines
            .iter()
            .find(|engine| engine.file().name == self.segment("pipeline"))
            .ok_or_else(no_such_page)?;
        let caller = engine.as_seen_by(&self.caller).await?;
        let version = engine.current().await?;
        let name = self.segment("job");
        if version.plan.job(name).is_err() || !caller.may_see_job(name) {
            return Err(no_such_page());
        }
        Ok(Subject {
            url: self.job_url(engine, name),
            engine: engine.clone(),
            name: name.to_owned(),
            caller,
            version,
        })
    }

    /// The pipeline of the run that the path names.
    pub(super) async fn home_of_run(&self) -> Result<(&Engine, Caller), Refusal> {
        for engine in &self.app.engines {
            let caller = engine.as_seen_by(&self.caller).await?;
            match engine.run(self.segment("run"), &caller).await {
                Err(error) if error.code == Code::RunNotFound => {}
                found => return Ok(found.map(|_| (engine, caller))?),
            }
        }
        Err(Refusal::new(Code::RunNotFound, "there is no such run; it may have been pruned"))
    }

    pub(super) fn page(&self, title: &str, content: &impl Template) -> Page {
        let html =
            content.render().and_then(|content| Frame { visit: self, title, content }.render());
        let html = Html(html.map_err(|error| Refusal::new(Code::Internal, error.to_string()))?);
        Ok(if self.is_signed_in {
            html.into_response()
        } else {
            self.with_cookie(&self.secret, html)
        })
    }

    pub(super) fn problem(&self, Refusal { status, error }: Refusal) -> Page {
        let heading = status.canonical_reason().unwrap_or_default();
        refused(status, self.page(heading, &Problem { visit: self, heading, error: &error }))
    }

    pub(super) fn go_to(&self, path: &str) -> Response {
        Redirect::to(&format!("{}{path}", self.prefix())).into_response()
    }

    pub(super) fn ask_to_sign_in(&self) -> Response {
        self.go_to(&format!(
            "/sign-in?next={}",
            if self.is_post { String::new() } else { encoded(&self.path) }
        ))
    }

    /// `Lax` lets a link from a chat arrive signed in.
    pub(super) fn with_cookie(&self, secret: &str, response: impl IntoResponse) -> Response {
        let secure = if self.app.base_url.starts_with("https:") { "; Secure" } else { "" };
        let path = if self.prefix().is_empty() { "/" } else { self.prefix() };
        let cookie = format!(
            "{COOKIE_NAME}={secret}; Path={path}; Max-Age={}; HttpOnly; SameSite=Lax{secure}",
            SESSION_LIFE.as_secs()
        );
        ([(SET_COOKIE, cookie)], response).into_response()
    }
}

impl Subject {
    pub(super) fn job(&self) -> &ratchetflow_plan::Job {
        self.version.plan.job(&self.name).expect("a subject is made only for a job of its version")
    }
}

/// A page that shows its form again, with what was wrong.
pub(super) fn refused(status: StatusCode, page: Page) -> Page {
    page.map(|page| (status, page).into_response())
}

/// The status of a form that failed with `error`.
pub(super) fn status_of(error: &Error) -> StatusCode {
    match error.code {
        Code::InvalidConfiguration | Code::Unauthenticated => StatusCode::UNPROCESSABLE_ENTITY,
        _ => Refusal::from(error.clone()).status,
    }
}

pub(super) fn random_text() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// For a path's segment or a query's value.
pub(super) fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
