//! Resuming a run: first what that would do, and then the resume itself.

use super::visit::{Visit, refused, status_of};
use super::{Page, timeline::Part};
use askama::Template;
use ratchetflow::words::{brief, plain};
use ratchetflow::{Code, Error, PreviewItem, ResumeChoice, ResumePreview, RunSummary};
use ratchetflow_plan::digest;
use serde_json::json;

/// Of what stands and what runs. The writes that would repeat are all shown.
const SHOWN_ITEMS: usize = 100;

#[derive(Template)]
#[template(path = "resume.html")]
struct Resume<'r> {
    visit: &'r Visit,
    run: RunSummary,
    job_url: String,
    steps: Vec<String>,
    choice: ResumeChoice,
    preview: Option<ResumePreview>,
    error: Option<Error>,
}

pub(super) async fn show(visit: Visit) -> Page {
    render(&visit, None).await
}

/// Resumes only if the writes that would repeat are still those that the page showed.
pub(super) async fn confirm(visit: Visit) -> Page {
    let (engine, caller) = visit.home_of_run().await?;
    let run_id = visit.segment("run");
    let choice = choice_of(&visit);
    let resumed = async {
        let preview =
            engine.preview_resume(run_id, &choice, engine.current().await?, &caller).await?;
        if !preview.repeats.is_empty() && visit.field("shown") != repeats_digest(&preview) {
            let message =
                "these are not the writes that you were shown; read them, and resume again";
            return Err(Error::new(Code::ResumeRefused, message));
        }
        engine.resume(run_id, &choice, &caller).await
    };
    match resumed.await {
        Ok(successor) => Ok(visit.go_to(&format!("/runs/{}", successor.id().await?))),
        Err(error) => refused(status_of(&error), render(&visit, Some(error)).await),
    }
}

async fn render(visit: &Visit, refusal: Option<Error>) -> Page {
    let (engine, caller) = visit.home_of_run().await?;
    let run_id = visit.segment("run");
    let run = engine.summary(run_id, &caller).await?;
    let choice = choice_of(visit);
    let preview = engine.preview_resume(run_id, &choice, engine.current().await?, &caller).await;
    let page = Resume {
        job_url: visit.job_url(engine, &run.job),
        steps: engine.step_names(&run.job, &caller).await?,
        error: preview.as_ref().err().cloned().or(refusal),
        preview: preview.ok(),
        choice,
        visit,
        run,
    };
    visit.page("Resume", &page)
}

fn choice_of(visit: &Visit) -> ResumeChoice {
    let steps =
        |field| visit.values(field).filter(|step| !step.is_empty()).map(str::to_owned).collect();
    ResumeChoice { from: steps("from"), retry: steps("retry") }
}

fn repeats_digest(preview: &ResumePreview) -> String {
    digest(&json!(preview.repeats))
}

/// What is sent again must be shown whole.
fn arguments(item: &PreviewItem) -> Vec<Part> {
    let arguments = item.arguments.iter().filter(|arguments| **arguments != json!({}));
    arguments.map(|arguments| Part::whole("arguments", arguments)).collect()
}
