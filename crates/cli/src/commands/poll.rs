use crate::follower::{RunFollower, exit_on_next_signal, next_signal};
use crate::output::{self, Exit};
use crate::progress;
use crate::target::{Running, Target, local_user};
use ratchetflow::{Observer, Options, Result, Serves};
use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    running: Running,
}

pub async fn run(Args { target, running }: Args, json: bool) -> Result<Exit> {
    let signal = next_signal();
    let (walked, run_ids) = mpsc::channel();
    let show = progress::live();
    let observer: Observer = Arc::new(move |run_id, event| match event {
        ratchetflow::Event::TakenUp => drop(walked.send(run_id.to_owned())),
        other => {
            if let Some(show) = &show {
                show(run_id, other.clone());
            }
        }
    });
    let plan = target.pipeline()?.read()?.plan;
    let jobs: Vec<_> = plan.jobs.iter().filter(|job| job.starts_by_itself()).collect();
    let serves = Serves::Only(jobs.iter().map(|job| job.name.clone()).collect());
    let engine = target
        .deploy(Options { serves, observer: Some(observer), ..running.options(&target) })
        .await?;
    let work = async {
        engine.check_runnable(jobs)?;
        engine.check_triggers().await?;
        engine.poll(&local_user()).await
    };
    let polled = super::closing(&engine, async {
        tokio::select! {
            errors = work => Some(errors),
            _ = signal => { exit_on_next_signal(); None }
        }
    })
    .await;
    let Some(errors) = polled.transpose()? else { return Ok(Exit::Interrupted) };

    let follower = RunFollower { engine: &engine, target: &target, asks: &[], owns_run: true };
    let mut exit = Exit::Succeeded;
    let mut results = Vec::new();
    for run_id in run_ids.try_iter().collect::<BTreeSet<_>>() {
        let result = engine.run(&run_id, &local_user()).await?;
        exit = exit.or_worse(follower.summarize(&result));
        results.push(result);
    }
    errors.iter().for_each(output::error);
    if results.is_empty() && errors.is_empty() {
        output::note("nothing new");
    }
    let queued: i64 = engine.triggers(&local_user()).await?.iter().map(|job| job.queued_runs).sum();
    if queued > 0 {
        output::warning(format!("{queued} queued; `ratchetflow triggers` shows more"));
    }
    if json {
        output::json(&results);
    }
    Ok(if errors.is_empty() { exit } else { exit.or_worse(Exit::Errored) })
}
