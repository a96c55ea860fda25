use crate::follower::{RunFollower, askable_here, next_signal};
use crate::target::{Target, local_user};
use crate::{output::Exit, progress};
use ratchetflow::{Options, Response, Result};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The waiting run
    run: String,
    /// true or false; text or JSON for a question; done, retry or fail for an uncertain write
    #[arg(allow_negative_numbers = true)]
    response: String,
    /// Which wait, if the run has several
    #[arg(long)]
    wait_id: Option<String>,
    /// Kept with the answer
    #[arg(long)]
    comment: Option<String>,
}

pub async fn run(args: Args, json: bool) -> Result<Exit> {
    let target = &args.target;
    let engine =
        target.open_to_continue(Options { observer: progress::live(), ..target.options() }).await?;
    let follower = RunFollower { engine: &engine, target, asks: askable_here(), owns_run: false };
    let response =
        Response { value: args.response.into(), wait_id: args.wait_id, comment: args.comment };
    let work = async {
        let signal = next_signal();
        if let Err(refusal) = engine.answer(&args.run, response, &local_user()).await {
            // The run may be on its way to a new question, or to its end after an expiry.
            target.point_out_stranded_runs(&engine).await?;
            return Err(refusal);
        }
        Ok(follower.report(&follower.follow(&args.run, signal).await?, json))
    };
    super::closing(&engine, work).await
}
