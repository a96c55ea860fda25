//! Commands as effects: each in a workspace, and on the record.

mod output;
mod shell;

pub(crate) use shell::{Exit, Shell};

use crate::effects::workspace::{AgentWorkspace, Workspace};
use crate::journal::{Failure, Outcome, RecordKind};
use crate::walk::{Flow, Place, Request};
use ratchetflow_gate::Repeat;
use ratchetflow_plan::{Mount, Result, Schema, Script};
use ratchetflow_store::Question;
use serde_json::{Value, json};
use std::sync::Arc;

const STDOUT_LIMIT_BYTES: usize = 16 << 20;

/// A step's workspace, made when it is first needed and kept from one attempt to the next.
pub(crate) type LazyWorkspace = tokio::sync::OnceCell<Arc<Workspace>>;

pub(crate) struct Invocation<'i> {
    pub(crate) kind: RecordKind,
    pub(crate) repeat: Repeat,
    pub(crate) script: Script,
    pub(crate) env: &'i [String],
    pub(crate) stdin: Option<String>,
    /// Folders, and the artifacts that fill them.
    pub(crate) inputs: Vec<(String, String)>,
    pub(crate) outputs: &'i [Mount],
    /// What a result must fit that a person brings, after a crash.
    pub(crate) result_schema: Option<&'i Schema>,
    /// An agent's workspace, to work in instead of a new one.
    pub(crate) agent_workspace: Option<&'i AgentWorkspace<'i>>,
}

impl<'i> Invocation<'i> {
    /// A command that changes nothing, in an empty folder.
    pub(crate) fn reading(script: Script, env: &'i [String]) -> Self {
        Self {
            kind: RecordKind::Command,
            repeat: Repeat::Read,
            script,
            env,
            stdin: None,
            inputs: Vec::new(),
            outputs: &[],
            result_schema: None,
            agent_workspace: None,
        }
    }

    /// `finish` turns the exit and the workspace into the value that is recorded.
    pub(crate) async fn make<F: Future<Output = Result<Value, Failure>>>(
        &self,
        at: &Place<'_>,
        lazy_workspace: &LazyWorkspace,
        finish: impl Fn(Exit, Arc<Workspace>) -> F,
    ) -> Flow<Arc<Value>> {
        let (request, finish) = (&Arc::new(self.describe()), &finish);
        let describe = || Question {
            prompt: "The command".to_owned(),
            schema: self.result_schema.map(|schema| schema.json().clone()),
            details: Some(Value::clone(request)),
            ..Question::default()
        };
        at.settle(describe, |at| async move {
            let prepare = async {
                let new = || async {
                    Workspace::new(&at, &self.inputs, self.outputs).await.map(Arc::new)
                };
                let at = &at;
                let workspace = match self.agent_workspace {
                    Some(agent_workspace) => agent_workspace.workspace(at).await?,
                    None => lazy_workspace.get_or_try_init(new).await?.clone(),
                };
                let directory = workspace.path().join(
                    self.agent_workspace
                        .map_or_default(|agent_workspace| agent_workspace.dir.as_str()),
                );
                let shell = Shell {
                    script: &self.script,
                    env: self.env,
                    stdin: self.stdin.as_deref(),
                    stdout_limit: STDOUT_LIMIT_BYTES,
                };
                let perform =
                    async move { finish(shell.run(at, &directory).await?, workspace).await };
                Ok((self.repeat, Box::pin(async { Outcome::from(perform.await) })))
            };
            at.act(Request::new(self.kind, request.clone()), Box::pin(prepare)).await
        })
        .await
    }

    fn describe(&self) -> Value {
        let pairs = |pairs: &[(String, String)]| Value::from_iter(pairs.iter().cloned());
        let outputs: Vec<_> = self.outputs.iter().map(|mount| &mount.folder).collect();
        let parts = [
            ("run", json!(self.script.text)),
            ("values", pairs(&self.script.values)),
            ("stdin", json!(self.stdin)),
            ("env", json!(self.env)),
            ("inputs", pairs(&self.inputs)),
            ("outputs", json!(outputs)),
        ];
        parts
            .into_iter()
            .filter(|(_, part)| ![Value::Null, json!([]), json!({})].contains(part))
            .collect()
    }
}
