use crate::output::{self, Exit};
use crate::target::Target;
use crate::target::local_user;
use ratchetflow::{ResourceReport, Result, TriggerReport};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Trigger this job again, after `max_consecutive_failures` has paused it
    #[arg(long, value_name = "JOB")]
    resume: Option<String>,
}

pub async fn run(Args { target, resume }: Args, json: bool) -> Result<Exit> {
    let engine = target.open_to_continue(target.options()).await?;
    if let Some(job) = resume {
        engine.unpause(&job, &local_user()).await?;
    }
    let reports = engine.triggers(&local_user()).await?;
    if json {
        output::json(&reports)
    } else {
        output::table(["JOB", "QUEUED", "TRIGGER", "STATUS"], reports.iter().flat_map(rows))
    }
    Ok(Exit::Succeeded)
}

fn rows(report: &TriggerReport) -> impl Iterator<Item = [String; 4]> {
    let job = if report.paused { format!("{} (paused)", report.job) } else { report.job.clone() };
    let schedule = report
        .schedule
        .clone()
        .zip(report.next_scheduled_at.as_ref().map(|at| format!("next at {at}")));
    let resources =
        report.resources.iter().map(|resource| (resource.name.clone(), status(resource)));
    resources.chain(schedule).map(move |(trigger, status)| {
        [job.clone(), report.queued_runs.to_string(), trigger, status]
    })
}

fn status(resource: &ResourceReport) -> String {
    let success = resource.last_success_at.as_deref().unwrap_or("never");
    match &resource.last_error {
        Some(error) if resource.failures > 0 => {
            format!("✗ {} in a row, last success {success}: {}", resource.failures, error.message)
        }
        _ if resource.last_success_at.is_none() => "· not polled yet".to_owned(),
        _ => format!("✓ {success}"),
    }
}
