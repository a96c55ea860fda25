//! A server that runs as our child: how it is started and ended.

use crate::{Environment, ProcessGroup, handler::Notices, lines::Lines};
use parking_lot::Mutex;
use ratchetflow_plan::{self as plan, Code, Error, Result};
use std::sync::atomic::AtomicUsize;
use std::{os::unix::fs::PermissionsExt, path::Path, path::PathBuf, process::Stdio};
use std::{sync::Arc, time::Duration};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

const LOG_TAIL_BYTES: usize = 2048;
const EXIT_GRACE: Duration = Duration::from_secs(1);

/// A command line with its variables filled in.
pub(crate) struct Launch {
    program: PathBuf,
    args: Vec<String>,
    cwd: PathBuf,
    env: Vec<(String, String)>,
}

impl Launch {
    /// A relative `cwd` is taken from `base`.
    pub(crate) fn resolve(
        server: &plan::Server,
        declared: &plan::Stdio,
        environment: &Environment,
        base: &Path,
    ) -> Result<Self> {
        let cwd = declared.cwd.as_ref().map(|cwd| environment.resolve(cwd, "cwd")).transpose()?;
        if let Some(cwd) = &cwd {
            server.check_strictly(cwd).map_err(Error::configuration)?;
        }
        let cwd = base.join(cwd.unwrap_or_default());
        if !cwd.is_dir() {
            return Err(Error::configuration(format!("its cwd {} is not a folder", cwd.display())));
        }
        let inherited = environment.inherited().map(|(name, value)| (name.into(), value.into()));
        let env: Vec<_> = inherited.chain(environment.resolve_map(&declared.env, "env")?).collect();
        let command = environment.resolve(&declared.command, "command")?;
        let path = env.iter().rfind(|(name, _)| name == "PATH").map_or("/usr/bin:/bin", |e| &e.1);
        let folders = if command.contains('/') { "" } else { path };
        let executable = |file: &PathBuf| {
            file.metadata()
                .is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
        };
        let mut candidates = std::env::split_paths(folders).map(|dir| cwd.join(dir).join(&command));
        let program = candidates.find(executable).ok_or_else(|| {
            let place = if folders.is_empty() { "an executable file" } else { "on PATH" };
            Error::configuration(format!("its command `{command}` is not {place}"))
        })?;
        let args = declared.args.iter().map(|arg| environment.resolve(arg, "args"));
        Ok(Self { program, args: args.collect::<Result<_>>()?, cwd, env })
    }

    pub(crate) fn start(
        &self,
        name: &str,
        reply_limit: usize,
        environment: Arc<Environment>,
        notices: Arc<Notices>,
    ) -> Result<(Lines<ChildStdout, ChildStdin>, Child)> {
        let mut command = Command::new(&self.program);
        command.args(&self.args).current_dir(&self.cwd).env_clear().envs(self.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = ProcessGroup::spawn(&mut command).map_err(|error| {
            let message = format!("cannot start {}: {error}", self.program.display());
            Error::new(Code::DependencyFailure, message)
        })?;
        let leader = &mut group.leader;
        let pipes = leader.stdin.take().zip(leader.stdout.take()).zip(leader.stderr.take());
        let ((stdin, stdout), stderr) = pipes.expect("all three were piped above");
        let state = Arc::new(PipeState { notices, ..PipeState::default() });
        let lines = Lines::new(stdout, stdin, reply_limit, state);
        let log = tokio::spawn(drain(stderr, name.to_owned(), lines.state.clone(), environment));
        Ok((lines, Child { group, log }))
    }
}

pub(crate) struct Child {
    pub(crate) group: ProcessGroup,
    log: tokio::task::JoinHandle<()>,
}

impl Child {
    /// Ends it as the protocol asks, once its input is closed, and says how it ended.
    pub(crate) async fn end(mut self) -> String {
        tokio::time::timeout(EXIT_GRACE, self.group.leader.wait()).await.ok();
        let status = self.group.terminate(EXIT_GRACE).await;
        tokio::time::timeout(EXIT_GRACE, &mut self.log).await.ok();
        self.log.abort();
        status.map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

/// What the connection needs to know of the pipes, and they of it.
#[derive(Default)]
pub(crate) struct PipeState {
    /// The bytes of the line being received.
    pub(crate) unfinished_line: AtomicUsize,
    /// Each clone that is held raises the limit on a line to that of a tool list.
    pub(crate) listing: Arc<()>,
    pub(crate) log_tail: Mutex<String>,
    pub(crate) notices: Arc<Notices>,
}

/// A full stderr pipe would block the child, so it is always read.
async fn drain(
    stderr: ChildStderr,
    server: String,
    state: Arc<PipeState>,
    environment: Arc<Environment>,
) {
    let mut stderr = BufReader::new(stderr);
    let mut bytes = Vec::new();
    while let Ok(1..) = (&mut stderr).take(64 << 10).read_until(b'\n', &mut bytes).await {
        let mut line = String::from_utf8_lossy(&bytes).into_owned();
        bytes.clear();
        environment.secrets.redact_text(&mut line);
        tracing::debug!(server, "{}", line.trim_end());
        let mut tail = state.log_tail.lock();
        tail.push_str(&line);
        let excess = tail.ceil_char_boundary(tail.len().saturating_sub(LOG_TAIL_BYTES));
        tail.drain(..excess);
    }
}
