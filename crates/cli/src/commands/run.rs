use crate::conduct::{Conductor, askable_here, next_signal};
use crate::output::Exit;
use crate::progress;
use crate::target::{Target, choose_job, operator, read_json};
use ratchetflow::{Engine, Options, Result, Start};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The job, if the file has several
    #[arg(long)]
    job: Option<String>,
    /// The run's input: JSON, @PATH, or - for standard input
    #[arg(long, value_name = "JSON", default_value = "{}")]
    input: String,
    /// Go on with a run whose process has gone
    #[arg(long, value_name = "RUN", conflicts_with_all = ["input", "job"])]
    resume: Option<String>,
    /// Do not probe servers before the first step
    #[arg(long, env = "RATCHETFLOW_NO_PREFLIGHT", value_parser = clap::builder::BoolishValueParser::new())]
    no_preflight: bool,
}

pub async fn run(args: Args, json: bool) -> Result<Exit> {
    let target = &args.target;
    let input = read_json(&args.input)?;
    let options = Options {
        observer: progress::live(),
        skip_preflight: args.no_preflight,
        ..target.options()
    };
    let engine = match args.resume {
        Some(_) => target.open_to_continue(options).await?,
        None => target.deploy(options).await?,
    };
    let conductor = Conductor { engine: &engine, target, asks: askable_here(), owns_run: true };
    let work = async {
        let mut signal = Box::pin(next_signal());
        let handle;
        let run_id = match &args.resume {
            Some(run_id) => run_id,
            None => {
                handle = tokio::select! {
                    started = start(&engine, args.job.as_deref(), input) => started?,
                    _ = &mut signal => return Ok(Exit::Interrupted),
                };
                handle.id().await?
            }
        };
        Ok(conductor.report(&conductor.follow(run_id, signal).await?, json))
    };
    super::closing(&engine, work).await
}

async fn start(
    engine: &Engine,
    job: Option<&str>,
    input: serde_json::Value,
) -> Result<ratchetflow::RunHandle> {
    let version = engine.current().await?;
    let job = &choose_job(&version.plan, job)?.name;
    engine.start(Start { job, input, source: "CLI" }, &operator()).await
}
