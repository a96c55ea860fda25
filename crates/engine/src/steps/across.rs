//! `across`: one cell for each combination of values.

use super::ending::{Parts, StepRun};
use super::fork::{self, Fork, Joined};
use super::{Ended, error_fields, run_once};
use crate::effects::workspace::{Workspace, read_artifact_file};
use crate::journal::{Counter, FileAccess, Mark, Segment};
use crate::walk::{Flow, Place, Request};
use ratchetflow_plan::{
    Across, Axis, Code, Error, Result, Scope, Step, as_text, digest, kind_of, parse_json,
};
use ratchetflow_store::Status;
use serde_json::{Map, Value, json};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const CELL_LIMIT: usize = 100_000;

struct Cell {
    /// Its own vars over those of any `across` around it.
    vars: Arc<Value>,
    name: String,
    /// Made of its values, so that a resumed run finds it even if the list has changed.
    id: Arc<str>,
    /// Where its outputs land.
    folder: String,
}

pub(super) async fn run(
    context: &Place<'_>,
    step: &Step,
    across: &Across,
    scope: &mut Scope<'_>,
) -> Ended {
    let run = StepRun::begin(context, step, &step.name, scope)?;
    let ended = run_cells(&run, step, across, scope).await;
    run.end(ended, Parts::Visible, scope)
}

async fn run_cells(
    run: &StepRun<'_, '_>,
    step: &Step,
    across: &Across,
    scope: &mut Scope<'_>,
) -> Ended {
    let StepRun { context, at, .. } = run;
    let cells = cells(at, step, across, scope).await.map_err(|stop| run.attribute(stop))?;
    // There may be none, and a replay must be able to tell that the step began.
    at.child(Mark::Cells).decide(cells.len())?;
    if let Some(tracker) = &context.tracker {
        let ids: Vec<_> = cells.iter().map(|cell| cell.id.clone()).collect();
        tracker.note_cells(&context.key, step, &ids);
    }
    let step_key: Arc<str> = step.key.as_str().into();
    let fork = Fork {
        note: at.child(Mark::Stopped),
        count: cells.len(),
        limit: across.max_in_flight,
        decides: |_| false,
    };
    let ceiling = across
        .token_budget
        .map(|budget| at.child(Mark::Budget).decide(at.walk.tokens_used() + budget))
        .transpose()?;
    let parent = &*scope;

    let in_flight = &AtomicU64::new(0);
    let joined = fork
        .run(|position, branch| {
            let cell: &Cell = &cells[position];
            let context =
                branch.enter(context).child(Segment::Cell(step_key.clone(), cell.id.clone()));
            Box::pin(async move {
                let mut own = parent.branch().with("vars", cell.vars.clone());
                let reserved = (in_flight.fetch_add(1, Relaxed) + 1) * across.reserve_per_cell;
                let has_room = |ceiling| {
                    context
                        .child(Mark::Admitted)
                        .decide(context.walk.tokens_used() + reserved.max(1) <= ceiling)
                };
                let ended = match ceiling.map(has_room).transpose() {
                    Ok(Some(false)) => Ok(None),
                    Ok(_) => run_once(&context, step, &cell.name, &mut own).await,
                    Err(stop) => Err(stop),
                };
                in_flight.fetch_sub(1, Relaxed);
                (ended, own.added)
            })
        })
        .await?;

    joined.join(|_| true);
    let results: Vec<_> = joined.branches.iter().map(|(ended, _)| fork::value_of(ended)).collect();
    let failures = joined.failures().map(
        |(position, failure)| json!({"vars": cells[position].vars, "error": error_fields(failure)}),
    );
    let fields =
        Arc::new(Value::from_iter([("result", results), ("failures", failures.collect())]));
    let worst = joined.worst();
    let mut outputs = Vec::new();
    for name in &across.outputs {
        outputs.push((
            name.clone(),
            gather(at, name, &cells, &joined).await.map_err(|stop| run.attribute(stop))?,
        ));
    }
    joined.branches.into_iter().for_each(|(_, added)| scope.merge(added));
    scope.added.artifacts.extend(outputs);
    let status = worst.as_ref().map_or(Status::Succeeded, |failure| failure.class.into());
    scope.complete_step(&step.name, status.into(), fields.clone());
    worst.map_or(Ok(Some(fields)), |failure| Err(failure.into()))
}

