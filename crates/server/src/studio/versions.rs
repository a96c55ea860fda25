//! A pipeline's saved versions, each beside the one before it.

use super::visit::{Subject, Visit};
use super::{Page, no_such_page};
use askama::Template;
use ratchetflow::Role;
use ratchetflow_plan::Sources;
use similar::{ChangeTag, TextDiff};
use std::{collections::BTreeSet, time::Duration};

const LISTED: u32 = 50;
const SHOWN_LINES: usize = 3000;

#[derive(Template)]
#[template(path = "versions.html")]
struct Versions<'v> {
    visit: &'v Visit,
    subject: &'v Subject,
    /// Ids and times.
    versions: &'v [(String, String)],
    chosen: &'v str,
    /// Paths, and their lines with a class each.
    files: Vec<(String, Vec<(&'static str, String)>)>,
}

pub(super) async fn show(visit: Visit) -> Page {
    let subject = visit.subject().await?;
    let versions = subject.engine.versions(LISTED + 1, &subject.caller).await?;
    let chosen = visit.given("version").unwrap_or(subject.version.id.clone());
    let after =
        subject.engine.version(&chosen, &subject.caller).await.map_err(|_| no_such_page())?;
    let before = match versions.iter().skip_while(|(id, _)| *id != chosen).nth(1) {
        Some((id, _)) => subject.engine.version(id, &subject.caller).await?.sources.clone(),
        None => Sources::default(),
    };
    let paths: BTreeSet<_> = before.paths().chain(after.sources.paths()).collect();
    let compare = |path: &str| {
        let [old, new] = [&before, &after.sources]
            .map(|sources| sources.files.get(path).map_or_default(String::as_str));
        (old != new).then(|| (path.to_owned(), changed_lines(old, new)))
    };
    let files = paths.into_iter().filter_map(compare).collect();
    let versions = &versions[..versions.len().min(LISTED as usize)];
    visit.page(
        &format!("{} · Versions", subject.name),
        &Versions { visit: &visit, subject: &subject, versions, chosen: &chosen, files },
    )
}

fn changed_lines(old: &str, new: &str) -> Vec<(&'static str, String)> {
    let diff = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(old, new);
    let mut lines = Vec::new();
    for hunk in diff.unified_diff().iter_hunks() {
        lines.push(("hunk", hunk.header().to_string()));
        lines.extend(hunk.iter_changes().map(|change| {
            let class = match change.tag() {
                ChangeTag::Equal => "same",
                ChangeTag::Delete => "removed",
                ChangeTag::Insert => "added",
            };
            (class, format!("{} {}", change.tag(), change.value().trim_end()))
        }));
    }
    if lines.len() > SHOWN_LINES {
        let rest = lines.split_off(SHOWN_LINES).len();
        lines.push(("hunk", format!("… and {rest} more lines")));
    }
    lines
}
