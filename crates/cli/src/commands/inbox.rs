use crate::follower::describe;
use crate::output::{self, Exit};
use crate::target::{Target, local_user};
use ratchetflow::Result;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The most to list
    #[arg(long, default_value_t = 1000)]
    limit: u32,
}

pub async fn run(Args { target, limit }: Args, as_json: bool) -> Result<Exit> {
    let engine = target.open_state().await?;
    target.point_out_stranded_runs(&engine).await?;
    let waits = engine.inbox(limit, &local_user()).await?;
    if as_json {
        let entry = |(run_id, wait): &(String, _)| {
            let mut entry = json!(wait);
            entry["run_id"] = json!(run_id);
            entry
        };
        output::json(&waits.iter().map(entry).collect::<Vec<_>>());
        return Ok(Exit::Succeeded);
    }
    for (run_id, wait) in &waits {
        let deadline = wait.expires_at.as_ref().map_or_default(|at| format!(", until {at}"));
        output::data(format!(
            "run {run_id}  ({}{deadline})  wait {}\n{}\n",
            wait.kind,
            wait.wait_id,
            describe(wait)
        ));
    }
    match waits.len() {
        0 => output::note("nothing is waiting"),
        _ => output::note(format!("Answer with: {} RUN RESPONSE", target.suggest("answer"))),
    }
    if waits.len() == limit as usize {
        output::note("there may be more; raise --limit");
    }
    Ok(Exit::Succeeded)
}
