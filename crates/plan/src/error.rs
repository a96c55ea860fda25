//! The one error type that reaches users, on every interface.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs. The manual's table of codes is made from these comments.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::EnumMessage,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    /// The pipeline file, a flag or the environment is wrong. Nothing was started.
    InvalidConfiguration,
    /// The run's input does not fit the job's `input_schema`.
    RunInputInvalid,
    /// The run's input is over 1 MiB.
    RunInputTooLarge,
    /// No such run, or it belongs to another token.
    RunNotFound,
    /// The wait is already decided or expired, or the run has none.
    RunNotWaiting,
    /// The answer does not fit the wait, which stays open.
    RunResponseInvalid,
    /// The answer could belong to another question; send it again with `wait_id`.
    WaitIdRequired,
    /// Nobody answered in time. The run is aborted.
    WaitExpired,
    /// A person said no.
    Rejected,
    /// The run was cancelled.
    Cancelled,
    /// The token is missing, unknown, expired or revoked (HTTP 401).
    TriggerTokenInvalid,
    /// The token's job is not published (HTTP 403).
    McpServerDisabled,
    /// The idempotency key belongs to a run with other input, or from another token.
    IdempotencyConflict,
    /// Too many starts or sign-ins in a minute.
    RateLimited,
    /// The caller may not answer this wait, or the catalog does not allow this call.
    Forbidden,
    /// A guest of a demo tried to change something.
    DemoReadOnly,
    /// The server has no such page or route.
    NotFound,
    /// The request is not what the route takes: its method, its body, or the time that it took.
    BadRequest,
    /// The file has changed since it was opened in the editor.
    EditConflict,
    /// An MCP server refused our credentials, or a sign-in to the studio failed.
    Unauthenticated,
    /// An MCP server needs `ratchetflow mcp login`.
    LoginRequired,
    /// A pointer or template names a value that is not there.
    MissingBinding,
    /// A template could not be rendered.
    TemplateError,
    /// A condition compares values of unlike types.
    InvalidCondition,
    /// The arguments do not fit the tool's schema. Nothing was sent.
    InvalidArguments,
    /// The tool ran, but its result is malformed or does not fit its schema.
    InvalidOutput,
    /// The tool ran and reported an error.
    ToolError,
    /// The server no longer offers the tool as the catalog describes it.
    ToolCatalogMismatch,
    /// The tool ran, but its result is over `output_limit_bytes`.
    ToolOutputLimitExceeded,
    /// A command exited with a status other than 0.
    CommandFailed,
    /// A command printed more than its limit, and was stopped.
    CommandOutputLimitExceeded,
    /// A step's `assert` does not hold.
    AssertionFailed,
    /// A job's `assert` does not hold.
    JobAssertionFailed,
    /// An agent did not call a tool that it must.
    RequiredToolUnmet,
    /// An agent kept making the same call with the same result.
    AgentLooping,
    /// A model could not be reached, or gave no usable reply.
    ProviderError,
    /// A step wanted to route back after its last allowed visit.
    MaxVisitsExceeded,
    /// An artifact or a file in one is missing, or a path leads out of it.
    InvalidArtifact,
    /// A resource's `check` failed, or gave no list of versions.
    CheckFailed,
    /// No version of a resource fits the `get`.
    NoVersion,
    /// The run cannot be resumed, or going on might repeat a write. The message says what to choose.
    ResumeRefused,
    /// A write had no definite answer, and a person chose `fail`.
    WriteUnconfirmed,
    /// A `per_run` session ended during a wait or a crash, with its state.
    SessionLost,
    /// No reply came in time.
    Timeout,
    /// A server's queue is full. No run was started; try again.
    CapacityExceeded,
    /// A call went past its limit of pages or rounds, a step past its limit of cells, or an agent or job past its tokens.
    BudgetExhausted,
    /// An MCP server could not be started or reached, or broke the protocol.
    DependencyFailure,
    /// The state database is unreachable, locked, damaged, unwritable or from a newer release.
    StateUnavailable,
    /// The journal does not match the plan that is replaying it. The run is halted.
    ReplayDiverged,
    /// A fault in Ratchetflow itself.
    Internal,
}

/// The detail that holds the message as outsiders get it, where the two differ.
const PUBLIC_MESSAGE: &str = "public_message";

/// The message names the cause and, where there is one, the next action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// Facts for operators. They may quote logs, so token holders do not get them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<Map<String, Value>>>,
    /// The message before any place was put in front of it. See [`Self::cause`].
    #[serde(skip)]
    pub cause: Option<Box<str>>,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), details: None, cause: None }
    }

    pub fn configuration(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidConfiguration, message)
    }

    pub fn unreadable(file: impl fmt::Display, why: std::io::Error) -> Self {
        Self::configuration(format!("cannot read {file}: {why}"))
    }

    #[must_use]
    pub fn with_detail(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.details.get_or_insert_default().insert(key.to_owned(), value.into());
        self
    }

    pub fn detail(&self, key: &str) -> Option<&Value> {
        self.details.as_ref()?.get(key)
    }

    /// Says where it happened: `place: message`.
    #[must_use]
    pub fn within(self, place: impl fmt::Display) -> Self {
        self.within_private(&place, &place)
    }

    /// Like [`Self::within`], for a place whose name holds data. Outsiders get `public_place`.
    #[must_use]
    pub fn within_private(
        mut self,
        place: impl fmt::Display,
        public_place: impl fmt::Display,
    ) -> Self {
        let message = format!("{place}: {}", self.message);
        let public_message = format!("{public_place}: {}", self.public_message());
        let inner = std::mem::replace(&mut self.message, message);
        self.cause.get_or_insert(inner.into());
        if public_message == self.message { self } else { self.with_public_message(public_message) }
    }

    /// For a message that quotes a run's data: what those who may not see the data get instead.
    #[must_use]
    pub fn with_public_message(self, message: impl Into<String>) -> Self {
        self.with_detail(PUBLIC_MESSAGE, message.into())
    }

    pub fn public_message(&self) -> &str {
        self.detail(PUBLIC_MESSAGE).and_then(Value::as_str).unwrap_or(&self.message)
    }

    /// What went wrong, without the places that [`Self::within`] has added.
    pub fn cause(&self) -> &str {
        self.cause.as_deref().unwrap_or(&self.message)
    }

    /// Joins problems that were found together into one error, with the code of the first.
    pub fn all_of(errors: impl IntoIterator<Item = Self>) -> Result<()> {
        let joined = errors.into_iter().reduce(|mut first, next| {
            first.message = format!("{}\n{}", first.message, next.message);
            first.cause = None;
            first.details = first.details.or(next.details);
            first
        });
        joined.map_or(Ok(()), Err)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Error {}

/// The known name that `typed` is most likely a slip for.
pub(crate) fn closest<'k>(typed: &str, known: &[&'k str]) -> Option<&'k str> {
    let typed = typed.to_lowercase();
    let score = |name: &str| strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase());
    let scored = known.iter().map(|name| (score(name), *name));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

/// Help for an unknown name: the closest known one, or else the first of them all.
pub fn did_you_mean<'k>(typed: &str, known: impl IntoIterator<Item = &'k str>) -> String {
    const LISTED: usize = 24;
    let mut known: Vec<&str> = known.into_iter().collect();
    known.sort_unstable();
    match closest(typed, &known) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.is_empty() => "there is none to choose from".to_owned(),
        None if known.len() > LISTED => format!("choose from {}, …", known[..LISTED].join(", ")),
        None => format!("choose from {}", known.join(", ")),
    }
}

/// `1 tool`, `2 tools`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
