use crate::output::{self, Exit};
use crate::target::Target;
use ratchetflow::Result;
use ratchetflow_plan::{Job, graph::Graph};
use serde_json::json;
use std::collections::BTreeSet;

pub fn run(target: &Target, as_json: bool) -> Result<Exit> {
    let plan = target.pipeline()?.read()?.plan;
    if as_json {
        let job = |job: &Job| {
            let name = &job.name;
            let graph = Graph::of(job);
            json!({"name": name, "may_write": job.may_write, "tools": tools(job), "graph": graph})
        };
        output::json(&plan.jobs.iter().map(job).collect::<Vec<_>>());
        return Ok(Exit::Succeeded);
    }
    output::data("flowchart TD");
    for (number, job) in plan.jobs.iter().enumerate() {
        let graph = Graph::of(job);
        output::data(format!("  subgraph job{number}[\"{}\"]", escaped(&job.name)));
        tools(job).iter().for_each(|tool| output::data(format!("    %% calls {}", escaped(tool))));
        for (position, node) in graph.nodes.iter().enumerate() {
            let (open, close) = if node.waits_for_person { ("{{", "}}") } else { ("[", "]") };
            output::data(format!(
                "    j{number}s{position}{open}\"{}<br>{}\"{close}",
                escaped(&node.name),
                escaped(&node.action)
            ));
        }
        for edge in &graph.edges {
            let arrow = if edge.label.is_empty() {
                "-->".to_owned()
            } else {
                format!("-.->|\"{}\"|", escaped(&edge.label))
            };
            output::data(format!("    j{number}s{} {arrow} j{number}s{}", edge.from, edge.to));
        }
        output::data("  end");
    }
    Ok(Exit::Succeeded)
}

fn tools(job: &Job) -> BTreeSet<String> {
    let uses = job.tool_uses.iter();
    uses.map(|used| {
        format!(
            "{}.{} ({})",
            used.server.name,
            used.tool,
            used.effect().map_or("unreviewed".to_owned(), |effect| effect.to_string())
        )
    })
    .collect()
}

/// Mermaid reads `#number;` as that character.
fn escaped(text: &str) -> String {
    let escape = |letter: char| {
        if letter.is_alphanumeric() || " _-.,()·".contains(letter) {
            letter.to_string()
        } else {
            format!("#{};", letter as u32)
        }
    };
    text.chars().map(escape).collect()
}
