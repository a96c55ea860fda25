//! `mcp …`: the commands that help to write a pipeline, so they work while its jobs are broken.

mod call;
mod diff;
mod import;
mod list;
mod login;
mod pin;
mod tools;

use crate::{output::Exit, target::Target, target::local_user};
use ratchetflow::{McpServer, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the servers, who uses them, and whether they work
    List(list::Args),
    /// Show a server's tools and their arguments
    Tools(OneServer),
    /// Call one tool
    Call(call::Args),
    /// Write or update a server's catalog file, for review
    Pin(pin::Args),
    /// Show what has changed since the catalog was pinned; exits 1 if anything has
    Diff(diff::Args),
    /// Log in to a server that uses OAuth
    Login(login::Args),
    /// Forget a server's login
    Logout(OneServer),
    /// Print `mcp_servers` made from an MCP client's configuration
    Import(import::Args),
}

pub async fn run(command: Command, json: bool) -> Result<Exit> {
    match command {
        Command::List(args) => list::run(args, json).await,
        Command::Tools(args) => args.with(async |server| tools::run(server, json).await).await,
        Command::Call(args) => call::run(args, json).await,
        Command::Pin(args) => pin::run(args).await,
        Command::Diff(args) => diff::run(args, json).await,
        Command::Login(args) => login::login(args).await,
        Command::Logout(args) => args.with(login::logout).await,
        Command::Import(args) => import::run(args, json),
    }
}

#[derive(clap::Args)]
pub struct OneServer {
    #[command(flatten)]
    target: Target,
    /// The server's name in `mcp_servers`
    server: String,
}

impl OneServer {
    async fn with(&self, work: impl AsyncFnOnce(&McpServer) -> Result<Exit>) -> Result<Exit> {
        let plan = self.target.pipeline()?.read_servers()?;
        let engine = self.target.open_scratch(self.target.options()).await?;
        let server = engine.mcp_server(plan.server(&self.server)?, &local_user())?;
        super::closing(&engine, work(&server)).await
    }
}
