//! What the other side and the person saw, in order. Nothing here comes from the run's journal.

use super::edits::Edit;
use crate::support::Value;

/// What became of one sending of a write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Performed,
    Declined,
    /// With HTTP 429.
    TurnedAway,
    /// The connection broke before the effect.
    LostBefore,
    LostAfter,
    /// The process was killed before the effect.
    KilledBefore,
    KilledAfter,
}

impl Fate {
    pub fn took_effect(self) -> bool {
        matches!(self, Self::Performed | Self::LostAfter | Self::KilledAfter)
    }
}

#[derive(Clone, Debug)]
pub enum Event {
    Sent(Write, Fate),
    /// The run went past this `try`, or along this failure route.
    Handled(String),
    /// `question` is an approval's message, or a write's exact arguments.
    Approved {
        question: String,
        at: u64,
    },
    Rejected {
        question: String,
    },
    /// The person chose to have the write with this key sent again.
    Released(String),
    /// The person passed `--from` or `--retry`.
    Chose,
    Edited {
        edit: Edit,
        step: String,
        /// Whether all that changed is what one write sends.
        is_confined: bool,
    },
    /// A kind of event that the judge has no use for, but that the histories must contain.
    Noted(&'static str),
    /// A command and what came of it, for the report of a failure.
    Ran(String),
}

impl Event {
    pub fn kinds(&self) -> Vec<String> {
        match self {
            Self::Sent(write, fate) => {
                let settings = write.settings().map(|setting| format!("a write {setting}"));
                settings.chain([format!("a write: {fate:?}")]).collect()
            }
            Self::Approved { .. } => vec!["a yes".into()],
            Self::Rejected { .. } => vec!["a no".into()],
            Self::Edited { edit, .. } => vec![format!("an edit: {edit:?}")],
            Self::Noted(kind) => vec![kind.to_string()],
            Self::Handled(_) | Self::Released(_) | Self::Chose | Self::Ran(_) => Vec::new(),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Sent(write, fate) => format!("    {fate:?} {}", write.question()),
            Self::Edited { edit, step, .. } => format!("edit: {edit:?} {step}"),
            Self::Ran(text) => text.clone(),
            Self::Noted(kind) => format!("    ({kind})"),
            other => format!("    {other:?}"),
        }
    }
}

/// A write's arguments, by which it tells the ledger all that the judge needs.
#[derive(Clone, Debug)]
pub struct Write(pub Value);

impl Write {
    /// Its step, cell and visit, which no edit changes: `s7/cell2/visit1`.
    pub fn key(&self) -> &str {
        self.text("key").unwrap_or_else(|| panic!("no key in {}", self.0))
    }

    /// The name that its step had at first.
    pub fn step(&self) -> &str {
        self.key().split('/').next().unwrap()
    }

    /// The nearest `try` or failure route around it.
    pub fn handler(&self) -> Option<&str> {
        self.text("handler")
    }

    /// The message of the nearest approval step that it stands behind.
    pub fn gate(&self) -> Option<&str> {
        self.text("gate")
    }

    /// A value from before that approval, which is also the time at which the value was made.
    pub fn basis(&self) -> Option<u64> {
        self.text("basis").map(|basis| basis.parse().unwrap())
    }

    pub fn needs_approval(&self) -> bool {
        self.text("approve").is_some()
    }

    /// What `writes: approve` shows of it, whatever the order of its keys.
    pub fn question(&self) -> String {
        let mut arguments = self.0.clone();
        arguments.sort_all_objects();
        arguments.to_string()
    }

    fn settings(&self) -> impl Iterator<Item = &'static str> {
        let within = self.text("within").unwrap_or_default();
        let settings = [
            ("behind an approval step", self.gate().is_some()),
            ("under `writes: approve`", self.needs_approval()),
            ("by an agent", within.contains("agent")),
            ("by a hook", within.contains("hook")),
            ("in a sub-job", within.contains("job")),
            ("under `attempts`", within.contains("attempts")),
            ("in a cell", self.key().contains("cell")),
            ("in a second visit", self.key().contains("visit2")),
            ("with an earlier result", self.text("value").is_some()),
        ];
        settings.into_iter().filter_map(|(setting, holds)| holds.then_some(setting))
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.0[name].as_str()
    }
}
