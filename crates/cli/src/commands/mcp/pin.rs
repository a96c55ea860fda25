use super::{OneServer, diff::describe};
use crate::output::{self, Exit, plain};
use ratchetflow::{Error, McpServer, Result};
use ratchetflow_gate::{AdvertisedTool, Tool, catalog};
use ratchetflow_plan::{Catalog, FILE_LIMIT_BYTES, Schema, counted, did_you_mean};
use std::os::unix::fs::PermissionsExt;
use std::{fs, io, path::Path, sync::Arc};

const HEADER: &str = "\
# Written by `ratchetflow mcp pin`. Review each `effect`: a `read` needs no permission and is
# repeated after a crash. Add `idempotent: true` to a write that is safe to repeat.
# Pinning again keeps both. Delete the tools that no job should have.
";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    server: OneServer,
    /// The tools to add or update [default: those in the catalog, or all if it is new]
    #[arg(value_name = "TOOL")]
    tools: Vec<String>,
}

pub async fn run(args: Args) -> Result<Exit> {
    let directory = args.server.target.pipeline()?.directory;
    args.server.with(async |server| pin(server, &args.tools, &directory).await).await
}

async fn pin(server: &McpServer, names: &[String], directory: &Path) -> Result<Exit> {
    let declared = server.declared();
    let empty = Catalog::default();
    let old = declared.catalog.as_ref().unwrap_or(&empty);
    let advertised = server.tools().await?;
    let chosen = choose(&advertised, names, old)?;
    for drift in catalog::drift(declared, &advertised) {
        match chosen.iter().any(|tool| tool.name == drift.tool) {
            true => output::note(plain(&format!("accepted {}", describe(&drift)))),
            false => output::warning(format!("left as it was: {}", describe(&drift))),
        }
    }
    let yaml = serde_saphyr::to_string(&catalog::pin(old, &chosen));
    let text =
        HEADER.to_owned() + &yaml.map_err(|error| Error::configuration(error.to_string()))?;
    if text.len() > FILE_LIMIT_BYTES {
        return Err(Error::configuration(
            "the catalog would be over the limit of 4 MiB; name the tools that you need",
        ));
    }
    let name = match &declared.catalog {
        Some(Catalog { path: Some(path), .. }) => path.clone(),
        Some(_) => {
            output::data(text.trim_end());
            output::note(
                "the catalog is inline, so nothing was written; paste this in, or name a file",
            );
            return Ok(Exit::Succeeded);
        }
        None => format!("{}.catalog.yaml", declared.name.replace('/', "_")),
    };
    let path = directory.join(&name);
    if declared.catalog.is_none() && path.exists() {
        return Err(Error::configuration(format!(
            "{name} exists; add `catalog: {name}` to the server, and pin again"
        )));
    }
    replace(&path, &text)
        .map_err(|error| Error::configuration(format!("cannot write {name}: {error}")))?;
    output::note(plain(&format!(
        "pinned {} in {name}; review it before you commit it",
        counted(chosen.len(), "tool")
    )));
    if declared.catalog.is_none() {
        output::warning(format!("it has no effect until you add `catalog: {name}` to the server"));
    }
    Ok(Exit::Succeeded)
}

/// Tools that have appeared since the first pin are never added unasked.
fn choose<'t>(
    advertised: &'t [Arc<Tool>],
    names: &[String],
    old: &Catalog,
) -> Result<Vec<&'t AdvertisedTool>> {
    let all = || advertised.iter().map(|tool| &tool.advertised);
    if let Some(unknown) = names.iter().find(|name| all().all(|tool| tool.name != **name)) {
        let help = did_you_mean(unknown, all().map(|tool| tool.name.as_str()));
        return Err(Error::configuration(format!("the server has no tool `{unknown}`; {help}")));
    }
    let wanted = |tool: &&AdvertisedTool| match names {
        [] => old.tools.is_empty() || old.tools.contains_key(&tool.name),
        names => names.contains(&tool.name),
    };
    let checkable = |tool: &&AdvertisedTool| {
        let mut schemas = tool.output_schema.iter().chain([&tool.input_schema]);
        let flaw = schemas.find_map(|schema| Schema::compile(schema.clone()).err());
        flaw.inspect(|why| {
            output::warning(format!(
                "`{}` is left out, since its schema is invalid: {why}",
                tool.name
            ))
        })
        .is_none()
    };
    Ok(all().filter(wanted).filter(checkable).collect())
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    ratchetflow_gate::replace_file(path, text, fs::Permissions::from_mode(0o644))
}
