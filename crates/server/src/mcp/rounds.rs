//! Input requests inside a call: the client repeats the call with its responses and our state.
//!
//! The state only names a run and its waits. It needs no signature, since the token must own the
//! run, and a wait takes one answer.

use super::forms::{self, Reception};
use crate::session::Session;
use ratchetflow::{Expects, Result, RunResult};
use rmcp::model::{InputRequests, InputRequiredResult, InputResponses};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct State {
    pub(super) run_id: String,
    /// From the keys of the requests to the ids of the waits.
    waits: BTreeMap<String, String>,
    #[serde(skip)]
    is_guessed: bool,
}

impl State {
    /// A request's key is its step's name, which the client may show.
    fn of(run: &RunResult, is_asked: impl Fn(Expects) -> bool) -> Self {
        let mut waits = BTreeMap::new();
        for wait in run.open_waits().iter().filter(|wait| wait.may_answer && is_asked(wait.expects))
        {
            let key = if waits.contains_key(&wait.step) { &wait.wait_id } else { &wait.step };
            waits.insert(key.clone(), wait.wait_id.clone());
        }
        Self { run_id: run.run_id.clone(), waits, is_guessed: false }
    }

    /// For responses that come with no state. They may fill in a question, but approve nothing
    /// that their user has not been shown.
    pub(super) fn of_questions(run: &RunResult) -> Self {
        Self { is_guessed: true, ..Self::of(run, |expects| expects == Expects::Value) }
    }

    /// Gives the responses to their waits. False if one was declined.
    pub(super) async fn receive(
        &self,
        session: &Session,
        run: &RunResult,
        responses: &InputResponses,
    ) -> Result<bool> {
        let mut goes_on = true;
        for (key, wait_id) in &self.waits {
            let wait = run.open_waits().iter().find(|wait| wait.wait_id == *wait_id);
            if let Some((wait, response)) = wait.zip(responses.get(key)) {
                goes_on &= forms::receive(session, &run.run_id, wait, !self.is_guessed, response)
                    .await?
                    != Reception::Declined;
            }
        }
        Ok(goes_on)
    }
}

/// None if the run has no wait that this caller may answer.
pub(super) fn ask(run: &RunResult) -> Option<InputRequiredResult> {
    let state = State::of(run, |_| true);
    let request = |(key, wait_id): (&String, &String)| {
        Some((
            key.clone(),
            forms::request(run.open_waits().iter().find(|wait| wait.wait_id == *wait_id)?)?,
        ))
    };
    let requests: InputRequests = state.waits.iter().filter_map(request).collect();
    (!requests.is_empty())
        .then(|| InputRequiredResult::new(Some(requests), serde_json::to_string(&state).ok()))
}
