//! A run's page, and what can be done to a run there.

use super::timeline::{self, Part, Row};
use super::visit::{Visit, encoded};
use super::{Page, drawing::Picture, waits::Card};
use askama::Template;
use axum::{Json, response::IntoResponse};
use ratchetflow::words::duration;
use ratchetflow::{EntryState, Role, RunSummary, Status};

const PAGE_OF_ROWS: usize = 100;
const SHOWN_WAITS: usize = 20;

#[derive(Template)]
#[template(path = "run.html")]
struct Run<'r> {
    visit: &'r Visit,
    run: &'r RunSummary,
    job_url: String,
    may_cancel: bool,
    may_resume: bool,
    cards: Vec<Card<'r>>,
    picture: Picture,
    /// Its input, and its output or error.
    ends: Vec<Part>,
    rows: Vec<Row>,
    /// How many rows the filter admits, and how many come before this page.
    total: usize,
    skipped: usize,
    /// The query that keeps the filter.
    filter: String,
    /// What keeps the page live; empty once the run has ended.
    live: String,
}

pub(super) async fn show(visit: Visit) -> Page {
    render(&visit, None).await
}

/// `refused` is a wait's form as it was sent, with what is wrong in it.
pub(super) async fn render(visit: &Visit, refused: Option<Card<'_>>) -> Page {
    let (engine, caller) = visit.home_of_run().await?;
    let transcript = engine.transcript(visit.segment("run"), &caller).await?;
    let run = &transcript.summary;
    let result = &run.result;
    let mut moments = timeline::moments(&transcript);
    let version = engine.version_of_run(&result.run_id, &caller).await?;
    let picture =
        visit.app.drawings.picture(&version, &run.job, Some(timeline::step_states(&moments))).await;

    let step = visit.field("step");
    let only = visit.field("only");
    moments.retain(|moment| {
        (step.is_empty() || moment.entry.step_key() == step)
            && (only.is_empty()
                || !matches!(moment.entry.state(), EntryState::Succeeded | EntryState::Skipped))
    });
    let skipped = visit.field("skip").parse().unwrap_or(0).min(moments.len());
    let span = (run.began_at, result.metrics.duration_ms);

    let others = result
        .open_waits()
        .iter()
        .filter(|wait| refused.as_ref().is_none_or(|card| card.wait.wait_id != wait.wait_id));
    let mut cards: Vec<_> =
        others.take(SHOWN_WAITS).map(|wait| Card::new(visit, &result.run_id, wait)).collect();
    cards.splice(..0, refused);

    let mut ends = result.error.as_ref().map(Part::of_error).unwrap_or_default();
    ends.extend(
        (result.status == Status::Succeeded).then(|| Part::new("output", &result.final_state)),
    );
    let input = transcript.payload();
    ends.extend(input.map(|payload| Part::new("input", payload)));

    let may_resume = caller.may_resume()
        && result.status.has_ended()
        && run.resumed_as.is_none()
        && input.is_some();

    let filter = format!("step={}&only={}", encoded(step), encoded(only));
    let page = Run {
        job_url: visit.job_url(engine, &run.job),
        may_cancel: caller.may_start(&run.job) && !result.status.has_ended(),
        may_resume,
        rows: moments
            .iter()
            .skip(skipped)
            .take(PAGE_OF_ROWS)
            .map(|moment| moment.row(span))
            .collect(),
        total: moments.len(),
        live: if result.status.has_ended() {
            String::new()
        } else {
            format!("{}/runs/{}?{filter}&skip={skipped}", visit.prefix(), result.run_id)
        },
        filter,
        visit,
        run,
        cards,
        picture,
        ends,
        skipped,
    };
    visit.page(&format!("{} · {}", run.job, result.status), &page)
}

pub(super) async fn download(visit: Visit) -> Page {
    let (engine, caller) = visit.home_of_run().await?;
    Ok(Json(engine.transcript(visit.segment("run"), &caller).await?).into_response())
}

pub(super) async fn cancel(visit: Visit) -> Page {
    let (engine, caller) = visit.home_of_run().await?;
    engine.cancel(visit.segment("run"), &caller).await?;
    Ok(visit.go_to(&format!("/runs/{}", visit.segment("run"))))
}
