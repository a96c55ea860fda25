//! Sees a run through from the command line: its questions, Ctrl-C, and its last words.

use crate::output::{self, Exit, indent, plain, readable};
use crate::target::{Target, local_user};
use console::style;
use ratchetflow::{Code, Engine, Error, Expects, Response, Result, RunResult, Status, WaitView};
use std::io::{IsTerminal, Write, stderr, stdin};
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};

pub const FOREVER: Duration = Duration::from_hours(24 * 366 * 10);

pub struct RunFollower<'c> {
    pub engine: &'c Engine,
    pub target: &'c Target,
    /// The answers that are read from standard input.
    pub asks: &'static [Expects],
    /// Whether Ctrl-C cancels the run, or only stops following it.
    pub owns_run: bool,
}

/// On a terminal, all that a person can answer.
pub fn askable_here() -> &'static [Expects] {
    match stdin().is_terminal() && stderr().is_terminal() {
        true => &[Expects::YesOrNo, Expects::Value, Expects::Decision],
        false => &[],
    }
}

/// Resolves at the next SIGINT (true) or SIGTERM (false). Listens from the moment of the call.
pub fn next_signal() -> impl Future<Output = bool> {
    let signals = signal(SignalKind::interrupt()).ok().zip(signal(SignalKind::terminate()).ok());
    async move {
        let Some((mut interrupt, mut terminate)) = signals else {
            return std::future::pending().await;
        };
        tokio::select! {
            _ = interrupt.recv() => true,
            _ = terminate.recv() => false,
        }
    }
}

/// After the first signal, a second one ends the process without waiting for anything.
pub fn exit_on_next_signal() {
    let signal = next_signal();
    tokio::spawn(async {
        signal.await;
        std::process::exit(Exit::Interrupted as i32);
    });
}

