//! The editor of a pipeline's files.

use super::Page;
use super::visit::{Subject, Visit, encoded, refused, status_of};
use askama::Template;
use axum::response::{IntoResponse, Redirect};
use ratchetflow::{Error, Role};
use ratchetflow_plan::digest_bytes;
use serde::Deserialize;

#[derive(Template)]
#[template(path = "editor.html")]
struct Editor<'e> {
    visit: &'e Visit,
    subject: &'e Subject,
    path: &'e str,
    /// The digest of the text that was opened.
    opened: &'e str,
    text: &'e str,
    error: Option<&'e Error>,
    problems: Vec<Problem>,
}

#[derive(Deserialize)]
struct Problem {
    file: String,
    line: usize,
    column: usize,
    message: String,
    help: Option<String>,
}

pub(super) async fn show(visit: Visit) -> Page {
    let subject = visit.subject().await?;
    let path = visit
        .given("path")
        .or(subject.version.sources.paths().next().map(str::to_owned))
        .unwrap_or_default();
    let text = subject.engine.source_on_disk(&path, &subject.caller).await?;
    render(
        &visit,
        &subject,
        &path,
        &digest_bytes(text.as_bytes()),
        &text,
        subject.engine.reload_error(&subject.caller).as_ref(),
    )
}

pub(super) async fn save(visit: Visit) -> Page {
    let subject = visit.subject().await?;
    let [path, opened, text] = ["path", "opened", "text"].map(|name| visit.field(name));
    let line_end = if subject.engine.source_on_disk(path, &subject.caller).await?.contains("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    match subject.engine.edit(path, opened, &text.replace('\n', line_end), &subject.caller).await {
        Ok(()) if visit.subject().await.is_err() => Ok(visit.go_to("/")),
        Ok(()) => Ok(Redirect::to(&format!("{}/edit?saved=1&path={}", subject.url, encoded(path)))
            .into_response()),
        Err(error) => {
            refused(status_of(&error), render(&visit, &subject, path, opened, text, Some(&error)))
        }
    }
}

fn render(
    visit: &Visit,
    subject: &Subject,
    path: &str,
    opened: &str,
    text: &str,
    error: Option<&Error>,
) -> Page {
    let problems = error
        .and_then(|error| Vec::deserialize(error.detail("problems")?).ok())
        .unwrap_or_default();
    visit.page(
        &format!("Edit {path}"),
        &Editor { visit, subject, path, opened, text, error, problems },
    )
}
