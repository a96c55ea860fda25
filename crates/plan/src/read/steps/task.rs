//! Reads a `task` step, over its entry in `tasks` if it has one.

use super::{Fields, Item, StepReader, values};
use crate::read::servers::variable_name;
use crate::{Effect, Expectations, Mount, StepKind, Task, format};

impl<'d> StepReader<'_, 'd> {
    /// The entry that a step without a command of its own stands on.
    pub(super) fn task_entry(&self, step: Fields<'d>) -> Option<Fields<'d>> {
        let selector =
            step.get("task").filter(|_| step.get("run").or(step.get("run_file")).is_none())?;
        self.declared.tasks.has(selector.as_text()?).then(|| self.declared.tasks.find(selector))?
    }

    pub(super) fn task(&mut self, selector: Item<'d>, step: Fields<'d>) -> Option<StepKind> {
        let entry = self.task_entry(step);
        let get = |key: &str| step.get(key).or_else(|| entry?.get(key));
        let run = match (get("run"), get("run_file")) {
            (Some(_), Some(file)) => file.error("give `run` or `run_file`, not both"),
            (Some(run), None) => values::command(run, &self.visible),
            (None, Some(file)) => self
                .declared
                .files
                .included(file)
                .and_then(|text| values::command_from(&text, file, &self.visible)),
            (None, None) if entry.is_none() && !self.declared.tasks.entries.is_empty() => {
                self.declared.tasks.find(selector).and(None)
            }
            (None, None) => entry.unwrap_or(step).need("run").and(None),
        };
        let inputs = self.inputs(get("inputs"), step.get("input_mapping"));
        let outputs = self.outputs(get("outputs"), step.get("output_mapping"));
        let effect = get("effect").and_then(Item::choice).unwrap_or(Effect::Write);
        self.may_write |= effect == Effect::Write;
        let expect = step
            .read("assert", |item| self.expectations(item.fields(&format::TASK_ASSERT)?, &outputs));
        selector.text()?;
        Some(StepKind::Task(Task {
            env: get("env").and_then(|item| item.list(variable_name)).unwrap_or_default(),
            stdin: get("stdin").and_then(|item| values::binding(item, &self.visible)),
            output_schema: get("output_schema").and_then(Item::schema),
            expect: expect.unwrap_or_default(),
            run: run?,
            inputs,
            outputs,
            effect,
        }))
    }

    pub(super) fn expectations(&self, fields: Fields, outputs: &[Mount]) -> Option<Expectations> {
        if self.tries > 0 {
            return fields.item.error("an `assert` inside `try` could never fail the job");
        }
        let file = |item| self.path_within(item, outputs, "outputs").and(item.string());
        Some(Expectations {
            stdout: fields.read("stdout", Item::text_as_typed),
            code: fields.read("code", |item| item.integer(0..=255)),
            files: fields.read("files", |item| item.list(file)).unwrap_or_default(),
            ..Expectations::default()
        })
    }
}