impl RunFollower<'_> {
    /// Follows the run until it ends or needs an answer that cannot be had here.
    pub async fn follow(
        &self,
        run_id: &str,
        signal: impl Future<Output = bool>,
    ) -> Result<RunResult> {
        let by_keyboard = tokio::select! {
            result = self.answer_until_stopped(run_id) => return result,
            by_keyboard = signal => by_keyboard,
        };
        exit_on_next_signal();
        if by_keyboard && self.owns_run {
            output::note(
                "\ncancelling; commands are stopped, \
                 and a tool's write will finish first (Ctrl-C again quits)",
            );
            self.engine.cancel(run_id, &local_user()).await?;
            return self.engine.continue_run(run_id, FOREVER, &local_user()).await;
        }
        self.engine.close().await;
        self.engine.run(run_id, &local_user()).await
    }

    async fn answer_until_stopped(&self, run_id: &str) -> Result<RunResult> {
        let caller = local_user();
        let mut announced = None;
        loop {
            let result = self.engine.continue_run(run_id, FOREVER, &caller).await?;
            let Some(wait) = result.waiting.as_ref().filter(|_| result.status == Status::Waiting)
            else {
                return Ok(result);
            };
            if self.asks.contains(&wait.expects) {
                if !self.ask(run_id, wait).await? {
                    return Ok(result);
                }
            } else if self.engine.holds_call(run_id) {
                // Leaving would drop the call that the question belongs to.
                if announced.replace(wait.wait_id.clone()).as_ref() != Some(&wait.wait_id) {
                    self.explain_waits(&result);
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            } else {
                return Ok(result);
            }
        }
    }

    /// False if the input ended without an answer.
    async fn ask(&self, run_id: &str, wait: &WaitView) -> Result<bool> {
        // What was typed before the question was shown is no answer to it.
        rustix::termios::tcflush(stdin(), rustix::termios::QueueSelector::IFlush).ok();
        output::note(describe(wait));
        loop {
            crate::stderr::flush();
            write!(stderr(), "{} ", style(format!("[{}]", choices(wait))).for_stderr().bold()).ok();
            let line = tokio::task::spawn_blocking(|| stdin().lines().next()).await;
            let Ok(Some(Ok(line))) = line else {
                output::note("");
                return Ok(false);
            };
            let value = match &wait.default {
                _ if !line.trim().is_empty() => line.into(),
                Some(draft) => draft.clone(),
                None => continue,
            };
            let response = Response { value, wait_id: Some(wait.wait_id.clone()), comment: None };
            match self.engine.answer(run_id, response, &local_user()).await {
                Err(error) if error.code == Code::RunResponseInvalid => output::error(&error),
                Err(error) if error.code == Code::RunNotWaiting => {
                    output::warning(error.message);
                    return Ok(true);
                }
                other => return other.map(|()| true),
            }
        }
    }

    pub fn report(&self, result: &RunResult, as_json: bool) -> Exit {
        let exit = self.summarize(result);
        if as_json {
            output::json(result);
        } else if !result.final_state.is_null() {
            output::data(readable(&result.final_state));
        }
        exit
    }

    /// Says on stderr how the run stands.
    pub fn summarize(&self, result: &RunResult) -> Exit {
        let id = &result.run_id;
        // What a command printed has been shown as it came.
        let was_shown =
            |error: &Error| error.detail("exit_code").is_some() && error.code != Code::CheckFailed;
        if let Some(error) = &result.error {
            output::error(&if self.owns_run && was_shown(error) {
                Error { details: None, ..error.clone() }
            } else {
                error.clone()
            });
        }
        match result.status {
            Status::Waiting => self.explain_waits(result),
            Status::Running => output::note(format!(
                "run {id} is unfinished; go on with:\n  {} --resume {id}",
                self.target.suggest("run")
            )),
            status => output::note(format!(
                "run {id} {status} in {}",
                output::duration(result.metrics.duration_ms as u64)
            )),
        }
        if matches!(result.status, Status::Failed | Status::Errored) {
            output::note(format!(
                "To go on from where it stopped:\n  {} --resume {id}",
                self.target.suggest("run")
            ));
        }
        result.status.into()
    }

    fn explain_waits(&self, result: &RunResult) {
        let id = &result.run_id;
        let command = self.target.suggest("answer");
        for wait in result.open_waits() {
            output::note(describe(wait));
            let which = if result.waits.is_empty() {
                String::new()
            } else {
                format!(" --wait-id {}", wait.wait_id)
            };
            let example = match wait.expects {
                Expects::YesOrNo => "true   # or false",
                Expects::Decision => "done   # or retry, or fail",
                Expects::Value => "ANSWER",
                Expects::Nothing => continue,
            };
            output::note(format!(
                "run {id} is waiting. Answer with:\n  {command} {id}{which} {example}"
            ));
        }
    }
}

/// All that a person needs in order to decide.
pub fn describe(wait: &WaitView) -> String {
    let mut text = format!("? {}  {}", wait.step, wait.prompt.replace('\n', "\n  "));
    let arguments =
        wait.details.as_ref().map(|details| details.get("arguments").unwrap_or(details));
    let schema = wait.schema.as_ref().filter(|_| wait.expects == Expects::Value);
    for (label, value) in
        [("with", arguments), ("schema", schema), ("draft", wait.default.as_ref())]
    {
        text.extend(
            value.map(|value| format!("\n  {label}:\n{}", indent(&readable(value), "    "))),
        );
    }
    if !wait.approvers.is_empty() {
        text += &format!("\n  approvers: {}", wait.approvers.join(", "));
    }
    plain(&text)
}

fn choices(wait: &WaitView) -> &'static str {
    match (wait.expects, wait.schema.is_some(), wait.default.is_some()) {
        (Expects::Decision, ..) => "done/retry/fail",
        (Expects::Value, _, true) => "your answer, or Enter for the draft",
        (Expects::Value, true, _) => "your answer, as JSON",
        (Expects::Value, ..) => "your answer",
        _ => "y/n",
    }
}
