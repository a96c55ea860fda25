//! One file a command.

mod answer;
mod cancel;
mod inbox;
mod init;
mod mcp;
mod publish;
mod run;
mod runs;
mod serve;
mod token;
mod validate;

use crate::output::Exit;
use ratchetflow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a working example
    Init(init::Args),
    /// Report every problem in a pipeline
    Validate(validate::Args),
    /// Run a job, with live progress
    Run(run::Args),
    /// Serve jobs as MCP tools, and carry on every run that is ready
    #[command(visible_alias = "web")]
    Serve(serve::Args),
    /// Show the history, or all that one run did
    Runs(runs::Args),
    /// List what waits for an answer
    Inbox(inbox::Args),
    /// Answer a waiting run, and continue it
    Answer(answer::Args),
    /// Cancel a run
    Cancel(cancel::Args),
    /// Switch a job's MCP tool on or off
    Publish(publish::Args),
    /// Manage the tokens that callers use
    #[command(subcommand)]
    Token(token::Command),
    /// Inspect, call, pin and log in to MCP servers
    #[command(subcommand)]
    Mcp(mcp::Command),
}

impl Command {
    pub async fn run(self, json: bool) -> Result<Exit> {
        match self {
            Self::Init(args) => init::run(args),
            Self::Validate(args) => validate::run(args, json).await,
            Self::Run(args) => run::run(args, json).await,
            Self::Serve(args) => serve::run(args).await,
            Self::Runs(args) => runs::run(args, json).await,
            Self::Inbox(args) => inbox::run(args, json).await,
            Self::Answer(args) => answer::run(args, json).await,
            Self::Cancel(args) => cancel::run(args, json).await,
            Self::Publish(args) => publish::run(args, json).await,
            Self::Token(command) => token::run(command, json).await,
            Self::Mcp(command) => mcp::run(command, json).await,
        }
    }
}

/// Does `work` and then closes the engine, so that no child process is cut off.
async fn closing<T>(engine: &ratchetflow::Engine, work: impl Future<Output = T>) -> T {
    let result = work.await;
    engine.close().await;
    result
}
