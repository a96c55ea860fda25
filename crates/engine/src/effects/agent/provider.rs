//! One question to an agent's models, with its retries and fallbacks.

use crate::journal::{Failure, Turn};
use crate::services::Prompt;
use crate::telemetry::METRICS;
use crate::walk::Place;
use ratchetflow_plan::{Agent, Code, Error, Model, Result, Retry};

/// Asks the model that has `chosen` to reply so far or, in the first turn, the first that works.
pub(super) async fn ask(
    at: &Place<'_>,
    agent: &Agent,
    chosen: Option<usize>,
    prompt: &Prompt<'_>,
) -> Result<Turn, Failure> {
    let walk = at.walk;
    let said = || {
        prompt
            .chat
            .messages
            .iter()
            .rfind(|message| message.role == genai::chat::ChatRole::User)?
            .content
            .first_text()
    };
    if let Some(scripted) = walk.services.stand_in.turn(&at.step, said()) {
        walk.journal.count(|metrics| metrics.model_requests += 1);
        return Ok(scripted?);
    }
    let mut errors = Vec::new();
    for (position, model) in agent.models.iter().enumerate() {
        if chosen.is_some_and(|chosen| chosen != position) {
            continue;
        }
        match ask_one(at, model, agent.retry, prompt).await {
            Ok(turn) => return Ok(Turn { model: position, ..turn }),
            // Another model would not mend the request itself.
            Err(failure) if failure.refused => return Err(failure),
            Err(failure) => errors.push(failure.error),
        }
    }
    Error::all_of(errors)?;
    Err(Error::new(Code::ReplayDiverged, "its model is not in the plan").into())
}

async fn ask_one(
    at: &Place<'_>,
    model: &Model,
    retry: Retry,
    prompt: &Prompt<'_>,
) -> Result<Turn, Failure> {
    let walk = at.walk;
    let mut failures = 0;
    let turn = loop {
        walk.journal.count(|metrics| metrics.model_requests += 1);
        let span = at.trace.child("chat", &model.name, &[]);
        let failure = match walk.services.models.request(model, prompt).await {
            Ok(turn) => break turn,
            Err(failure) => failure,
        };
        span.fail(failure.error.code);
        drop(span);
        failures += 1;
        tokio::time::sleep(failure.pause_before_retry(retry, failures).ok_or(failure)?).await;
    };
    METRICS.tokens_used(&model.name, turn.tokens_in, turn.tokens_out);
    walk.journal.count(|metrics| {
        metrics.tokens_in += turn.tokens_in;
        metrics.tokens_out += turn.tokens_out;
    });
    Ok(turn)
}
