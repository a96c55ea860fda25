use crate::follower::{RunFollower, next_signal};
use crate::target::{Target, local_user};
use crate::{output::Exit, progress};
use ratchetflow::{Code, Error, Options, Result, Status};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The run
    run: String,
}

pub async fn run(Args { target, run }: Args, json: bool) -> Result<Exit> {
    let engine =
        target.open_to_continue(Options { observer: progress::live(), ..target.options() }).await?;
    let follower = RunFollower { engine: &engine, target: &target, asks: &[], owns_run: false };
    let work = async {
        let status = engine.run(&run, &local_user()).await?.status;
        if status.has_ended() && status != Status::Aborted {
            return Err(Error::new(Code::RunNotWaiting, format!("the run has {status} already")));
        }
        engine.cancel(&run, &local_user()).await?;
        let result = follower.follow(&run, next_signal()).await?;
        let exit = follower.report(&result, json);
        Ok(if result.status == Status::Aborted { Exit::Succeeded } else { exit })
    };
    super::closing(&engine, work).await
}
