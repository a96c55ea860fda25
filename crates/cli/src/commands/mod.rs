//! One file a command.

mod answer;
mod cancel;
mod cases;
mod deploy;
mod explain;
mod inbox;
mod init;
mod mcp;
mod poll;
mod publish;
mod run;
mod runs;
mod serve;
mod state;
mod test;
mod token;
mod triggers;
mod user;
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
    /// Run every job against its asserts, or run test cases, and keep nothing
    Test(test::Args),
    /// Poll each trigger once, and see the runs that it starts through
    Poll(poll::Args),
    /// Show how the triggers and schedules are doing
    Triggers(triggers::Args),
    /// Serve MCP, REST and the studio, poll triggers, and carry on every run that is ready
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
    /// Manage the accounts of the studio
    #[command(subcommand)]
    User(user::Command),
    /// Inspect, call, pin and log in to MCP servers
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// Make the file the version that servers without files run
    Deploy(crate::target::Target),
    /// Move or back up a state
    #[command(subcommand)]
    State(state::Command),
    /// Print the jobs as a Mermaid graph, with their tools and effects
    Explain(crate::target::Target),
    /// Print the pipeline file's JSON Schema, for editors
    Schema,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub async fn run(self, json: bool) -> Result<Exit> {
        match self {
            Self::Init(args) => init::run(args),
            Self::Validate(args) => validate::run(args, json).await,
            Self::Run(args) => run::run(args, json).await,
            Self::Test(args) => test::run(args, json).await,
            Self::Poll(args) => poll::run(args, json).await,
            Self::Triggers(args) => triggers::run(args, json).await,
            Self::Explain(target) => explain::run(&target, json),
            Self::Schema => {
                crate::output::json(&ratchetflow_plan::format::json_schema());
                Ok(Exit::Succeeded)
            }
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::command(), "ratchetflow", &mut script);
                crate::output::data(String::from_utf8_lossy(&script).trim_end());
                Ok(Exit::Succeeded)
            }
            Self::Deploy(target) => deploy::run(&target, json).await,
            Self::State(command) => state::run(command).await,
            Self::Serve(args) => serve::run(args).await,
            Self::Runs(args) => runs::run(args, json).await,
            Self::Inbox(args) => inbox::run(args, json).await,
            Self::Answer(args) => answer::run(args, json).await,
            Self::Cancel(args) => cancel::run(args, json).await,
            Self::Publish(args) => publish::run(args, json).await,
            Self::Token(command) => token::run(command, json).await,
            Self::User(command) => user::run(command, json).await,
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