async fn cells(at: &Place<'_>, step: &Step, across: &Across, scope: &Scope<'_>) -> Flow<Vec<Cell>> {
    let mut axes = Vec::new();
    for (position, (var, axis)) in across.axes.iter().enumerate() {
        axes.push((var, values(&at.child(Counter::Axis.at(position)), var, axis, scope).await?));
    }
    let count = axes.iter().fold(1usize, |count, (_, values)| count.saturating_mul(values.len()));
    if count > CELL_LIMIT {
        return Err(Error::new(
            Code::BudgetExhausted,
            format!("its {count} cells are over the limit of 100,000"),
        )
        .into());
    }
    let outer = scope.root("vars").and_then(|vars| vars.as_object().cloned()).unwrap_or_default();
    let mut seen = HashMap::<String, usize>::new();
    let mut cell = |number: usize| {
        let mut stride = count;
        let own = axes.iter().map(|(var, values)| {
            stride /= values.len();
            ((*var).clone(), values[number / stride % values.len()].clone())
        });
        let own: Map<_, _> = own.collect();
        let vars = Arc::new(Value::from_iter(outer.clone().into_iter().chain(own.clone())));
        let folder = if across.outputs.is_empty() { String::new() } else { folder(&own)? };
        let identity = digest(&vars)[..16].to_owned();
        let earlier =
            *seen.entry(identity.clone()).and_modify(|earlier| *earlier += 1).or_default();
        if earlier > 0 && !folder.is_empty() {
            return Err(misnamed("two cells would put their outputs in one folder", &folder));
        }
        let name = match &across.cell_name {
            Some(template) => template.render(&scope.branch().with("vars", vars.clone()))?,
            None => format!("{} [{}]", step.name, label(&own)),
        };
        Ok(Cell { id: format!("{identity}-{earlier}").into(), vars, name, folder })
    };
    Ok((0..count).map(&mut cell).collect::<Result<_>>()?)
}

async fn values(at: &Place<'_>, var: &str, axis: &Axis, scope: &Scope<'_>) -> Flow<Vec<Value>> {
    let refuse =
        |why: String| Error::new(Code::InvalidOutput, format!("the values of `{var}` {why}"));
    let found = match axis {
        Axis::Values(binding) => binding.resolve(scope)?,
        Axis::File(path) => {
            let text = read_artifact_file(at, scope, None, path).await?;
            parse_json(&text).map_err(|why| refuse(format!("in {path} are not JSON: {why}")))?
        }
    };
    match found {
        Value::Array(values) => Ok(values),
        other => Err(refuse(format!("must be a list, not {}", kind_of(&other))).into()),
    }
}

/// `a=1 b=2`. Each record of the cell repeats it, so a long value is cut.
fn label(vars: &Map<String, Value>) -> String {
    let pair = |(var, value): (&String, _)| {
        format!("{var}={}", as_text(value).chars().take(120).collect::<String>())
    };
    let mut vars: Vec<_> = vars.iter().collect();
    vars.sort_by_key(|(var, _)| *var);
    vars.into_iter().map(pair).collect::<Vec<_>>().join(" ")
}

fn folder(vars: &Map<String, Value>) -> Result<String> {
    let part = |(var, value): (&String, _)| match as_text(value) {
        text if ["", ".", ".."].contains(&text.as_str())
            || text.contains(['/', '\0'])
            || text.len() > 255 =>
        {
            let why = format!("a value of `{var}` cannot name a folder of its `outputs`");
            Err(misnamed(&why, &text))
        }
        text => Ok(text),
    };
    Ok(vars.iter().map(part).collect::<Result<Vec<_>>>()?.join("/"))
}

fn misnamed(why: &str, folder: &str) -> Error {
    Error::new(Code::InvalidArtifact, format!("{why}: {folder:.80?}")).with_public_message(why)
}

/// One artifact, with a folder for each cell that succeeded.
async fn gather(at: &Place<'_>, name: &str, cells: &[Cell], joined: &Joined) -> Flow<String> {
    let succeeded = cells.iter().zip(&joined.branches).filter(|(_, (ended, _))| ended.is_ok());
    let parts: Vec<_> = succeeded
        .filter_map(|(cell, (_, added))| {
            Some((cell.folder.clone(), added.artifacts.get(name)?.clone()))
        })
        .collect();
    let request = Request::<FileAccess>::bare().salted(&digest(&json!(parts)));
    let save = async { Ok(Workspace::new(at, &parts, &[]).await?.save(at, "").await?) };
    at.child(Segment::Output(name.into())).read_value(request, save).await
}
