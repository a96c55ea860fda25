use crate::follower::{RunFollower, askable_here, next_signal};
use crate::input::read_json;
use crate::output::{self, Exit};
use crate::target::{Running, Target, choose_job, local_user};
use crate::{progress, transcript};
use ratchetflow::{
    Code, Engine, Error, Options, Result, ResumeChoice, RunHandle, RunResult, Start,
};
use serde_json::Value;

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
    /// Go on with a run that has failed, or whose process has gone
    #[arg(long, value_name = "RUN", conflicts_with = "input")]
    resume: Option<String>,
    /// With --resume, run this step and all after it again: NAME, NAME#2, or a path like BLOCK/NAME
    #[arg(long, value_name = "STEP", requires = "resume")]
    from: Vec<String>,
    /// With --resume, try this step's failures again, also those that were handled; repeat for more
    #[arg(long, value_name = "STEP", requires = "resume")]
    retry: Vec<String>,
    /// With --resume, change nothing, and list what stands, what runs and which writes would repeat
    #[arg(long, requires = "resume")]
    dry_run: bool,
    /// Build versions that were built before, and bypass the cache
    #[arg(long)]
    force: bool,
    /// Keep each step's folder, and say where it is
    #[arg(long)]
    keep_workspace: bool,
    #[command(flatten)]
    running: Running,
}

pub async fn run(args: Args, json: bool) -> Result<Exit> {
    let target = &args.target;
    let input = read_json(&args.input)?;
    let options = Options {
        observer: progress::live(),
        bypass_cache: args.force,
        keep_workspaces: args.keep_workspace,
        ..args.running.options(target)
    };
    let engine = if args.dry_run {
        Engine::open(&target.pipeline()?, options).await?
    } else if args.resume.is_some() {
        target.open_to_continue(options).await?
    } else {
        target.deploy(options).await?
    };
    let follower = RunFollower { engine: &engine, target, asks: askable_here(), owns_run: true };
    let work = async {
        let exit = match &args.resume {
            Some(run_id) => match resume(&follower, run_id, &args, json).await {
                Err(error) if error.code == Code::ResumeRefused => {
                    refuse_resume(&error, run_id, json)
                }
                other => other?,
            },
            None => start(&follower, &args, input, json).await?,
        };
        if !args.dry_run {
            engine.prune(&local_user()).await?;
        }
        Ok::<_, Error>(exit)
    };
    match super::closing(&engine, work).await {
        Err(error) if error.code == Code::Cancelled => Ok(Exit::Interrupted),
        other => other,
    }
}

async fn resume(follower: &RunFollower<'_>, run_id: &str, args: &Args, json: bool) -> Result<Exit> {
    let engine = follower.engine;
    let caller = local_user();
    let choice = ResumeChoice { from: args.from.clone(), retry: args.retry.clone() };
    if args.dry_run {
        let version = follower.target.reread(engine).await?;
        let preview = engine.preview_resume(run_id, &choice, version.into(), &caller).await?;
        if json {
            output::json(&preview)
        } else {
            transcript::print_preview(&preview)
        }
        return Ok(Exit::Succeeded);
    }
    if !engine.run(run_id, &caller).await?.status.has_ended() && choice.is_plain() {
        return Ok(follower.report(&follower.follow(run_id, next_signal()).await?, json));
    }
    // A new run needs the file as it is now, not its last good version.
    follower.target.reread(engine).await?;
    Ok(follower
        .report(&see_through(follower, engine.resume(run_id, &choice, &caller)).await?, json))
}

/// No new run was made, so a script goes on with the same id.
fn refuse_resume(error: &Error, run_id: &str, json: bool) -> Exit {
    output::error(error);
    if json {
        output::json(&serde_json::json!({"error": error, "run_id": run_id}));
    }
    Exit::Errored
}

async fn start(follower: &RunFollower<'_>, args: &Args, input: Value, json: bool) -> Result<Exit> {
    let version = follower.engine.current().await?;
    let job = choose_job(&version.plan, args.job.as_deref())?;
    let mut results = Vec::new();
    let one_run = !job.builds_every_version();
    let mut exit = Exit::Succeeded;
    run_builds(follower, job, input, args.force, |result| {
        exit = exit.or_worse(if json && !one_run {
            follower.summarize(&result)
        } else {
            follower.report(&result, json)
        });
        results.push(result);
    })
    .await?;
    if one_run {
        return Ok(exit);
    }
    if results.is_empty() {
        output::note("there is no new version to build");
    }
    if json {
        output::json(&results);
    }
    let ids: Vec<_> = results.into_iter().map(|result| result.run_id).collect();
    if exit == Exit::Succeeded
        && let Err(unmet) = follower.engine.judge(&job.name, &ids, None, &local_user()).await
    {
        output::error(&unmet);
        return Ok(Exit::Failed);
    }
    Ok(exit)
}

/// Runs the job once or, under `version: every`, once for each version that is due.
pub async fn run_builds(
    follower: &RunFollower<'_>,
    job: &ratchetflow_plan::Job,
    input: Value,
    force: bool,
    mut ended: impl FnMut(RunResult),
) -> Result<()> {
    let engine = follower.engine;
    let caller = local_user();
    let builds = match job.builds_every_version() {
        true => unless_signalled(engine.builds(&job.name, force, &local_user()))
            .await?
            .into_iter()
            .map(Some)
            .collect(),
        false => vec![None],
    };
    for build in builds {
        let start = Start {
            job: &job.name,
            input: input.clone(),
            source: "CLI",
            build,
            ..Start::default()
        };
        let result = match see_through(follower, engine.start(start, &caller)).await {
            // A server's poll has taken this version meanwhile.
            Err(error)
                if error.code == Code::IdempotencyConflict
                    && job.builds_every_version()
                    && job.idempotency_key.is_none() =>
            {
                continue;
            }
            other => other?,
        };
        let was_interrupted = Exit::from(result.status) == Exit::Interrupted;
        ended(result);
        if was_interrupted {
            break;
        }
    }
    Ok(())
}

async fn see_through(
    follower: &RunFollower<'_>,
    start: impl Future<Output = Result<RunHandle>>,
) -> Result<RunResult> {
    let signal = next_signal();
    let handle = unless_signalled(start).await?;
    follower.follow(handle.id().await?, signal).await
}

async fn unless_signalled<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        done = work => done,
        _ = next_signal() => Err(Error::new(Code::Cancelled, "it was interrupted")),
    }
}
