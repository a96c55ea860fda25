//! The `ratchetflow` command. Data goes to stdout, and progress to stderr.

mod commands;
mod follower;
mod input;
mod output;
mod progress;
mod runtime;
mod stderr;
mod target;
mod telemetry;
mod transcript;

use clap::{CommandFactory, FromArgMatches, Parser};
use output::Exit;
use tracing::Level;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
/// Freed memory goes back to the system this soon. Later raises the peak, and at once costs time.
const PURGE_DELAY_MS: std::ffi::c_long = 10;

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
    /// How to write what goes to stderr
    #[arg(long, global = true, help_heading = "Global options", env = "RATCHETFLOW_LOG_FORMAT")]
    #[arg(default_value = "text", value_name = "FORMAT", value_parser = ["text", "json"])]
    log_format: String,
}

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
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    telemetry::start_logs(cli.log, cli.log_format == "json");
    let as_json = cli.json;
    let exit = run(cli).unwrap_or_else(|error| {
        output::refusal(&error, as_json);
        Exit::Errored
    });
    stderr::flush();
    std::process::exit(exit as i32);
}

fn run(cli: Cli) -> ratchetflow::Result<Exit> {
    let traces = telemetry::start_traces()?;
    let exit = runtime::block_on(|| cli.command.run(cli.json));
    traces.inspect(|traces| drop(traces.shutdown()));
    exit?
}
