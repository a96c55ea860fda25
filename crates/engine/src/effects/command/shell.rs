//! One `sh -c`, from its start until nothing of it is left.

use super::output::{Collector, tail};
use crate::journal::Failure;
use crate::walk::Place;
use ratchetflow_gate::ProcessGroup;
use ratchetflow_plan::{Code, Error, Result, Script};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::sleep;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// How long a shutdown waits for a command, unless its job is `interruptible`.
const SHUTDOWN_WAIT_LIMIT: Duration = Duration::from_mins(10);
/// How long to read on after the exit, from a pipe that an escaped child still holds.
const DRAIN: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) struct Shell<'s> {
    pub(crate) script: &'s Script,
    pub(crate) env: &'s [String],
    pub(crate) stdin: Option<&'s str>,
    pub(crate) stdout_limit: usize,
}

/// Its texts are redacted.
pub(crate) struct Exit {
    /// As a shell reports it: 128 and the number, for a signal.
    pub(crate) code: i32,
    pub(crate) is_by_signal: bool,
    pub(crate) stdout: String,
    /// Only the end of it.
    pub(crate) stderr: String,
}

impl Shell<'_> {
    /// A command that is stopped has a definite end: it is dead when this returns.
    pub(crate) async fn run(self, at: &Place<'_>, directory: &Path) -> Result<Exit, Failure> {
        if let Some(scripted) = at.walk.services.stand_in.command(&at.step, &self.script.text) {
            return Ok(scripted.map(|(code, stdout)| Exit {
                code,
                is_by_signal: false,
                stdout,
                stderr: String::new(),
            })?);
        }
        let mut group =
            ProcessGroup::spawn(&mut self.command(at, directory)).map_err(cannot_start)?;
        let input = group.leader.stdin.take();
        let output = group.leader.stdout.take();
        let log = group.leader.stderr.take();
        let mut stdout = Collector::whole(at, self.stdout_limit);
        let mut stderr = Collector::tail(at);
        let status = {
            let feed = async {
                // A command need not read its input.
                if let (Some(mut input), Some(text)) = (input, self.stdin) {
                    input.write_all(text.as_bytes()).await.ok();
                }
                Ok(())
            };
            let mut pipes = std::pin::pin!(futures::future::maybe_done(async {
                tokio::try_join!(feed, stdout.read(output), stderr.read(log)).map(drop)
            }));
            let mut interruption = std::pin::pin!(interruption(at));
            let ended = loop {
                tokio::select! {
                    biased;
                    () = &mut pipes, if pipes.as_mut().output_mut().is_none() => {
                        if let Some(Err(flood)) = pipes.as_mut().output_mut() {
                            break Err(Failure::conclusive(flood.clone()));
                        }
                    }
                    status = group.leader.wait() => {
                        break status.map_err(|error| Failure::conclusive(cannot_start(error)));
                    }
                    cause = &mut interruption => break Err(cause),
                }
            };
            if ended.is_err() {
                group.terminate(GRACE).await.ok();
            } else {
                drop(group);
            }
            let status = ended?;
            tokio::time::timeout(DRAIN, &mut pipes).await.ok();
            pipes.as_mut().take_output().transpose().map_err(Failure::conclusive)?;
            status
        };
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(-1);
        Ok(Exit {
            code,
            is_by_signal: status.signal().is_some(),
            stdout: stdout.finish(),
            stderr: stderr.finish(),
        })
    }

    fn command(&self, at: &Place, directory: &Path) -> Command {
        let environment = at.walk.services.gate.environment();
        let named = self.env.iter().filter_map(|name| Some((name, environment.get(name)?)));
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg("--").arg(&self.script.text).arg("sh").current_dir(directory);
        command
            .env_clear()
            .envs(environment.inherited())
            .envs(named)
            .envs(self.script.values.iter().cloned());
        command.env("RATCHETFLOW_PIPELINE_DIR", &environment.directory);
        command
            .stdin(if self.stdin.is_some() { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }
}

async fn interruption(at: &Place<'_>) -> Failure {
    let walk = at.walk;
    let shutdown = async {
        walk.services.closing.cancelled().await;
        if !walk
            .version
            .plan
            .job(&walk.journal.run.job)
            .is_ok_and(|job| job.scheduling.interruptible)
        {
            sleep(SHUTDOWN_WAIT_LIMIT).await;
        }
    };
    tokio::select! {
        () = at.stop.cancelled() => Failure::cancelled(),
        () = shutdown => Error::new(Code::Cancelled, "a shutdown interrupted it").into(),
    }
}

fn cannot_start(error: io::Error) -> Error {
    let help = if error.kind() == io::ErrorKind::ArgumentListTooLong {
        "; pass a large value through `stdin`"
    } else {
        ""
    };
    Error::new(Code::DependencyFailure, format!("its command could not be run: {error}{help}"))
}

impl Exit {
    pub(crate) fn require_success(&self) -> Result<()> {
        if self.code == 0 { Ok(()) } else { Err(self.failure()) }
    }

    pub(crate) fn failure(&self) -> Error {
        self.explain(Error::new(
            Code::CommandFailed,
            format!("its command exited with {}", self.code),
        ))
    }

    pub(super) fn killed(&self) -> Error {
        self.explain(Error::new(
            Code::CommandFailed,
            format!("it was killed by signal {}", self.code - 128),
        ))
    }

    /// Adds the last of what it printed.
    pub(crate) fn explain(&self, error: Error) -> Error {
        let printed = [("stdout", &self.stdout), ("stderr", &self.stderr)]
            .into_iter()
            .filter(|(_, text)| !text.trim().is_empty());
        printed.fold(error.with_detail("exit_code", self.code), |error, (stream, text)| {
            error.with_detail(stream, tail(text))
        })
    }
}
