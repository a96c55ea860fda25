//! Commands as effects: each in a workspace, and on the record.

mod output;
mod shell;

pub(crate) use shell::{Exit, Shell};

use crate::effects::workspace::{AgentWorkspace, Workspace};
use crate::journal::{
    Class, CommandOutput, CommandRequest, Failure, GuardCheck, Outcome, exit_means_killed,
};
use crate::lineage::Target;
use crate::walk::{Flow, Operation, Place, Request};
use ratchetflow_gate::Repeat;
use ratchetflow_plan::{Mount, Result, Schema, Script};
use ratchetflow_store::Question;
use serde_json::json;
use std::sync::Arc;

const STDOUT_LIMIT_BYTES: usize = 16 << 20;

/// A step's workspace, made when it is first needed and kept from one attempt to the next.
pub(crate) type LazyWorkspace = tokio::sync::OnceCell<Arc<Workspace>>;

pub(crate) struct Invocation<'i> {
    pub(crate) repeat: Repeat,
    pub(crate) script: Script,
    pub(crate) env: &'i [String],
    pub(crate) stdin: Option<String>,
    /// Folders, and the artifacts that fill them.
    pub(crate) inputs: Vec<(String, String)>,
    pub(crate) outputs: &'i [Mount],
    /// What a result must fit that a person brings, after a crash.
    pub(crate) result_schema: Option<&'i Schema>,
    /// The exit status that its step asserts.
    pub(crate) expected_code: Option<i32>,
    /// The name of the resource that it writes, if it is a `put`'s.
    pub(crate) resource: Option<&'i str>,
    /// An agent's workspace, to work in instead of a new one.
    pub(crate) agent_workspace: Option<&'i AgentWorkspace<'i>>,
}

impl<'i> Invocation<'i> {
    /// A command that changes nothing, in an empty folder.
    pub(crate) fn reading(script: Script, env: &'i [String]) -> Self {
        Self {
            repeat: Repeat::Read,
            script,
            env,
            stdin: None,
            inputs: Vec::new(),
            outputs: &[],
            result_schema: None,
            resource: None,
            expected_code: None,
            agent_workspace: None,
        }
    }

    /// `finish` turns the exit and the workspace into the output that is recorded.
    pub(crate) async fn make<F: Future<Output = Result<CommandOutput, Failure>>>(
        &self,
        at: &Place<'_>,
        lazy_workspace: &LazyWorkspace,
        finish: impl Fn(Exit, Arc<Workspace>) -> F,
    ) -> Flow<Arc<CommandOutput>> {
        let request = &Request::of(self.describe());
        let finish = &finish;
        let operation = Operation {
            request,
            target: &|| self.target(),
            describe: &|| Question {
                prompt: "The command".to_owned(),
                schema: self.result_schema.map(|schema| schema.json().clone()),
                details: Some(json!(self.describe())),
                ..Question::default()
            },
        };
        at.settle(operation, |at| async move {
            let at = &at;
            let prepare = async {
                let workspace = self.workspace(at, lazy_workspace).await?;
                let perform = async move {
                    match self.run_in(at, &workspace).await {
                        Ok(exit) if self.leaves_doubt(&exit) => {
                            Outcome::Unknown(exit.killed().into())
                        }
                        Ok(exit) => finish(exit, workspace).await.map(Arc::new).into(),
                        Err(failure) => Outcome::Failed(failure),
                    }
                };
                Ok((self.repeat, Box::pin(perform)))
            };
            at.act(request, Box::pin(prepare)).await
        })
        .await
    }

    /// As a step's `when`. Any status but 0 and 1 is an error, so that a broken guard skips no approval.
    pub(crate) async fn holds(&self, at: &Place<'_>) -> Flow<bool> {
        let ask = async {
            let workspace = Workspace::new(at, &self.inputs, self.outputs).await?;
            let exit = self.run_in(at, &workspace).await?;
            match exit.code {
                0 | 1 => Ok(exit.code == 0),
                _ => Err(Failure {
                    class: Class::Errored,
                    ..exit.failure().within("its `when`").into()
                }),
            }
        };
        at.read(Request::of(GuardCheck(self.describe())), ask).await
    }

    async fn workspace(
        &self,
        at: &Place<'_>,
        lazy_workspace: &LazyWorkspace,
    ) -> Result<Arc<Workspace>> {
        let new = || async { Workspace::new(at, &self.inputs, self.outputs).await.map(Arc::new) };
        match self.agent_workspace {
            Some(shared) => shared.workspace(at).await,
            None => lazy_workspace.get_or_try_init(new).await.cloned(),
        }
    }

    async fn run_in(&self, at: &Place<'_>, workspace: &Workspace) -> Result<Exit, Failure> {
        let directory = workspace
            .path()
            .join(self.agent_workspace.map_or_default(|shared| shared.dir.as_str()));
        let shell = Shell {
            script: &self.script,
            env: self.env,
            stdin: self.stdin.as_deref(),
            stdout_limit: STDOUT_LIMIT_BYTES,
        };
        shell.run(at, &directory).await
    }

    /// A write that something else has killed half-way may have done its work.
    fn leaves_doubt(&self, exit: &Exit) -> bool {
        let was_killed = exit.is_by_signal || exit_means_killed(exit.code.into());
        was_killed && self.repeat == Repeat::Never && self.expected_code != Some(exit.code)
    }

    fn target(&self) -> Option<Target> {
        match self.resource {
            _ if self.repeat == Repeat::Read => None,
            Some(name) => Some(Target::Resource { name: name.to_owned(), server: None }),
            None => Some(Target::Command(self.script.text.clone())),
        }
    }

    fn describe(&self) -> CommandRequest {
        let pairs = |pairs: &[(String, String)]| {
            pairs.iter().map(|(name, text)| (name.clone(), text.as_str().into())).collect()
        };
        CommandRequest {
            run: self.script.text.clone(),
            values: pairs(&self.script.values),
            stdin: self.stdin.clone(),
            env: self.env.to_vec(),
            inputs: pairs(&self.inputs),
            outputs: self.outputs.iter().map(|mount| mount.folder.clone()).collect(),
        }
    }
}
