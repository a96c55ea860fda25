//! The `ratchetflow` command. Data goes to stdout, and progress to stderr.

mod commands;
mod conduct;
mod output;
mod progress;
mod target;

use clap::{CommandFactory, FromArgMatches, Parser};
use output::Exit;
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Durable workflows over MCP
#[derive(Parser)]
#[command(name = "ratchetflow", version, max_term_width = 100)]
#[command(
    after_help = "Exit codes: 0 succeeded, 1 failed, 2 errored or invalid, 3 waiting, 130 interrupted."
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// Print data, and any error, as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// How much to log; `debug` includes what MCP servers print
    #[arg(long, global = true, help_heading = "Global options", env = "RATCHETFLOW_LOG")]
    #[arg(default_value = "warn", value_name = "LEVEL")]
    log: Level,
}

/// Each level of a plan takes several frames, and a file may nest them deeply.
const STACK_BYTES: usize = 64 << 20;

fn command() -> clap::Command {
    // Where no other argument must follow it, the file defaults to the project in this folder.
    fn with_default_file(command: clap::Command) -> clap::Command {
        let required: Vec<_> = command
            .get_positionals()
            .filter(|arg| arg.is_required_set())
            .map(|arg| arg.get_id().to_string())
            .collect();
        let is_alone = required == ["file"] && command.get_name() != "import";
        command
            .mut_args(|arg| {
                if is_alone && arg.get_id() == "file" {
                    arg.required(false).default_value(".")
                } else {
                    arg
                }
            })
            .mut_subcommands(with_default_file)
    }
    with_default_file(Cli::command())
}

fn main() {
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    // Libraries may log whole messages and tokens, so only our own lines get through.
    let ours = Targets::new().with_target("ratchetflow", cli.log);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(lines.with_filter(ours)).init();

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build();
    let runtime = runtime.map_err(|error| {
        ratchetflow::Error::new(ratchetflow::Code::Internal, format!("cannot start: {error}"))
    });
    let exit = runtime
        .as_ref()
        .map_err(Clone::clone)
        .and_then(|runtime| runtime.block_on(cli.command.run(cli.json)))
        .unwrap_or_else(|error| {
            output::refusal(&error, cli.json);
            Exit::Errored
        });
    // Returning would wait for a read of the terminal that may never end.
    std::process::exit(exit as i32);
}
