//! An agent's workspace, which can be made again from the journal.
//!
//! It is the last snapshot, which a command's record names, and the edits since, which are in
//! their own records. No folder is made until something live needs one.

use super::files::{Files, READ_LIMIT_BYTES};
use super::folder::Workspace;
use crate::journal::{Failure, FileAccess};
use crate::services::redacted;
use crate::walk::{Flow, Place, Request};
use parking_lot::Mutex;
use ratchetflow_gate::Server;
use ratchetflow_plan::{self as plan, Builtin, Code, Error, Mount, Result};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::OnceCell;

pub(crate) struct AgentWorkspace<'b> {
    /// The working folder, relative to the workspace.
    pub(crate) dir: String,
    outputs: &'b [Mount],
    recipe: Mutex<Recipe>,
    workspace: OnceCell<Arc<Workspace>>,
    servers: Mutex<HashMap<String, Arc<Server>>>,
}

#[derive(Clone)]
struct Recipe {
    /// Folders and the artifacts that fill them.
    artifacts: Vec<(String, String)>,
    edits: Vec<(Builtin, Value)>,
}

impl<'b> AgentWorkspace<'b> {
    pub(crate) fn new(dir: String, inputs: Vec<(String, String)>, outputs: &'b [Mount]) -> Self {
        Self {
            dir,
            outputs,
            recipe: Mutex::new(Recipe { artifacts: inputs, edits: Vec::new() }),
            workspace: OnceCell::new(),
            servers: Mutex::default(),
        }
    }

    pub(crate) async fn workspace(&self, at: &Place<'_>) -> Result<Arc<Workspace>> {
        let make = || async {
            let Recipe { artifacts, edits } = self.recipe.lock().clone();
            let workspace = Workspace::new(at, &artifacts, self.outputs).await?;
            let files = self.files(&workspace, 0);
            let unusable = |error| {
                Error::new(Code::InvalidArtifact, format!("cannot work in `{}`: {error}", self.dir))
            };
            files.locate("").and_then(std::fs::create_dir_all).map_err(unusable)?;
            edits
                .iter()
                .try_for_each(|(tool, arguments)| files.apply(*tool, arguments).map(drop))
                .map_err(unusable)?;
            Ok(Arc::new(workspace))
        };
        self.workspace.get_or_try_init(make).await.cloned()
    }

    /// A server whose `cwd` is in the workspace. It lives for as long as this does.
    pub(crate) async fn server(
        &self,
        at: &Place<'_>,
        declared: &Arc<plan::Server>,
    ) -> Result<Arc<Server>> {
        let workspace = self.workspace(at).await?;
        let mut servers = self.servers.lock();
        if !servers.contains_key(&declared.name) {
            servers.insert(
                declared.name.clone(),
                at.walk.services.gate.server_within(declared, workspace.path())?,
            );
        }
        Ok(servers[&declared.name].clone())
    }

    /// Makes a snapshot that a record names the start of the recipe.
    pub(crate) fn start_from(&self, snapshot: Option<&str>) {
        if let Some(artifact) = snapshot {
            *self.recipe.lock() =
                Recipe { artifacts: vec![(String::new(), artifact.to_owned())], edits: Vec::new() };
        }
    }

    /// Records what a server has done to the files. False if that was lost, with its process.
    pub(crate) async fn keep_changes(&self, at: &Place<'_>) -> Flow<bool> {
        let save = async {
            Ok(match self.workspace.get() {
                Some(workspace) => Some(workspace.save(at, "").await?),
                None => None,
            })
        };
        let snapshot: Option<String> = at.read_value(Request::<FileAccess>::bare(), save).await?;
        self.start_from(snapshot.as_deref());
        Ok(snapshot.is_some())
    }

    /// A file tool's result, or `{error}`.
    pub(crate) async fn apply(
        &self,
        at: &Place<'_>,
        tool: Builtin,
        arguments: &Value,
        read_limit: Option<usize>,
    ) -> Flow<Arc<Value>> {
        let work = async {
            let files =
                self.files(&*self.workspace(at).await?, read_limit.unwrap_or(READ_LIMIT_BYTES));
            let arguments = arguments.clone();
            let applied = tokio::task::spawn_blocking(move || files.apply(tool, &arguments))
                .await
                .unwrap_or_else(|panic| Err(panic.into()));
            let result = applied.unwrap_or_else(|error| json!({"error": error.to_string()}));
            let result = redacted(at.walk.services.gate.environment(), result);
            Ok::<_, Failure>(json!({"result": result}).into())
        };
        let access = FileAccess::Tool { tool: tool.to_string(), arguments: arguments.clone() };
        let fields = at.read(Request::of(access).depending_on(&json!(read_limit)), work).await?;
        if matches!(tool, Builtin::WriteFile | Builtin::EditFile)
            && fields["result"].get("error").is_none()
        {
            self.recipe.lock().edits.push((tool, arguments.clone()));
        }
        Ok(fields)
    }

    fn files(&self, workspace: &Workspace, read_limit: usize) -> Files {
        Files { root: workspace.path().to_owned(), dir: self.dir.clone().into(), read_limit }
    }
}
