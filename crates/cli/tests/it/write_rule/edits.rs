//! What an author does to the file between a failure and its resume.

use super::events::Event;
use super::plans::{Kind, Plan, Step};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Rename,
    /// Past the step after it. A move into another cell or loop would make it a new write.
    Move,
    Wrap,
    Delete,
    Arguments,
    /// Rewords the read or ask before each approval, so that it runs again and gives a new value.
    Reword,
}

pub fn edit(plan: &mut Plan, random: &mut StdRng) -> Event {
    use Edit::*;
    // Among steps of one name, deleting the first and changing the second gives the same file as
    // deleting the second and changing the first. No engine could tell which write is which.
    let edits: &[Edit] = match plan.shares_names {
        true => &[Arguments, Reword],
        false => &[Rename, Move, Wrap, Delete, Arguments, Reword, Reword],
    };
    loop {
        let edit = *edits.choose(random).unwrap();
        if edit == Reword && reword(&mut plan.job) > 0 {
            return Event::Edited {
                edit,
                step: "all that approvals rest on".into(),
                is_confined: false,
            };
        }
        if let Some(event) = edit_within(&mut plan.job, edit, random) {
            return event;
        }
    }
}

/// Returns how many steps it changed.
fn reword(step: &mut Step) -> usize {
    let is_gate = matches!(step.kind, Kind::Gate { .. });
    if is_gate {
        step.children[0].edition += 1;
    }
    usize::from(is_gate) + step.children.iter_mut().map(reword).sum::<usize>()
}

/// None if the edit does not suit the step that chance leads to.
fn edit_within(parent: &mut Step, edit: Edit, random: &mut StdRng) -> Option<Event> {
    let count = parent.children.len();
    let index = random.random_range(0..count);
    let is_list = matches!(parent.kind, Kind::Do | Kind::Job | Kind::Parallel { .. });
    let step = &mut parent.children[index];
    if !step.children.is_empty() && random.random_bool(0.6) {
        return edit_within(step, edit, random);
    }
    let is_confined = edit == Edit::Arguments && matches!(step.kind, Kind::Write { .. });
    let event = Event::Edited { edit, step: step.name(), is_confined };
    match edit {
        Edit::Rename if !step.kind.has_routes() => step.renames += 1,
        Edit::Wrap if !step.kind.has_routes() => step.wraps += 1,
        Edit::Arguments if step.children.is_empty() => step.edition += 1,
        Edit::Move if is_list && index + 1 < count => parent.children.swap(index, index + 1),
        Edit::Delete if is_list && count > 1 => _ = parent.children.remove(index),
        _ => return None,
    }
    Some(event)
}
