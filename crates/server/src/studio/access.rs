//! A job's API section: its tokens, its publish switch, and configurations for clients.

use super::visit::{Subject, Visit, refused, status_of};
use super::{Page, no_such_page};
use crate::{ClientConfiguration, client_configurations};
use askama::Template;
use ratchetflow::{Error, NewToken, Role, Token, timestamp};
use ratchetflow_plan::parse_duration;

#[derive(Template)]
#[template(path = "access.html")]
struct Access<'a> {
    visit: &'a Visit,
    subject: &'a Subject,
    tab: &'a str,
    may_change: bool,
    tokens: Vec<Token>,
    is_published: bool,
    /// A token that has just been made.
    secret: Option<&'a str>,
    configurations: [ClientConfiguration; 3],
    error: Option<&'a Error>,
}

pub(super) async fn show(visit: Visit) -> Page {
    render(&visit, &visit.subject().await?, "token", None, None).await
}

pub(super) async fn create_token(visit: Visit) -> Page {
    let subject = visit.subject().await?;
    let created = async {
        let expires_in = visit
            .given("expires_in")
            .map(|life| parse_duration(&life))
            .transpose()
            .map_err(Error::configuration)?;
        subject
            .engine
            .create_token(
                NewToken {
                    name: visit.given("name"),
                    jobs: vec![subject.name.clone()],
                    expires_in,
                    ..NewToken::default()
                },
                &subject.caller,
            )
            .await
    };
    match created.await {
        Ok((_, secret)) => render(&visit, &subject, "token", Some(&secret), None).await,
        Err(error) => {
            refused(status_of(&error), render(&visit, &subject, "token", None, Some(&error)).await)
        }
    }
}

pub(super) async fn revoke_token(visit: Visit) -> Page {
    let subject = visit.subject().await?;
    let token = tokens(&subject)
        .await?
        .into_iter()
        .find(|token| token.id == visit.field("token"))
        .ok_or_else(no_such_page)?;
    subject.engine.revoke_token(&token.id, &subject.caller).await?;
    render(&visit, &subject, "token", None, None).await
}

/// The form carries a token that has just been made, since we have kept only its hash.
pub(super) async fn publish(visit: Visit) -> Page {
    let subject = visit.subject().await?;
    subject
        .engine
        .publish(&subject.name, visit.field("published") == "true", &subject.caller)
        .await?;
    render(&visit, &subject, "mcp", visit.given("secret").as_deref(), None).await
}

async fn tokens(subject: &Subject) -> ratchetflow::Result<Vec<Token>> {
    if !subject.caller.is(Role::Viewer) {
        return Ok(Vec::new());
    }
    let all = subject.engine.tokens(&subject.caller).await?.into_iter().rev();
    Ok(all.filter(|token| token.jobs.contains(&subject.name)).collect())
}

async fn render(
    visit: &Visit,
    subject: &Subject,
    tab: &str,
    secret: Option<&str>,
    error: Option<&Error>,
) -> Page {
    let page = Access {
        may_change: subject.caller.is(Role::Manager),
        tokens: tokens(subject).await?,
        is_published: subject.engine.published_jobs(&subject.caller).await?.contains(&subject.name),
        configurations: client_configurations(
            &visit.app.base_url,
            &subject.name,
            secret.unwrap_or("<token>"),
        ),
        visit,
        subject,
        tab,
        secret,
        error,
    };
    visit.page(&format!("{} · API", subject.name), &page)
}
