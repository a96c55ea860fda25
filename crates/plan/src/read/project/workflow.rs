//! Reads a `workflow.yaml`: its flows become a job's steps, in an order where every route goes forward.

use super::{Settings, bindings::View, flow, id};
use crate::format::project as format;
use crate::read::item::{Fields, Item};
use crate::read::{jobs, references::Space, references::StepShape};
use crate::{Ask, Audience, Binding, Job, QuestionStep, Route, Schema, Step, StepKind, Template};
use std::collections::{BTreeSet, HashMap};

const FLOW_LIMIT: usize = 1000;
/// No id has a space.
const REVIEW: &str = "needs review";

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Flow(usize),
    Review,
    End,
}

struct Entry<'d> {
    fields: Fields<'d>,
    switch: Option<Item<'d>>,
    /// By label, each with its place.
    targets: Vec<(String, (Target, Item<'d>))>,
}

pub(super) fn read(
    root: Item,
    name: &str,
    folder: &str,
    settings: &Settings,
    jobs_by_tool: &mut HashMap<String, String>,
) -> Option<Job> {
    let fields = root.fields(&format::WORKFLOW)?;
    fields.read("name", |item| {
        if item.text()? == name {
            Some(())
        } else {
            item.error(format!("this workflow is named `{name}`, by its folder or by `workflows`"))
        }
    });
    let input_schema =
        fields.read("input_schema", |item| settings.files.schema(item, folder, jobs::input_schema));
    let model = fields
        .read("defaults", |item| item.fields(&format::DEFAULTS)?.get("model"))
        .map(|item| settings.profiles.find(item));
    let list = fields.need("flows")?;
    let names: Vec<_> = list
        .map(|item| id(item.key(), item).map(drop))?
        .into_iter()
        .map(|(name, ())| name)
        .collect();
    if !(1..=FLOW_LIMIT).contains(&names.len()) {
        return list.error("a workflow has 1 to 1000 flows");
    }
    let entries: Vec<_> =
        list.map(|item| entry(item, &names))?.into_iter().map(|(_, entry)| entry).collect();
    let start = if names.len() == 1 && fields.get("start").is_none() {
        0
    } else {
        position(fields.need("start")?, &names)?
    };
    let order = in_order(&entries, start)?;

    let has_review = entries
        .iter()
        .flat_map(|entry| &entry.targets)
        .any(|(_, (target, _))| *target == Target::Review);
    let place = |target| match target {
        Target::Flow(flow) => order.iter().position(|other| *other == flow).unwrap_or_default(),
        Target::Review => order.len(),
        Target::End => order.len() + usize::from(has_review),
    };
    let view = |flows: &mut dyn Iterator<Item = &usize>| {
        let mut view = View::new("flows", input_schema.clone());
        flows.for_each(|flow| {
            view.visible.declare((
                Space::Step,
                names[*flow].clone(),
                StepShape { fields: Some(&[]), result: None },
            ))
        });
        view
    };
    // For each flow: those that can come before it, and the most steps that they can take.
    let mut job = Job::new(name, Vec::new());
    let mut before = vec![(BTreeSet::new(), 0); names.len()];
    for &current in &order {
        let Entry { fields, switch, targets } = &entries[current];
        let (mut earlier, mut taken) = before[current].clone();
        let arguments = view(&mut earlier.iter()).map(*fields, "input");
        let flow = flow::read(
            fields.item,
            &format!("{folder}/{}", names[current]),
            name,
            model.as_ref(),
            settings,
        );
        earlier.insert(current);
        let switch = switch.and_then(|item| view(&mut earlier.iter()).binding(item));
        taken += flow.as_ref().map_or_default(|flow| flow.steps.len());
        if taken > settings.max_steps as usize {
            return fields.item.error(format!(
                "a run could take {taken} steps by here, over `execution.max_steps`"
            ));
        }
        for (_, (target, _)) in targets {
            if let Target::Flow(next) = *target {
                before[next].0.extend(&earlier);
                before[next].1 = before[next].1.max(taken);
            }
        }
        let (Some(flow), Some(arguments)) = (flow, arguments) else { continue };
        job.absorb(&flow);
        let targets =
            targets.iter().map(|(label, (target, _))| (label.clone(), place(*target))).collect();
        let call = StepKind::Job {
            name: names[current].clone(),
            arguments: Binding::Map(arguments),
            inline: Some(flow.into()),
        };
        let route = Some(Route { targets, max_visits: None, follows_verdicts: false, switch });
        job.steps.push(Step {
            route,
            timeout: Some(settings.run_timeout),
            ..Step::new(&names[current], call)
        });
    }
    job.steps.extend(has_review.then(|| review(name)));
    Some(Job {
        description: fields.read("description", Item::string),
        output: view(&mut order.iter()).output(fields),
        timeout: Some(settings.run_timeout),
        tool_name: jobs::tool_name(name, fields, jobs_by_tool)?,
        input_schema: input_schema.unwrap_or_else(Schema::any_object),
        ..job
    })
}

fn review(workflow: &str) -> Step {
    let message = Template::literal(&format!(
        "This run of `{workflow}` needs a review. It completes with your note."
    ));
    Step::new(
        REVIEW,
        StepKind::Ask(Ask {
            question: QuestionStep { message, audience: Audience::default() },
            schema: None,
            draft: None,
        }),
    )
}

fn entry<'d>(item: Item<'d>, names: &[String]) -> Option<Entry<'d>> {
    let fields = item.fields(&format::FLOW_ENTRY)?;
    let transition = fields.need("transition")?;
    if transition.as_fields().is_none_or(|keys| keys.get("binding").or(keys.get("cases")).is_none())
    {
        return Some(Entry {
            fields,
            switch: None,
            targets: vec![("success".into(), target(transition, names)?)],
        });
    }
    let switch = transition.fields(&format::SWITCH)?;
    let mut targets = switch.need("cases")?.map(|item| target(item, names))?;
    targets.push(("default".into(), target(switch.need("default")?, names)?));
    Some(Entry { fields, switch: Some(switch.need("binding")?), targets })
}

