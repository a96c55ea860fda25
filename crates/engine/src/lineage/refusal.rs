//! Why a step may not send its write, and what a person can choose.

use super::entry::Entry;
use super::rule::Objection;
use ratchetflow_plan::{Code, Error};

#[derive(Clone, Copy)]
pub(crate) enum Refusal<'e> {
    /// Of the write that it has made before.
    Own(Objection),
    /// This write to the same target has lost its place.
    Orphan(&'e Entry),
    /// Its conversation has changed, and had written.
    Conversation,
}

impl Refusal<'_> {
    /// `step` is what to type for it. The detail `from` or `retry` holds that too.
    pub(crate) fn explain(self, step: &str) -> Error {
        let (flag, why) = match self {
            Self::Own(Objection::Changed) => {
                ("from", "it has written before, and would now send something else".to_owned())
            }

            Self::Own(Objection::Stopped) => {
                ("retry", "its command was stopped half-way, and may have written".to_owned())
            }
            Self::Conversation => {
                ("from", "its conversation has changed, and has written before".to_owned())
            }
            Self::Orphan(orphan) => {
                let earlier = orphan.slot.steps().next_back().cloned().unwrap_or_default();
                (
                    "from",
                    format!(
                        "it has no record, and may repeat the write that the earlier run made as \
                         `{earlier}`, whose step or cell is gone or has changed"
                    ),
                )
            }
        };
        let message = format!(
            "{why}; to send it all the same, add `--{flag} {step}` to the resume, and \
             `--dry-run` to see first what that repeats"
        );
        Error::new(Code::ResumeRefused, message).with_detail(flag, step)
    }
}
