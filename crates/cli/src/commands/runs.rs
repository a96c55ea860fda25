use crate::output::{self, Exit, brief, duration};
use crate::target::{Target, operator};
use crate::{conduct::describe, progress};
use ratchetflow::{Entry, Outcome, Record, RecordKind, Result, RunFilter, Status, Transcript};
use serde_json::Value;

/// `--json` has the values whole.
const VALUE_WIDTH: usize = 400;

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

pub async fn run(
    Args { target, run, job, status, export_case, release_key, limit, before }: Args,
    json: bool,
) -> Result<Exit> {
    let engine = target.open_state().await?;
    target.point_out_stranded_runs(&engine).await?;
    if let Some(run_id) = run {
        if export_case {
            let case = engine.export_case(&run_id, &operator()).await?;
            let yaml = serde_saphyr::to_string(&case).map_err(|error| {
                ratchetflow::Error::new(ratchetflow::Code::Internal, error.to_string())
            })?;
            warn_if_it_fails(
                &target,
                engine
                    .version(&engine.transcript(&run_id, &operator()).await?.summary.version)
                    .await?,
                &yaml,
            )
            .await?;
            if json {
                output::json(&case)
            } else {
                output::data(yaml.trim_end())
            }
            return Ok(Exit::Succeeded);
        }
        if release_key {
            output::note(if engine.release_keys(&run_id, &operator()).await? {
                "its key is free"
            } else {
                "it holds no key"
            });
            return Ok(Exit::Succeeded);
        }
        let transcript = engine.transcript(&run_id, &operator()).await?;
        if json {
            output::json(&transcript)
        } else {
            print_transcript(&transcript)
        }
        return Ok(Exit::Succeeded);
    }
    let runs = engine
        .runs(RunFilter { job, status, before, limit, ..RunFilter::default() }, &operator())
        .await?;
    if json {
        output::json(&runs);
    } else {
        let rows = runs.iter().cloned().map(|run| {
            let took = duration(run.result.metrics.duration_ms as u64);
            [
                run.result.run_id,
                run.job,
                if run.queued { "queued".to_owned() } else { run.result.status.to_string() },
                run.source,
                run.started_at,
                took,
            ]
        });
        output::table(["RUN", "JOB", "STATUS", "SOURCE", "STARTED", "TOOK"], rows);
    }
    if let Some(last) = runs.last().filter(|_| runs.len() == limit as usize) {
        output::note(format!("for older runs, add --before {}", last.result.run_id));
    }
    Ok(Exit::Succeeded)
}

/// Not all that a run can meet has a fake, so the case is tried before it is handed over.
async fn warn_if_it_fails(
    target: &Target,
    version: std::sync::Arc<ratchetflow::Version>,
    yaml: &str,
) -> Result<()> {
    let engine = target.open_scratch(target.options()).await?;
    for case in
        ratchetflow::plan::read_cases("the case", yaml, &engine.deploy(version).await?.plan)?
    {
        for difference in engine.try_case(&case.into(), false).await?.differences {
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

fn print_transcript(Transcript { summary, transcript, .. }: &Transcript) {
    let result = &summary.result;
    output::data(format!("run {} of {}: {}", result.run_id, summary.job, result.status));
    output::data(format!(
        "started {} from {}, on version {}",
        summary.started_at, summary.source, summary.version
    ));
    summary.resumed_as.iter().for_each(|successor| output::data(format!("resumed as {successor}")));
    for entry in transcript {
        match entry {
            Entry::Effect(record) => print_record(record),
            Entry::Wait { wait, state, answer, .. } => {
                output::data(describe(wait));
                match answer {
                    Some(answer) => field("answer", answer),
                    None => output::data(format!("    {state}, wait {}", wait.wait_id)),
                }
            }
        }
    }
    match &result.error {
        Some(error) => output::data(error.to_string()),
        None if result.status == Status::Succeeded => {
            output::data(format!("output: {}", result.final_state))
        }
        None => {}
    }
}

fn print_record(record: &Record) {
    if let (RecordKind::Input, Outcome::Done(input)) = (record.kind, &record.outcome) {
        output::data(format!("input: {}", brief(&input["payload"].to_string(), VALUE_WIDTH)));
    }
    if let (RecordKind::Selection, Some(chosen)) =
        (record.kind, record.value().and_then(|chosen| chosen.as_object()))
    {
        for (get, choice) in chosen {
            output::data(format!(
                "version of {get}: {}",
                brief(&choice["version"].to_string(), VALUE_WIDTH)
            ));
        }
    }
    let Some(headline) = progress::headline(record) else { return };
    let action = record.request.as_deref().map(progress::action).unwrap_or_default();
    output::data(format!("{headline}  {action}").trim_end());
    for part in ["messages", "arguments", "values", "stdin"] {
        record
            .request
            .iter()
            .filter_map(|request| request.get(part))
            .filter(|value| value.as_array().is_none_or(|list| !list.is_empty()))
            .for_each(|value| field(part, value));
    }
    progress::said(record).iter().for_each(output::data);
    match &record.outcome {
        Outcome::Done(fields) => {
            for part in ["result", "stderr"] {
                fields.get(part).into_iter().for_each(|value| field(part, value));
            }
        }
        Outcome::Failed(failure) | Outcome::Unknown(failure) if record.kind != RecordKind::Step => {
            output::data(format!("    {}", brief(&failure.error.message, VALUE_WIDTH)));
            for part in ["stdout", "stderr"] {
                failure.error.detail(part).into_iter().for_each(|value| field(part, value));
            }
        }
        _ => {}
    }
}

fn field(label: &str, value: &Value) {
    output::data(format!("    {label}: {}", brief(&value.to_string(), VALUE_WIDTH)));
}
