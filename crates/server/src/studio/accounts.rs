//! Signing in and out, the first administrator, and the page of users.

use super::visit::{Visit, random_text, refused, status_of};
use super::{Page, no_such_page};
use askama::Template;
use ratchetflow::{Error, Result, Role, User};
use strum::VariantNames;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'s> {
    visit: &'s Visit,
    is_setup: bool,
    error: Option<&'s Error>,
}

#[derive(Template)]
#[template(path = "users.html")]
struct Users<'u> {
    visit: &'u Visit,
    users: Vec<User>,
    error: Option<&'u Error>,
}

/// The message of `error`, if it is about this field. With no name, if it is about none.
fn about<'e>(error: &Option<&'e Error>, field: &str) -> Option<&'e str> {
    let is_about = |error: &&Error| {
        error.detail("field").and_then(|name| name.as_str()).unwrap_or_default() == field
    };
    error.filter(is_about).map(|error| error.message.as_str())
}

fn form(visit: &Visit, error: Option<&Error>) -> Page {
    let is_setup = !visit.segment("secret").is_empty();
    visit.page(if is_setup { "Set up" } else { "Sign in" }, &SignIn { visit, is_setup, error })
}

fn enter(visit: &Visit, session: Result<String>) -> Page {
    // Only a path of ours may follow; `//host` and `/\host` are other sites.
    let is_ours = |next: &&str| {
        next.starts_with('/')
            && !next.starts_with("//")
            && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
    };
    match session {
        Ok(secret) => Ok(visit.with_cookie(
            &secret,
            visit.go_to(Some(visit.field("next")).filter(is_ours).unwrap_or("/")),
        )),
        Err(error) => refused(status_of(&error), form(visit, Some(&error))),
    }
}

pub(super) async fn sign_in_form(visit: Visit) -> Page {
    form(&visit, None)
}

pub(super) async fn sign_in(visit: Visit) -> Page {
    enter(
        &visit,
        visit
            .accounts()
            .sign_in(visit.field("name").trim(), visit.field("password"), &visit.address)
            .await,
    )
}

pub(super) async fn enter_as_guest(visit: Visit) -> Page {
    visit.app.settings.demo.ok_or_else(no_such_page)?;
    enter(&visit, visit.accounts().sign_in_as_guest(&visit.address).await)
}

pub(super) async fn setup_form(visit: Visit) -> Page {
    visit.accounts().check_setup_secret(visit.segment("secret")).await?;
    form(&visit, None)
}

pub(super) async fn set_up(visit: Visit) -> Page {
    enter(
        &visit,
        visit
            .accounts()
            .set_up(visit.segment("secret"), visit.field("name").trim(), visit.field("password"))
            .await,
    )
}

pub(super) async fn sign_out(visit: Visit) -> Page {
    visit.accounts().sign_out(&visit.secret).await?;
    Ok(visit.with_cookie(&random_text(), visit.go_to("/sign-in")))
}

async fn list(visit: &Visit, error: Option<&Error>) -> Page {
    visit
        .page("Users", &Users { visit, users: visit.accounts().users(&visit.caller).await?, error })
}

pub(super) async fn users(visit: Visit) -> Page {
    list(&visit, None).await
}

pub(super) async fn save_user(visit: Visit) -> Page {
    let groups = visit.field("groups").split(',').map(str::trim).filter(|group| !group.is_empty());
    let user = User {
        name: visit.field("name").trim().to_owned(),
        role: visit.field("role").parse().unwrap_or(Role::Viewer),
        groups: groups.map(str::to_owned).collect(),
    };
    let saved = visit.accounts().save_user(user, visit.field("password"), &visit.caller).await;
    after_change(&visit, saved).await
}

pub(super) async fn remove_user(visit: Visit) -> Page {
    let removed = visit.accounts().remove_user(visit.field("user"), &visit.caller).await;
    after_change(&visit, removed).await
}

async fn after_change(visit: &Visit, changed: Result<()>) -> Page {
    match changed {
        Ok(()) => Ok(visit.go_to("/users")),
        Err(error) => refused(status_of(&error), list(visit, Some(&error)).await),
    }
}
