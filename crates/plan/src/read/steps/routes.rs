//! Reads a job's `plan`, and the routes between its steps.

use super::{Fields, Item, Position, Space, StepReader, name_of};
use crate::{Route, Step};
use std::collections::HashMap;

/// What routing needs to know of a plan before its steps are read.
struct Outline<'d> {
    positions: HashMap<&'d str, Vec<usize>>,
    /// For each position, how many gets stand before it.
    gets_before: Vec<usize>,
}

impl<'d> StepReader<'_, 'd> {
    pub(in crate::read) fn plan(&mut self, items: &[Item<'d>]) -> Vec<Step> {
        let names: Vec<_> = items.iter().map(|item| name(*item)).collect();
        let mut outline = Outline { positions: HashMap::new(), gets_before: vec![0] };
        for (position, item) in items.iter().enumerate() {
            outline.positions.entry(names[position]).or_default().push(position);
            let is_get = item.as_fields().is_some_and(|fields| fields.get("get").is_some());
            outline.gets_before.push(outline.gets_before[position] + usize::from(is_get));
        }
        let routes: Vec<_> = items
            .iter()
            .enumerate()
            .map(|(position, item)| outline.route(*item, position))
            .collect();
        let mut loop_ends = vec![0; items.len() + 1];
        for (position, route) in routes.iter().enumerate() {
            for (_, target) in route
                .iter()
                .flat_map(|route| &route.targets)
                .filter(|(_, target)| *target <= position)
            {
                loop_ends[*target] = position + 1;
            }
        }
        let mut steps = Vec::new();
        let mut announced = 0;
        for (position, route) in routes.into_iter().enumerate() {
            // Inside a loop, a later step may have run on an earlier visit.
            for name in names.iter().take(loop_ends[position]).skip(announced.max(position)) {
                self.visible.add(Space::Step, name);
            }
            announced = announced.max(loop_ends[position]);
            steps.extend(
                self.step(items[position], Position::Plan).map(|step| Step { route, ..step }),
            );
        }
        steps
    }
}

fn name(step: Item<'_>) -> &str {
    let kind = || {
        crate::format::step_shapes()
            .map(|(key, _)| key)
            .find(|key| step.as_fields().is_some_and(|fields| fields.get(key).is_some()))
    };
    name_of(step).and_then(Item::as_text).or_else(kind).unwrap_or_default()
}

impl Outline<'_> {
    fn route(&self, step: Item, from: usize) -> Option<Route> {
        let fields = step.as_fields()?;
        let max_visits = fields.read("max_visits", |item| item.integer(1..=100_000));
        if let (Some(_), Some(to)) = (fields.get("verdicts"), fields.get("to")) {
            return to.error("a step with `verdicts` routes through them, not through `to`");
        }
        if fields.get("verdicts").is_some() {
            let target = |(name, target): (String, Option<Item>)| {
                Some((name, self.target(target?, from, max_visits.is_some())?))
            };
            return Some(Route {
                targets: verdicts(fields).into_iter().filter_map(target).collect(),
                max_visits,
                follows_verdicts: true,
                switch: None,
            });
        }
        let Some(to) = fields.get("to") else {
            return fields.get("max_visits")?.error("`max_visits` needs a route that goes back");
        };
        let target = |item: Item| match item.key() {
            "success" | "failure" => self.target(item, from, fields.get("max_visits").is_some()),
            _ => item.refuse_key("`to`", &[], ["success", "failure"].into_iter()).and(None),
        };
        Some(Route { targets: to.map(target)?, max_visits, follows_verdicts: false, switch: None })
    }

    fn target(&self, item: Item, from: usize, is_bounded: bool) -> Option<usize> {
        let name = item.text()?;
        let target = match self.positions.get(name).map(Vec::as_slice) {
            _ if name == "next" => return Some(from + 1),
            Some([only]) => *only,
            Some(_) => {
                return item.error(format!(
                    "several steps are named `{name}`; give the target a `name` of its own"
                ));
            }
            None => {
                return item.unknown("step", name, self.positions.keys().copied().chain(["next"]));
            }
        };
        if self.gets_before[target.min(from + 1)] != self.gets_before[target.max(from + 1)] {
            return item.error("a route cannot pass a `get`");
        }
        if target <= from && !is_bounded {
            return item.error_with(
                "this route goes back, so it could go on for ever",
                "give the step `max_visits`",
            );
        }
        Some(target)
    }
}

/// A step's verdicts, each with the place that names its target, if it has one.
pub(super) fn verdicts(step: Fields<'_>) -> Vec<(String, Option<Item<'_>>)> {
    let mut all: Vec<(String, _)> = Vec::new();
    for item in step.read("verdicts", Item::items).into_iter().flatten() {
        let routed = item.as_fields().map(|fields| fields.all().collect::<Vec<_>>());
        let verdict = match routed.as_deref() {
            Some([target]) => Some((target.key().to_owned(), Some(*target))),
            Some(_) => item.error("a verdict is `name`, or `name: step`"),
            None => item.name().map(|name| (name, None)),
        };
        all.extend(verdict.and_then(|(name, target)| match name.as_str() {
            "success" => item.error("`success` cannot be a verdict"),
            "failure" if target.is_none() => item.error("`failure` needs a step to go to"),
            _ if all.iter().any(|(known, _)| *known == name) => {
                item.error(format!("`{name}` is listed twice"))
            }
            _ => Some((name, target)),
        }));
    }
    all
}
