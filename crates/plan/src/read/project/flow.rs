//! Reads a `flow.yaml`, and the files of its steps.

use super::settings::{Profile, Settings};
use super::{bindings::View, id};
use crate::format::project as format;
use crate::read::document::Document;
use crate::read::item::{Fields, Item};
use crate::read::references::Space;
use crate::read::steps::{mcp, shape};
use crate::{
    Binding, CatalogTool, Effect, Job, McpStep, Schema, Server, Step, StepKind, ToolUse, Writes,
};
use std::{io::ErrorKind::NotFound, sync::Arc};

pub(super) struct FlowReader<'r> {
    pub(super) settings: &'r Settings<'r>,
    /// The workflow's default, which is none inside if it is invalid.
    pub(super) model: Option<&'r Option<Profile>>,
    pub(super) view: View,
    pub(super) job: Job,
    workflow: &'r str,
}

pub(super) fn read(
    entry: Item,
    folder: &str,
    workflow: &str,
    model: Option<&Option<Profile>>,
    settings: &Settings,
) -> Option<Job> {
    let files = settings.files;
    let path = format!("{folder}/flow.yaml");
    files.within(&Document::parse(&path, &files.needed(&path, entry)?, None), |root| {
        let fields = root.fields(&format::FLOW)?;
        let input_schema =
            fields.read("input_schema", |item| files.schema(item, folder, |item| item.schema()));
        let mut reader = FlowReader {
            settings,
            model,
            view: View::new("steps", input_schema.clone()),
            job: Job::new(entry.key(), Vec::new()),
            workflow,
        };
        let list = fields.need("steps")?;
        let steps = list.list(|item| reader.step(item, folder));
        let output = reader.view.output(fields);
        let steps = Some(steps?)
            .filter(|steps| !steps.is_empty())
            .or_else(|| list.error("a flow needs at least one step"))?;
        Some(Job {
            steps,
            output,
            input_schema: input_schema.unwrap_or_else(Schema::any_object),
            ..reader.job
        })
    })
}

impl FlowReader<'_> {
    fn step(&mut self, item: Item, folder: &str) -> Option<Step> {
        let name = id(item.text()?, item)?;
        if self.view.visible.has(Space::Step, name) {
            return item.error(format!("`{name}` is listed twice"));
        }
        let kind = self.locate(item, &format!("{folder}/{name}")).and_then(|(path, text)| {
            let (settings, body) = if path.ends_with(".md") {
                split_front_matter(&text).or_else(|| {
                    item.error(format!("{path} must begin with its keys, between two lines of ---"))
                })?
            } else {
                (&*text, None)
            };
            let folder = path.rsplit_once('/')?.0;
            self.settings.files.within(&Document::parse(&path, settings, None), |root| {
                self.kind(root, folder, body)
            })
        });
        self.view.visible.declare((
            Space::Step,
            name.to_owned(),
            kind.as_ref().map(shape).unwrap_or_default(),
        ));
        Some(Step::new(name, kind?))
    }

    /// The path and the text of the step's one file.
    fn locate(&self, item: Item, stem: &str) -> Option<(String, String)> {
        let paths = [".step.yaml", ".step.md", "/step.yaml", "/step.md"]
            .map(|ending| format!("{stem}{ending}"));
        let mut found = paths.iter().filter(|path| {
            (self.settings.files.load)(path).err().is_none_or(|error| error.kind() != NotFound)
        });
        match (found.next(), found.next()) {
            (Some(path), None) => Some((
                path.clone(),
                self.settings
                    .files
                    .needed(path, item)?
                    .trim_start_matches('\u{feff}')
                    .replace("\r\n", "\n"),
            )),
            (Some(one), Some(other)) => {
                item.error(format!("this step is in both {one} and {other}"))
            }
            (None, _) => {
                item.error(format!("this step has no file; write {} or {}", paths[0], paths[1]))
            }
        }
    }

    fn kind(&mut self, root: Item, folder: &str, body: Option<&str>) -> Option<StepKind> {
        let kind = root
            .as_fields()
            .and_then(|fields| fields.get("type"))
            .or_else(|| root.error("a step is a map with a `type`"))?;
        if let name @ ("decision" | "flow_collection") = kind.text()? {
            return kind.error(format!("`{name}` steps are not supported yet"));
        }
        match (kind.word(&["mcp", "llm", "handler"])?, body) {
            ("llm", _) => self.llm(root.fields(&format::LLM)?, folder, body),
            (_, Some(_)) => kind.error("only an `llm` step has a Markdown body"),
            ("mcp", _) => self.mcp(root.fields(&format::MCP)?),
            _ => {
                let fields = root.fields(&format::HANDLER)?;
                let input = self.view.map(fields, "input");
                let name = fields.need("handler")?.name()?;
                self.job.may_write = true;
                self.job.handlers.insert(name.clone());
                Some(StepKind::Handler { name, arguments: Binding::Map(input?) })
            }
        }
    }

    fn mcp(&mut self, fields: Fields) -> Option<StepKind> {
        let arguments = self.view.map(fields, "arguments");
        let server = self.settings.servers.find(fields.need("server")?)?;
        let at = fields.need("tool")?;
        let declared = self.use_tool(&server, at)?;
        let tool = at.string()?;
        let arguments = arguments?;
        mcp::check_arguments(
            &declared.input_schema,
            &tool,
            &arguments,
            fields.get("arguments"),
            at,
        );
        Some(StepKind::Mcp(McpStep {
            server,
            tool,
            arguments: Binding::Map(arguments),
            writes: Writes::Deny,
            listing: None,
        }))
    }

    pub(super) fn use_tool<'s>(
        &mut self,
        server: &'s Arc<Server>,
        item: Item,
    ) -> Option<&'s CatalogTool> {
        let declared = mcp::declared_tool(server, item)??;
        if declared.effect == Effect::Write {
            return item.error_with(
                "this tool writes, and a project can only read",
                "call it from a pipeline file, or from a handler",
            );
        }
        self.job.tool_uses.push(ToolUse {
            server: server.clone(),
            tool: item.string()?,
            sends: None,
            user: format!("job {}", self.workflow),
            hint: None,
        });
        Some(declared)
    }
}

/// The keys keep their first line, so that positions in them are the file's.
fn split_front_matter(text: &str) -> Option<(&str, Option<&str>)> {
    let mut fences = text
        .split_inclusive('\n')
        .scan(0, |offset, line| Some((std::mem::replace(offset, *offset + line.len()), line)))
        .filter(|(_, line)| !line.trim().is_empty());
    fences.next().filter(|(_, line)| line.trim_end() == "---")?;
    let (end, fence) = fences.find(|(_, line)| line.trim_end() == "---")?;
    Some((&text[..end], Some(text[end + fence.len()..].trim()).filter(|body| !body.is_empty())))
}
