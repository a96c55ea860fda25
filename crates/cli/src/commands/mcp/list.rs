use crate::commands::closing;
use crate::output::{self, Exit};
use crate::target::Target;
use crate::target::local_user;
use ratchetflow::{Result, ServerReport};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Do not contact the servers
    #[arg(long)]
    offline: bool,
}

pub async fn run(Args { target, offline }: Args, json: bool) -> Result<Exit> {
    let plan = target.pipeline()?.read_servers()?;
    let engine = target.open_scratch(target.options()).await?;
    let reports = closing(&engine, engine.inventory(&plan, !offline, &local_user())).await?;
    if json {
        output::json(&reports);
    } else {
        output::table(
            ["NAME", "TRANSPORT", "TARGET", "AUTH", "USED BY", "STATUS"],
            reports.into_iter().map(row),
        );
    }
    Ok(Exit::Succeeded)
}

fn row(report: ServerReport) -> [String; 6] {
    let used_by =
        if report.used_by.is_empty() { "(unused)".to_owned() } else { report.used_by.join(", ") };
    [report.name, report.transport.to_owned(), report.target, report.auth, used_by, report.status]
}
