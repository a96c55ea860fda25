//! The records of what is never a write. These are stored formats.

use super::calls::CommandRequest;
use super::record::Effect;
use super::turn::Turn;
use crate::telemetry::TraceHeaders;
use ratchetflow_store::{Answer, RunKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GivenInput;

/// What a run starts with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RunInput {
    pub(crate) payload: Arc<Value>,
    pub(crate) metadata: Arc<Value>,
    #[serde(default, skip_serializing_if = "FixedVersions::is_none")]
    pub(crate) versions: FixedVersions,
    /// Its idempotency keys, which a run that resumes it claims again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) keys: Vec<RunKey>,
    /// The caller's trace context.
    #[serde(default, skip_serializing_if = "HashMap::is_empty")]
    pub(crate) trace: TraceHeaders,
}

impl Effect for GivenInput {
    type Output = Arc<RunInput>;
}

/// The versions that a run is created with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum FixedVersions {
    /// The run chooses for itself.
    #[default]
    None,
    /// There was no version to build, so the run succeeds at once. It is stored as `false`.
    NothingToBuild(bool),
    /// The run chooses for those gets that these leave out.
    Some(ChosenVersions),
}

impl FixedVersions {
    fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub(crate) fn get(&self, step_key: &str) -> Option<&ChosenVersion> {
        if let Self::Some(chosen) = self { chosen.get(step_key) } else { None }
    }
}

/// By the key of each get.
pub(crate) type ChosenVersions = BTreeMap<String, ChosenVersion>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChosenVersion {
    pub resource: String,
    pub version: Value,
}

/// The choice of the versions that a job's gets fetch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct VersionChoice;

impl Effect for VersionChoice {
    type Output = ChosenVersions;
}

/// Whether a step's `when` holds. Its record has a request only if that is a command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GuardCheck(pub(crate) CommandRequest);

impl Effect for GuardCheck {
    type Output = bool;
}

/// An agent's start. Its hash covers all that the agent is given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ConversationStart {
    pub(crate) system: Option<String>,
}

impl Effect for ConversationStart {
    type Output = ();
    const IS_WORK: bool = true;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TurnRequest {
    pub(crate) model: String,
    /// What the user has said since the last turn.
    pub(crate) messages: Vec<String>,
}

impl Effect for TurnRequest {
    type Output = Turn;
}

/// A call that a model asked for, and got an error for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FailedModelCall {
    pub(crate) tool: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ErrorForModel {
    pub(crate) error: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) may_have_taken_effect: bool,
}

impl Effect for FailedModelCall {
    type Output = ErrorForModel;
}

/// Work on a workspace's files. A record that only saves them as an artifact has no request.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum FileAccess {
    /// One of an agent's built-in tools. It gives `{result}`.
    Tool { tool: String, arguments: Value },
    /// Gives the text of a file in an artifact.
    Read { file: String, inputs: Vec<(String, String)> },
    /// Gives the id of the artifact that a `get` makes.
    Fetch { version: Value },
}

impl Effect for FileAccess {
    type Output = Arc<Value>;
}

/// A person's answer that stands from an earlier run or attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct EarlierAnswer {
    pub(crate) prompt: String,
}

impl Effect for EarlierAnswer {
    type Output = Answer;
}

/// A choice of the engine's that could fall otherwise in another process. Its key says which.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Note;

impl Effect for Note {
    type Output = Arc<Value>;
}

/// How a step ended, where that was not in success.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StepEnd;

impl Effect for StepEnd {
    type Output = ();
}
