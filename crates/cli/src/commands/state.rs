use crate::output::{self, Exit};
use crate::target::{environment, working_directory};
use ratchetflow::{Result, State};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy a whole state into an empty one, to move it or to back it up
    Copy {
        /// A folder or postgres://…
        from: String,
        /// A folder or postgres://… that holds no state yet
        to: String,
        /// The source's --artifacts
        #[arg(long, value_name = "PLACE")]
        from_artifacts: Option<String>,
        /// The target's --artifacts; required for PostgreSQL
        #[arg(long, value_name = "PLACE")]
        to_artifacts: Option<String>,
    },
}

pub async fn run(
    Command::Copy { from, to, from_artifacts, to_artifacts }: Command,
) -> Result<Exit> {
    let environment = environment();
    // The two variables go together, and with no state named they describe the source.
    let configured = |place: &String| {
        let is_its_own = environment.get("RATCHETFLOW_STATE").unwrap_or(&from) == place;
        environment.get("RATCHETFLOW_ARTIFACTS").filter(|_| is_its_own).cloned()
    };
    let artifacts = [from_artifacts.or(configured(&from)), to_artifacts.or(configured(&to))];
    let artifacts = artifacts.each_ref().map(Option::as_deref);

    let rows = State::from(from.as_str())
        .copy_to(&to.as_str().into(), artifacts, &working_directory()?, environment)
        .await?;
    output::note(format!(
        "copied {rows} rows; use only one of the two states, or both will carry on the same runs"
    ));
    Ok(Exit::Succeeded)
}
