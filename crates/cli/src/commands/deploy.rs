use crate::output::{self, Exit};
use crate::target::Target;
use crate::target::local_user;
use ratchetflow::{Error, Result};

pub async fn run(target: &Target, as_json: bool) -> Result<Exit> {
    if target.settings.state.is_none() {
        return Err(Error::configuration(
            "name the state to deploy to, with --state or RATCHETFLOW_STATE",
        ));
    }
    let engine = target.deploy(target.options()).await?;
    engine.roll_out(&local_user()).await?;
    let name = &engine.file().name;
    let version = engine.current().await?;
    match as_json {
        true => output::json(&serde_json::json!({"pipeline": name, "version": version.id})),
        false => output::data(format!("deployed {name} at version {}", version.id)),
    }
    Ok(Exit::Succeeded)
}