fn target<'d>(item: Item<'d>, names: &[String]) -> Option<(Target, Item<'d>)> {
    let fields = item.fields(&format::TARGET)?;
    match (fields.get("flow"), fields.get("outcome")) {
        (Some(flow), None) => Some((Target::Flow(position(flow, names)?), flow)),
        (None, Some(outcome)) => Some((
            if outcome.word(&["completed", "needs_review"])? == "completed" {
                Target::End
            } else {
                Target::Review
            },
            outcome,
        )),
        _ => item.error("a transition has either `flow` or `outcome`"),
    }
}

fn position(item: Item, names: &[String]) -> Option<usize> {
    let name = item.text()?;
    names
        .iter()
        .position(|known| known == name)
        .or_else(|| item.unknown("flow", name, names.iter().map(String::as_str)))
}

/// Each flow before all that can follow it.
fn in_order(entries: &[Entry], start: usize) -> Option<Vec<usize>> {
    fn visit(entries: &[Entry], path: &mut Vec<usize>, finished: &mut Vec<usize>) -> Option<()> {
        for (_, (target, at)) in &entries[*path.last()?].targets {
            match *target {
                Target::Flow(next) if path.contains(&next) => {
                    return at.error("flows cannot follow each other in a circle");
                }
                Target::Flow(next) if !finished.contains(&next) => {
                    path.push(next);
                    visit(entries, path, finished)?;
                }
                _ => {}
            }
        }
        finished.push(path.pop()?);
        Some(())
    }
    let mut finished = Vec::new();
    visit(entries, &mut vec![start], &mut finished)?;
    for unreached in (0..entries.len()).filter(|flow| !finished.contains(flow)) {
        entries[unreached].fields.item.error::<()>("no transition leads to this flow");
    }
    finished.reverse();
    Some(finished)
}
