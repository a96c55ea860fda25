//! The inbox, and the forms that answer a wait there and on its run's page.

use super::visit::{Visit, refused, status_of};
use super::{Page, form::Form, job, run, timeline::Part};
use askama::Template;
use http::StatusCode;
use ratchetflow::words::plain;
use ratchetflow::{Code, Error, Expects, Response, RunFilter, RunSummary, Status, WaitView};
use ratchetflow_plan::{Schema, parse_json};
use serde_json::{Value, json};

const INBOX_SIZE: u32 = 50;

#[derive(Template)]
#[template(path = "wait.html")]
pub(super) struct Card<'c> {
    visit: &'c Visit,
    run_id: String,
    /// Set in the inbox, where the page does not say it.
    job: Option<String>,
    pub(super) wait: WaitView,
    details: Vec<Part>,
    /// Shown for an `ask`; it also holds the error of any kind.
    form: Form,
}

#[derive(Template)]
#[template(path = "inbox.html")]
struct Inbox<'i> {
    visit: &'i Visit,
    cards: Vec<Card<'i>>,
}

impl<'c> Card<'c> {
    pub(super) fn new(visit: &'c Visit, run_id: &str, wait: &WaitView) -> Self {
        let schema = wait.schema.clone().and_then(|schema| Schema::compile(schema).ok());
        let details = wait
            .details
            .iter()
            .filter_map(Value::as_object)
            .flatten()
            .filter(|(name, _)| !["server", "tool"].contains(&name.as_str()));
        Self {
            run_id: run_id.to_owned(),
            job: None,
            // What is approved must be shown whole.
            details: details.map(|(name, value)| Part::whole(name, value)).collect(),
            form: Form::new(&wait.wait_id, "Answer", schema, wait.default.as_ref()),
            wait: wait.clone(),
            visit,
        }
    }

    /// What was typed into this card's form, if that is the one that was sent.
    fn typed(&self, name: &str) -> &str {
        if self.visit.field("wait_id") == self.wait.wait_id { self.visit.field(name) } else { "" }
    }

    fn response(&mut self) -> Option<Value> {
        match (self.wait.expects, self.visit.given("response"), self.visit.given("result")) {
            (Expects::Value, None, _) => self.form.fill(self.visit),
            (Expects::Decision, Some(decision), Some(result)) if decision == "done" => {
                let result = parse_json(&result).map_err(|why| {
                    self.form.error = Some(format!("the result is not valid JSON: {why}"))
                });
                Some(json!({"decision": decision, "result": result.ok()?}))
            }
            (_, pressed, _) => Some(pressed.into()),
        }
    }
}

pub(super) async fn inbox(visit: Visit) -> Page {
    let mut cards = Vec::new();
    for engine in &visit.app.engines {
        let caller = engine.as_seen_by(&visit.caller).await?;
        for (run_id, wait) in engine.inbox(INBOX_SIZE, &caller).await? {
            cards.push(Card {
                job: Some(engine.summary(&run_id, &caller).await?.job),
                ..Card::new(&visit, &run_id, &wait)
            });
        }
        // A guest is nobody's approver, and answers only in runs of their own.
        for job in engine
            .current()
            .await?
            .plan
            .jobs
            .iter()
            .filter(|job| caller.is_guest() && caller.may_see_job(&job.name))
        {
            let waiting = RunFilter {
                status: Some(Status::Waiting),
                ..job::history(&visit, &job.name, INBOX_SIZE)
            };
            for RunSummary { result, job, .. } in engine.runs(waiting, &caller).await? {
                let theirs = result.open_waits().iter().filter(|wait| wait.may_answer);
                cards.extend(theirs.map(|wait| Card {
                    job: Some(job.clone()),
                    ..Card::new(&visit, &result.run_id, wait)
                }));
            }
        }
    }
    cards.sort_by(|a, b| a.wait.expires_at.cmp(&b.wait.expires_at));
    cards.truncate(INBOX_SIZE as usize);
    visit.page("Inbox", &Inbox { visit: &visit, cards })
}

pub(super) async fn answer(visit: Visit) -> Page {
    let (engine, caller) = visit.home_of_run().await?;
    let run = engine.run(visit.segment("run"), &caller).await?;
    let wait_id = visit.field("wait_id");
    let mut card = run
        .open_waits()
        .iter()
        .find(|wait| wait.wait_id == wait_id)
        .map(|wait| Card::new(&visit, &run.run_id, wait));
    // For a wait that is settled, the engine's refusal says by whom.
    let answered = match card.as_mut().map_or(Some(Value::Null), Card::response) {
        Some(value) => {
            engine
                .answer(
                    &run.run_id,
                    Response {
                        value,
                        wait_id: Some(wait_id.to_owned()),
                        comment: visit.given("comment"),
                    },
                    &caller,
                )
                .await
        }
        None => return refused(StatusCode::UNPROCESSABLE_ENTITY, run::render(&visit, card).await),
    };
    match (answered, card) {
        (Ok(()), _) if visit.field("back") == "inbox" => {
            Ok(visit.go_to(&format!("/inbox?answered={}", run.run_id)))
        }
        (Ok(()), _) => Ok(visit.go_to(&format!("/runs/{}", run.run_id))),
        (Err(error @ Error { code: Code::RunResponseInvalid, .. }), Some(mut card)) => {
            card.form.error = Some(error.message.clone());
            refused(status_of(&error), run::render(&visit, Some(card)).await)
        }
        (Err(error), _) => Err(error.into()),
    }
}
