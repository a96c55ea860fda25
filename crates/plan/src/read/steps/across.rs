//! Reads `across`.

use super::{Fields, Item, Space, StepReader, StepShape, name_of, values};
use crate::{Across, Axis, format, split_artifact_path};

impl StepReader<'_, '_> {
    /// The axes, which see only what stands before the step.
    pub(super) fn axes(&self, step: Fields) -> Option<Vec<(String, Option<Axis>)>> {
        let Some(list) = step.get("across") else {
            return step.get("max_in_flight")?.error("`max_in_flight` on a step needs `across`");
        };
        let mut axes: Vec<(String, _)> = Vec::new();
        for fields in list.items()?.filter_map(|item| item.fields(&format::AXIS)) {
            let Some((at, var)) = fields.need("var").and_then(|item| Some((item, item.name()?)))
            else {
                continue;
            };
            if self.visible.has(Space::Var, &var) || axes.iter().any(|axis| axis.0 == var) {
                at.error::<()>(format!("there is a var `{var}` already"));
            }
            axes.push((var, self.axis(fields)));
        }
        if list.items()?.next().is_none() {
            list.error("`across` needs at least one axis")
        } else {
            Some(axes)
        }
    }

    fn axis(&self, fields: Fields) -> Option<Axis> {
        let sources: Vec<_> =
            ["values", "from", "from_file"].iter().filter_map(|key| fields.get(key)).collect();
        let [source] = sources[..] else {
            return fields.item.error("an axis needs one of `values`, `from` and `from_file`");
        };
        match source.key() {
            "values" if source.items()?.next().is_none() => source.error("`values` is empty"),
            "from" if source.as_fields().is_none() => source.expected("{pointer: …}"),
            "from_file" => {
                let path = source.string()?;
                let (artifact, _) =
                    split_artifact_path(&path).map_or_else(|why| source.error(why), Some)?;
                self.visible
                    .require(source, Space::Artifact, artifact)
                    .map(|()| Axis::File(path.clone()))
            }
            _ => values::binding(source, &self.visible).map(Axis::Values),
        }
    }

    /// Ends the vars' scope, and makes the step a list to those that follow.
    pub(super) fn finish_across(
        &mut self,
        axes: Option<Vec<(String, Option<Axis>)>>,
        step: Item,
        fields: Fields,
        name: &str,
        mark: usize,
    ) -> Option<Across> {
        let axes = axes?;
        let cell_name = name_of(step)
            .filter(|_| name.contains("{{"))
            .and_then(|item| values::template(item, &self.visible));
        let mut outputs = Vec::new();
        for declaration in self.visible.hide_since(mark) {
            match &declaration {
                (Space::Var, ..) => continue,
                (Space::Step, step, _) if step == name => continue,
                (Space::Artifact, artifact, _) if !outputs.contains(artifact) => {
                    outputs.push(artifact.clone())
                }
                _ => {}
            }
            self.visible.declare(declaration);
        }
        self.visible.declare((
            Space::Step,
            name.to_owned(),
            StepShape { fields: Some(&["failures"]), result: None },
        ));
        Some(Across {
            max_in_flight: fields
                .read("max_in_flight", |item| item.integer(1..=1_000_000))
                .unwrap_or(1),
            axes: axes.into_iter().map(|(var, axis)| Some((var, axis?))).collect::<Option<_>>()?,
            cell_name,
            outputs,
            token_budget: fields.read("budget", super::agent::token_budget),
            reserve_per_cell: fields
                .read("budget", |item| {
                    item.as_fields()?.get("reserve_per_cell")?.integer(0..=u32::MAX.into())
                })
                .unwrap_or(0),
        })
    }
}
