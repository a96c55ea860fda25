//! Within a lineage, a write that happened, or may have, is sent again only when a person chose
//! that, knowing which write it is.
//!
//! Crash recovery, `retry`, `attempts`, hooks, agents and resuming all ask [`judge`].

use crate::journal::{Doubt, Known};

/// What is known when a write that has been asked for before is asked for again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub(crate) known: Known,
    /// It has the same target and arguments as before.
    pub(crate) is_same: bool,
    /// It gave a result that later steps can be given.
    pub(crate) has_result: bool,
    /// It was safe to repeat when it was sent, and is not known to have stopped being so.
    pub(crate) is_repeatable: bool,
}

/// Why it is asked for again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reason {
    /// The walk passes what is history: a success, or a failure that was handled.
    Passing,
    /// A new process, an attempt or a resume is to get past this very failure, or a model that
    /// has been told of it asks again.
    Recovering,
    /// A server's `retry`, which is for faults on the way and not for answers.
    Retrying,
    /// A person has named it, with `--from` or `--retry`.
    Chosen,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Judgement {
    Send,
    /// What came of it before is its outcome now.
    Stands,
    /// An `uncertain` wait.
    AskPerson,
    /// Nothing more runs until a person has chosen.
    Refuse(Objection),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Objection {
    /// It would now send something else.
    Changed,
    Stopped,
}

impl Facts {
    /// Of a write that is asked for exactly as before, and has given no result.
    pub(crate) fn of_failure(known: Known, is_repeatable: bool) -> Self {
        Self { known, is_same: true, has_result: false, is_repeatable }
    }
}

pub(crate) fn judge(facts: Facts, reason: Reason) -> Judgement {
    let Facts { known, is_same, has_result, is_repeatable } = facts;
    match (known, reason) {
        (_, Reason::Chosen) => Judgement::Send,
        (_, _) if !is_same && known.may_have_happened() => Judgement::Refuse(Objection::Changed),
        (_, _) if !is_same => Judgement::Send,
        (_, Reason::Passing) => Judgement::Stands,

        (Known::NotPerformed, _) | (Known::Declined, Reason::Recovering) => Judgement::Send,
        (Known::Declined | Known::Happened, Reason::Retrying) => Judgement::Stands,

        (Known::Happened, _) if has_result => Judgement::Stands,
        (Known::Happened | Known::InDoubt(_), _) if is_repeatable => Judgement::Send,
        (Known::Happened | Known::InDoubt(Doubt::NoAnswer), _) => Judgement::AskPerson,
        (Known::InDoubt(Doubt::Stopped), _) => Judgement::Refuse(Objection::Stopped),
    }
}

#[cfg(test)]
mod tests {
    use super::{Judgement::*, Objection::*, *};

    const REASONS: [Reason; 4] =
        [Reason::Passing, Reason::Recovering, Reason::Retrying, Reason::Chosen];
    const LOST: Known = Known::InDoubt(Doubt::NoAnswer);
    const STOPPED: Known = Known::InDoubt(Doubt::Stopped);

    #[test]
    fn each_state_of_a_write_has_its_verdict_for_each_reason() {
        let failed = |known| Facts::of_failure(known, false);
        let repeatable = |known| Facts::of_failure(known, true);
        let succeeded = |facts| Facts { has_result: true, ..facts };
        let changed = |facts| Facts { is_same: false, ..facts };
        let refused_unless_chosen = [Refuse(Changed), Refuse(Changed), Refuse(Changed), Send];
        let table = [
            (failed(Known::NotPerformed), [Stands, Send, Send, Send]),
            (failed(Known::Declined), [Stands, Send, Stands, Send]),
            (succeeded(failed(Known::Happened)), [Stands, Stands, Stands, Send]),
            (failed(Known::Happened), [Stands, AskPerson, Stands, Send]),
            (failed(LOST), [Stands, AskPerson, AskPerson, Send]),
            (failed(STOPPED), [Stands, Refuse(Stopped), Refuse(Stopped), Send]),
            (succeeded(repeatable(Known::Happened)), [Stands, Stands, Stands, Send]),
            (repeatable(Known::Happened), [Stands, Send, Stands, Send]),
            (repeatable(LOST), [Stands, Send, Send, Send]),
            (changed(failed(Known::NotPerformed)), [Send; 4]),
            (changed(failed(Known::Declined)), [Send; 4]),
            (changed(succeeded(failed(Known::Happened))), refused_unless_chosen),
            (changed(failed(LOST)), refused_unless_chosen),
            (changed(failed(STOPPED)), refused_unless_chosen),
            (changed(repeatable(LOST)), refused_unless_chosen),
        ];
        for (facts, judgements) in table {
            assert_eq!(REASONS.map(|reason| judge(facts, reason)), judgements, "{facts:?}");
        }
    }
}
