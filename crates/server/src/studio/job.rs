//! The list of jobs, and a job's own page: its plan, its run form and its history.

use super::visit::{Subject, Visit, encoded, random_text, refused, status_of};
use super::{Page, drawing::Picture, form::Form};
use askama::Template;
use http::StatusCode;
use ratchetflow::words::duration;
use ratchetflow::{Error, Role, RunFilter, RunSummary, Start, Status, TriggerReport};
use strum::VariantNames;

const RECENT_RUNS: u32 = 10;
const PAGE_OF_RUNS: u32 = 25;
pub(super) const SOURCE: &str = "studio";
const SOURCES: [&str; 6] = ["API", "CLI", SOURCE, "trigger", "schedule", "resume"];

#[derive(Template)]
#[template(path = "jobs.html")]
struct Jobs<'j> {
    visit: &'j Visit,
    pipelines: Vec<Pipeline>,
}

struct Pipeline {
    name: String,
    reload_error: Option<Error>,
    jobs: Vec<Card>,
}

struct Card {
    name: String,
    url: String,
    description: String,
    is_published: bool,
    runs: Vec<RunSummary>,
    triggers: Option<TriggerReport>,
}

#[derive(Template)]
#[template(path = "job.html")]
struct Job<'j> {
    visit: &'j Visit,
    subject: &'j Subject,
    picture: Picture,
    form: Form,
    runs: Vec<RunSummary>,
    /// The query for the next page.
    older: Option<String>,
}

pub(super) async fn list(visit: Visit) -> Page {
    let mut pipelines = Vec::new();
    for engine in &visit.app.engines {
        let caller = engine.as_seen_by(&visit.caller).await?;
        let version = engine.current().await?;
        let published = engine.published_jobs(&caller).await?;
        let is_staff = caller.is(Role::Viewer);
        let mut triggers = if is_staff { engine.triggers(&caller).await? } else { Vec::new() };
        let mut jobs = Vec::new();
        for job in version.plan.jobs.iter().filter(|job| caller.may_see_job(&job.name)) {
            jobs.push(Card {
                name: job.name.clone(),
                url: visit.job_url(engine, &job.name),
                description: job.description.clone().unwrap_or_default(),
                is_published: published.contains(&job.name),
                runs: engine.runs(history(&visit, &job.name, RECENT_RUNS), &caller).await?,
                triggers: triggers.extract_if(.., |report| report.job == job.name).next(),
            });
        }
        if is_staff || !jobs.is_empty() {
            pipelines.push(Pipeline {
                name: engine.file().name.clone(),
                reload_error: engine.reload_error(&caller),
                jobs,
            });
        }
    }
    visit.page("Jobs", &Jobs { visit: &visit, pipelines })
}

pub(super) fn history(visit: &Visit, job: &str, limit: u32) -> RunFilter {
    // Naming a guest's source lets an index find their few runs.
    let source = visit.caller.is_guest().then(|| SOURCE.to_owned());
    RunFilter { job: Some(job.to_owned()), source, limit, ..RunFilter::default() }
}

pub(super) async fn show(visit: Visit) -> Page {
    let subject = visit.subject().await?;
    render(&visit, &subject, run_form(&subject)).await
}

pub(super) async fn start(visit: Visit) -> Page {
    let subject = visit.subject().await?;
    if !subject.caller.may_start(&subject.name) {
        subject.caller.require(Role::Operator)?;
    }
    let mut form = run_form(&subject);
    let mut status = StatusCode::UNPROCESSABLE_ENTITY;
    if let Some(input) = form.fill(&visit) {
        // The form's own key makes a double click, or a reload, one run.
        let key = visit.given("once");
        let start = Start {
            job: &subject.name,
            input,
            source: SOURCE,
            idempotency_key: key.as_deref(),
            ..Start::default()
        };
        match subject.engine.start(start, &subject.caller).await {
            Ok(run) => return Ok(visit.go_to(&format!("/runs/{}", run.id().await?))),
            Err(error) => (status, form.error) = (status_of(&error), Some(error.message)),
        }
    }
    refused(status, render(&visit, &subject, form).await)
}

fn run_form(subject: &Subject) -> Form {
    Form::new("run", "Input", Some(subject.job().input_schema.clone()), None)
}

async fn render(visit: &Visit, subject: &Subject, form: Form) -> Page {
    let all = history(visit, &subject.name, PAGE_OF_RUNS + 1);
    let source =
        SOURCES.iter().find(|source| **source == visit.field("source")).map(ToString::to_string);
    let filter = RunFilter {
        status: visit.field("status").parse().ok(),
        source: source.or(all.source),
        before: visit.given("before"),
        ..all
    };
    let mut runs = subject.engine.runs(filter, &subject.caller).await?;
    let has_more = runs.len() > PAGE_OF_RUNS as usize;
    runs.truncate(PAGE_OF_RUNS as usize);
    let older = runs.last().filter(|_| has_more).map(|last| {
        format!(
            "status={}&source={}&before={}",
            encoded(visit.field("status")),
            encoded(visit.field("source")),
            last.result.run_id
        )
    });
    let picture = visit.app.drawings.picture(&subject.version, &subject.name, None).await;
    visit.page(&subject.name, &Job { visit, subject, picture, form, runs, older })
}
