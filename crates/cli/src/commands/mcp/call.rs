//! One call takes the same path as a job's: it is a job of one step, on a state in memory.

use super::OneServer;
use crate::commands::closing;
use crate::follower::{RunFollower, next_signal};
use crate::output::{self, Exit, readable};
use crate::{input::read_json, target::local_user};
use ratchetflow::{Code, Error, Expects, Options, Result, Start, Status, Version, Work};
use ratchetflow_plan::{Effect, Job, Sources, Writes};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    server: OneServer,
    /// The tool
    tool: String,
    /// Its arguments: JSON, @PATH, or - for standard input
    #[arg(default_value = "{}", value_name = "JSON")]
    arguments: String,
    /// Allow a tool that the catalog marks `write`
    #[arg(long)]
    allow_writes: bool,
}

pub async fn run(args: Args, json: bool) -> Result<Exit> {
    let target = &args.server.target;
    let file = target.pipeline()?;
    let mut plan = file.read_servers()?;
    let server = plan.server(&args.server.server)?.clone();
    if server.declared_effect(&args.tool) == Some(Effect::Write) && !args.allow_writes {
        return Err(Error::new(
            Code::Forbidden,
            format!("`{}` writes; add --allow-writes to call it", args.tool),
        ));
    }
    let job = Job::of_one_call(server, &args.tool, Writes::Allow);
    let name = job.name.clone();
    let input = read_json(&args.arguments)?;
    plan.jobs = vec![job];
    let engine = target.open_scratch(Options { skip_preflight: true, ..target.options() }).await?;
    engine
        .deploy(
            Version::new(plan, Sources { root: file.name, ..Sources::default() }),
            &local_user(),
        )
        .await?;
    let follower = RunFollower { engine: &engine, target, asks: &[Expects::Value], owns_run: true };
    let call = async {
        let run = engine
            .start(Start { job: &name, input, source: "CLI", ..Start::default() }, &local_user())
            .await?;
        let result = follower.follow(run.id().await?, next_signal()).await?;
        let transcript = engine.transcript(&result.run_id, &local_user()).await?;
        // The call's own error, which does not speak of a step.
        let last_call = transcript
            .work()
            .rfind(|entry| matches!(entry.work, Work::Call { .. } | Work::Task { .. }));
        Ok::<_, Error>((result, last_call.and_then(|entry| entry.error.clone())))
    };
    let (result, of_call) = closing(&engine, call).await?;
    let error = match (result.status, result.error, result.waiting) {
        (Status::Succeeded, ..) => {
            let reply = result.final_state;
            match json {
                true => output::json(
                    &serde_json::json!({"result": reply["result"], "content": reply["content"]}),
                ),
                false => output::data(readable(&reply["result"])),
            }
            let others = reply["content"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|block| block["type"] != "text");
            if !json && others.count() > 0 {
                output::note("the reply has blocks that are not text; --json shows them");
            }
            return Ok(Exit::Succeeded);
        }
        (_, Some(error), _) => {
            of_call.unwrap_or_else(|| Error { message: error.cause().to_owned(), ..error })
        }
        (_, _, Some(wait)) if wait.expects == Expects::Decision => {
            let why = of_call.map_or_default(|error| format!(" ({})", error.message));
            return Err(Error::new(
                Code::WriteUnconfirmed,
                format!("the call may or may not have happened{why}"),
            ));
        }
        _ => {
            return Err(Error::new(
                Code::Cancelled,
                "the call ended with the tool's question unanswered",
            ));
        }
    };
    output::refusal(&error, json);
    Ok(result.status.into())
}
