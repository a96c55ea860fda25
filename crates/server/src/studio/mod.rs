//! The studio: pages rendered here, with one small script that keeps them live.

mod access;
mod accounts;
mod drawing;
mod editor;
mod form;
mod job;
mod resume;
mod run;
mod servers;
mod timeline;
mod versions;
mod visit;
mod waits;

pub(crate) use drawing::Drawings;

use crate::{App, refusal::Refusal};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, get, on};
use axum::{Router, middleware};
use http::header::{self, HeaderValue};
use ratchetflow::{Code, Role};
use std::sync::Arc;
use visit::Visit;

const STYLES: &str = concat!(
    include_str!("../../assets/base.css"),
    include_str!("../../assets/layout.css"),
    include_str!("../../assets/parts.css"),
    include_str!("../../assets/phone.css")
);

type Page = Result<Response, Refusal>;

#[derive(Clone, Copy)]
enum Need {
    Nothing,
    /// Guests too. The engine decides what each may see and do.
    SignIn,
    Least(Role),
}

pub(crate) fn routes() -> Router<Arc<App>> {
    use {Need::*, Role::*};
    const GET: MethodFilter = MethodFilter::GET;
    const POST: MethodFilter = MethodFilter::POST;
    let asset = |kind, text| {
        get(async move || {
            ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=300")], text)
        })
    };
    Router::new()
        .route("/sign-in", page(GET, Nothing, accounts::sign_in_form))
        .route("/sign-in", page(POST, Nothing, accounts::sign_in))
        .route("/guest", page(POST, Nothing, accounts::enter_as_guest))
        .route("/setup/{secret}", page(GET, Nothing, accounts::setup_form))
        .route("/setup/{secret}", page(POST, Nothing, accounts::set_up))
        .route("/sign-out", page(POST, SignIn, accounts::sign_out))
        .route("/", page(GET, SignIn, job::list))
        .route("/jobs/{pipeline}/{job}", page(GET, SignIn, job::show))
        .route("/jobs/{pipeline}/{job}/runs", page(POST, SignIn, job::start))
        .route("/jobs/{pipeline}/{job}/versions", page(GET, Least(Viewer), versions::show))
        .route("/jobs/{pipeline}/{job}/api", page(GET, SignIn, access::show))
        .route("/jobs/{pipeline}/{job}/tokens", page(POST, Least(Manager), access::create_token))
        .route("/jobs/{pipeline}/{job}/revoke", page(POST, Least(Manager), access::revoke_token))
        .route("/jobs/{pipeline}/{job}/publish", page(POST, Least(Manager), access::publish))
        .route("/jobs/{pipeline}/{job}/edit", page(GET, Least(Admin), editor::show))
        .route("/jobs/{pipeline}/{job}/edit", page(POST, Least(Admin), editor::save))
        .route("/runs/{run}", page(GET, SignIn, run::show))
        .route("/runs/{run}/transcript", page(GET, SignIn, run::download))
        .route("/runs/{run}/answer", page(POST, SignIn, waits::answer))
        .route("/runs/{run}/cancel", page(POST, SignIn, run::cancel))
        .route("/runs/{run}/resume", page(GET, Least(Operator), resume::show))
        .route("/runs/{run}/resume", page(POST, Least(Operator), resume::confirm))
        .route("/inbox", page(GET, SignIn, waits::inbox))
        .route("/servers", page(GET, Least(Viewer), servers::show))
        .route("/users", page(GET, Least(Admin), accounts::users))
        .route("/users", page(POST, Least(Admin), accounts::save_user))
        .route("/users/remove", page(POST, Least(Admin), accounts::remove_user))
        .route("/studio.css", asset("text/css", STYLES))
        .route("/studio.js", asset("text/javascript", include_str!("../../assets/studio.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("../../assets/icon.svg")))
        .fallback(async |State(app), request| {
            serve(app, request, SignIn, async |_| Err(no_such_page())).await
        })
        .layer(middleware::map_response(protect))
}

fn page<F: Future<Output = Page> + Send + 'static>(
    method: MethodFilter,
    need: Need,
    show: fn(Visit) -> F,
) -> MethodRouter<Arc<App>> {
    on(method, async move |State(app), request| serve(app, request, need, show).await)
}

async fn serve<F: Future<Output = Page>>(
    app: Arc<App>,
    request: Request,
    need: Need,
    show: impl FnOnce(Visit) -> F,
) -> Response {
    let (parts, body) = request.into_parts();
    let mut visit = Visit::begin(app, parts).await;
    let shown = async {
        visit.recognize().await?;
        match need {
            Need::Nothing => {}
            _ if !visit.is_signed_in => return Ok(visit.ask_to_sign_in()),
            Need::SignIn => {}
            Need::Least(role) => visit.caller.require(role)?,
        }
        visit.read_form(body).await?;
        show(visit.clone()).await
    };
    let shown = shown.await;
    shown.or_else(|refusal| visit.problem(refusal)).into_response()
}

async fn protect(mut response: Response) -> Response {
    let policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                  connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn no_such_page() -> Refusal {
    Refusal::new(Code::NotFound, "there is no such page")
}
