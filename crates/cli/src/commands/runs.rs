use crate::output::{self, Exit, duration};
use crate::target::{Target, local_user};
use crate::transcript;
use ratchetflow::{Code, Engine, Error, Result, RunFilter, RunSummary, Status};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Show all that this run did
    run: Option<String>,
    /// List only this job's runs
    #[arg(long)]
    job: Option<String>,
    /// List only the runs with this status
    #[arg(long, value_parser = status)]
    status: Option<Status>,
    /// Print this run as a test case
    #[arg(long, requires = "run", conflicts_with = "release_key")]
    export_case: bool,
    /// Let another run have this run's idempotency key
    #[arg(long, requires = "run")]
    release_key: bool,
    /// The most to list, newest first
    #[arg(long, default_value_t = 100)]
    limit: u32,
    /// List only runs older than this one
    #[arg(long, value_name = "RUN")]
    before: Option<String>,
}

pub async fn run(args: Args, json: bool) -> Result<Exit> {
    let engine = args.target.open_state().await?;
    args.target.point_out_stranded_runs(&engine).await?;
    match &args.run {
        None => list(&engine, args, json).await?,
        Some(run_id) if args.export_case => export(&engine, &args.target, run_id, json).await?,
        Some(run_id) if args.release_key => {
            let held_one = engine.release_keys(run_id, &local_user()).await?;
            output::note(if held_one { "its key is free" } else { "it holds no key" });
        }
        Some(run_id) => {
            let run = engine.transcript(run_id, &local_user()).await?;
            if json { output::json(&run) } else { transcript::print(&run) }
        }
    }
    Ok(Exit::Succeeded)
}

async fn list(engine: &Engine, args: Args, json: bool) -> Result<()> {
    let Args { job, status, before, limit, .. } = args;
    let filter = RunFilter { job, status, before, limit, ..RunFilter::default() };
    let runs = engine.runs(filter, &local_user()).await?;
    if json {
        output::json(&runs);
    } else {
        let header = ["RUN", "JOB", "STATUS", "SOURCE", "STARTED", "TOOK"];
        output::table(header, runs.iter().cloned().map(row));
    }
    if let Some(last) = runs.last().filter(|_| runs.len() == limit as usize) {
        output::note(format!("for older runs, add --before {}", last.result.run_id));
    }
    Ok(())
}

fn row(run: RunSummary) -> [String; 6] {
    let status = if run.queued { "queued".to_owned() } else { run.result.status.to_string() };
    let took = duration(run.result.metrics.duration_ms as u64);
    [run.result.run_id, run.job, status, run.source, run.started_at, took]
}

async fn export(engine: &Engine, target: &Target, run_id: &str, json: bool) -> Result<()> {
    let case = engine.export_case(run_id, &local_user()).await?;
    let yaml = serde_saphyr::to_string(&case)
        .map_err(|error| Error::new(Code::Internal, error.to_string()))?;
    let version = engine.transcript(run_id, &local_user()).await?.summary.version;
    warn_if_it_fails(target, engine.version(&version, &local_user()).await?, &yaml).await?;
    if json {
        output::json(&case)
    } else {
        output::data(yaml.trim_end())
    }
    Ok(())
}

/// Not all that a run can meet has a fake, so the case is tried before it is handed over.
async fn warn_if_it_fails(
    target: &Target,
    version: std::sync::Arc<ratchetflow::Version>,
    yaml: &str,
) -> Result<()> {
    let engine = target.open_scratch(target.options()).await?;
    for case in ratchetflow_plan::read_cases(
        "the case",
        yaml,
        &engine.deploy(version, &local_user()).await?.plan,
    )? {
        for difference in engine.try_case(&case.into(), false, &local_user()).await?.differences {
            output::warning(format!(
                "the case needs an edit to pass: {} is {}",
                difference.what, difference.actual
            ));
        }
    }
    Ok(())
}

fn status(text: &str) -> Result<Status, &'static str> {
    text.parse().map_err(|_| "choose from running, waiting, succeeded, failed, errored, aborted")
}
