use crate::output::{self, Exit};
use crate::target::local_user;
use crate::target::{Target, choose_job};
use ratchetflow::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The job, if the file has several
    #[arg(long)]
    job: Option<String>,
    /// Stop serving it
    #[arg(long)]
    off: bool,
}

pub async fn run(Args { target, job, off }: Args, json: bool) -> Result<Exit> {
    // Switching off must work even when the file is broken.
    let engine = if off {
        target.open_to_continue(target.options()).await?
    } else {
        target.deploy(target.options()).await?
    };
    let job = match job {
        Some(job) => job,
        None => choose_job(&engine.current().await?.plan, None)?.name.clone(),
    };
    engine.publish(&job, !off, &local_user()).await?;
    output::note(output::plain(&format!(
        "job `{job}` is {}",
        if off { "no longer published" } else { "published" }
    )));
    if json {
        output::json(&serde_json::json!({"job": job, "published": !off}));
    }
    Ok(Exit::Succeeded)
}
