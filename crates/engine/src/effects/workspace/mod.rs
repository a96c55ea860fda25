//! The folders that steps work in, and the artifacts that go into them and come out.

mod agent_workspace;
mod files;
mod folder;
mod mounts;
mod search;

pub(crate) use agent_workspace::AgentWorkspace;
pub(crate) use folder::{Workspace, sweep_workspaces};
pub(crate) use mounts::{mounted, publish_outputs, read_artifact_file};
pub(crate) use search::SEARCH_MODES;
