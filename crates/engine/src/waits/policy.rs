//! All that differs between the kinds of wait. Other code asks a kind's [`Policy`].

use crate::access::{Action, Answerer};
use ratchetflow_store::{Wait, WaitKind};

/// What a wait takes for an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expects {
    /// An approval or a rejection.
    YesOrNo,
    /// Text, or a value under the wait's schema.
    Value,
    /// What became of a write: `done`, `retry` or `fail`.
    Decision,
    /// It ends by itself.
    Nothing,
}

/// What happens when nobody has answered in time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Expiry {
    /// It has no deadline.
    Never,
    /// The run ends with `WAIT_EXPIRED`.
    Aborts,
}

pub(crate) struct Policy {
    pub(crate) expects: Expects,
    pub(crate) answerer: Answerer,
    pub(crate) expiry: Expiry,
    pub(crate) is_in_inbox: bool,
    /// It must be settled even in a run that is being stopped.
    pub(crate) outlives_cancel: bool,
    /// Its prompt is the author's or a tool's, and so is part of what is asked. Our own prompts
    /// may be reworded from one release to the next.
    pub(crate) prompt_is_binding: bool,
}

impl Policy {
    pub(crate) const fn of(kind: WaitKind) -> Self {
        let question = Self {
            expects: Expects::Value,
            answerer: Answerer::StarterOrPeople,
            expiry: Expiry::Aborts,
            is_in_inbox: true,
            outlives_cancel: false,
            prompt_is_binding: true,
        };
        let our_own = Self { answerer: Answerer::People, prompt_is_binding: false, ..question };
        match kind {
            WaitKind::Ask => question,
            WaitKind::Approval => Self { expects: Expects::YesOrNo, ..question },
            WaitKind::Write => Self { expects: Expects::YesOrNo, ..our_own },
            WaitKind::Uncertain => Self {
                expects: Expects::Decision,
                expiry: Expiry::Never,
                outlives_cancel: true,
                ..our_own
            },
            WaitKind::Login => Self { expects: Expects::Nothing, ..our_own },
        }
    }

    /// The kinds whose policy passes `test`.
    pub(crate) fn kinds(test: fn(&Self) -> bool) -> Vec<WaitKind> {
        let kinds = <WaitKind as strum::VariantArray>::VARIANTS.iter().copied();
        kinds.filter(|kind| test(&Self::of(*kind))).collect()
    }
}

/// What a caller must be allowed, to answer this wait.
pub(crate) fn action_of_answering(wait: &Wait) -> Action<'_> {
    Action::Answer { answerer: Policy::of(wait.kind).answerer, approvers: &wait.question.approvers }
}
