use crate::output::{self, Exit};
use crate::target::Target;
use ratchetflow::{Error, Result};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Check the file alone, and not the variables and commands that it needs
    #[arg(long, conflicts_with = "live")]
    syntax_only: bool,
    /// Also ask each server for its tools
    #[arg(long)]
    live: bool,
    /// Check what this job needs, and not the others
    #[arg(long)]
    job: Option<String>,
}

pub async fn run(args: Args, json: bool) -> Result<Exit> {
    let file = args.target.pipeline()?;
    let plan = file.read()?.plan;
    let jobs = match &args.job {
        Some(name) => vec![plan.job(name)?],
        None => plan.jobs.iter().collect(),
    };
    // A project is checked without its variables, which its host may supply.
    if args.live || !args.syntax_only && !file.is_project {
        let engine = args.target.open_scratch(args.target.options()).await?;
        match args.live {
            true => Error::all_of(
                super::closing(&engine, engine.check_live(&jobs, plan.settings.preflight.timeout))
                    .await,
            )?,
            false => engine.check_environment(jobs.iter().copied())?,
        }
    }
    let names: Vec<_> = jobs.iter().map(|job| job.name.as_str()).collect();
    match json {
        true => output::json(&serde_json::json!({"valid": true, "jobs": names})),
        false => output::data(format!("{} is valid", file.name)),
    }
    Ok(Exit::Succeeded)
}
