use crate::output::{self, Exit, indent};
use ratchetflow::{McpServer, Result};

pub async fn run(server: &McpServer, json: bool) -> Result<Exit> {
    let tools = server.tools().await?;
    let tools: Vec<_> = tools.iter().map(|tool| &tool.advertised).collect();
    if json {
        output::json(&tools);
        return Ok(Exit::Succeeded);
    }
    for tool in tools {
        let standing =
            match (&server.declared().catalog, server.declared().declared_effect(&tool.name)) {
                (_, Some(effect)) => format!("{effect}, in the catalog"),
                (Some(_), None) => "not in the catalog".to_owned(),
                (None, _) if tool.hints("readOnlyHint") => "says it only reads".to_owned(),
                (None, _) => "may write".to_owned(),
            };
        output::data(format!("{}  ({standing})", tool.name));
        if let Some(text) = &tool.description {
            output::data(indent(text.trim(), "  "));
        }
        output::data(format!("{}\n", indent(&format!("arguments: {:#}", tool.input_schema), "  ")));
    }
    Ok(Exit::Succeeded)
}
