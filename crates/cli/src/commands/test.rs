use super::run::run_builds;
use crate::follower::RunFollower;
use crate::output::{self, Exit};
use crate::progress;
use crate::target::{Running, Target, local_user};
use ratchetflow::{Code, Error, Options, Result, Status};
use ratchetflow_plan::Job;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    cases: super::cases::Args,
}

pub async fn run(Args { target, running, cases }: Args, as_json: bool) -> Result<Exit> {
    let version = target.pipeline()?.read()?;
    let engine = target
        .open_scratch(Options {
            observer: progress::live(),
            bypass_cache: true,
            ..running.options(&target)
        })
        .await?;
    let version = engine.deploy(version, &local_user()).await?;
    if let Some(path) = &cases.cases {
        return super::closing(&engine, super::cases::run(&engine, path, &cases, as_json)).await;
    }
    let follower = RunFollower { engine: &engine, target: &target, asks: &[], owns_run: true };
    let mut verdicts = Vec::new();
    let mut announce = |name: &str, verdict: Result<()>| {
        if !as_json {
            output::data(verdict.as_ref().map_or_else(
                |why| format!("FAIL {name}: {}", why.message),
                |()| format!("PASS {name}"),
            ));
        }
        verdicts.push(json!({"name": name, "passed": verdict.is_ok(), "error": verdict.err()}));
    };
    let test_all = async {
        for job in &version.plan.jobs {
            match test(&follower, job).await {
                Err(error) if error.code == Code::Cancelled => return false,
                verdict => announce(&job.name, verdict),
            }
        }
        true
    };
    if !super::closing(&engine, test_all).await {
        return Ok(Exit::Interrupted);
    }
    let names: Vec<_> = version.plan.jobs.iter().map(|job| job.name.clone()).collect();
    if let Some(expected) =
        version.plan.expected_jobs.as_ref().filter(|expected| **expected != names)
    {
        let message = format!(
            "`execution` is [{}], but the jobs are [{}]",
            expected.join(", "),
            names.join(", ")
        );
        announce(&engine.file().name, Err(Error::new(Code::JobAssertionFailed, message)));
    }
    if as_json {
        output::json(&verdicts);
    }
    Ok(if verdicts.iter().all(|verdict| verdict["passed"] == true) {
        Exit::Succeeded
    } else {
        Exit::Failed
    })
}

async fn test(follower: &RunFollower<'_>, job: &Job) -> Result<()> {
    let mut results = Vec::new();
    let refusal =
        run_builds(follower, job, json!({}), false, |result| results.push(result)).await.err();
    let interrupted = || Error::new(Code::Cancelled, "it was interrupted");
    if refusal.as_ref().is_some_and(|error| error.code == Code::Cancelled) {
        return Err(interrupted());
    }
    for result in &results {
        if let Some(wait) = &result.waiting {
            // Left waiting, it would keep its serial groups from the next job.
            follower.engine.cancel(&result.run_id, &local_user()).await?;
            follower.follow(&result.run_id, std::future::pending()).await?;
            return Err(Error::new(
                Code::JobAssertionFailed,
                format!("step `{}` waits for a person", wait.step),
            ));
        }
        if matches!(result.status, Status::Running | Status::Aborted) {
            return Err(interrupted());
        }
    }
    let ids: Vec<_> = results.into_iter().map(|result| result.run_id).collect();
    follower.engine.judge(&job.name, &ids, refusal, &local_user()).await
}
