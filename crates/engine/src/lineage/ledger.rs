//! What one run or attempt has inherited and concluded, and what it may therefore do.

use super::entry::{Entry, Standing};
use super::inherited::{Inherited, Match, Query};
use super::outline::{StepPath, step_path};
use super::resume::Inheritance;
use super::rule::{Facts, Judgement, Objection, Reason, judge};
use super::undone::UndoneWrite;
use crate::journal::{Failure, Key, Origin};
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub(crate) struct Ledger {
    /// That of the run or attempt around this attempt.
    outer: Option<Arc<Ledger>>,
    inherited: Mutex<Inherited>,
    /// The steps that a person has chosen to run again, by the keys that lead to them.
    chosen_steps: HashSet<StepPath>,
    concluded: Mutex<Conclusions>,
}

#[derive(Clone, Default)]
pub(crate) struct Conclusions {
    /// By their exact keys, so that a replay replaces what it concludes again.
    pub(super) entries: HashMap<Origin, Entry>,
    /// By the slot of the step whose failure the hook followed.
    pub(super) undone: HashMap<Key, Vec<UndoneWrite>>,
    /// The steps whose results were read where a failure began, by the slot of that place.
    pub(super) results_read: HashMap<Key, Vec<String>>,
}

/// What a place is to do.
pub(crate) enum Ruling {
    Perform {
        /// An earlier sending got no answer, and was safe to repeat then.
        is_unanswered: bool,
    },
    /// The entry's outcome is its own.
    Take(Entry),
    /// A person is to say what became of the entry's write.
    Ask(Entry),
    Refuse(Objection),
    /// It would be new, but may well be the entry's write, whose step is gone.
    RefuseBesideOrphan(Entry),
}

impl Ruling {
    const NEW: Self = Self::Perform { is_unanswered: false };
}

impl Ledger {
    pub(crate) fn of_run(inheritance: &Inheritance) -> Arc<Self> {
        let numbered = inheritance.entries.iter().enumerate().map(|(position, entry)| Entry {
            id: Some(Origin::EarlierRun(position)),
            ..entry.clone()
        });
        Arc::new(Self {
            outer: None,
            inherited: Inherited::new(numbered.collect()).into(),
            chosen_steps: inheritance.chosen_steps.clone(),
            concluded: Mutex::default(),
        })
    }

    pub(super) fn of_attempt(outer: Option<Arc<Self>>, entries: Vec<Entry>) -> Arc<Self> {
        Arc::new(Self {
            outer,
            inherited: Inherited::new(entries).into(),
            chosen_steps: HashSet::new(),
            concluded: Mutex::default(),
        })
    }

    /// This one, and then those around it.
    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |ledger| ledger.outer.as_deref())
    }

    pub(super) fn change_inherited(&self, mut change: impl FnMut(&mut Inherited)) {
        for ledger in self.chain() {
            change(&mut ledger.inherited.lock());
        }
    }

    pub(crate) fn entry(&self, id: &Origin) -> Option<Entry> {
        self.chain().find_map(|ledger| ledger.inherited.lock().get(id).cloned())
    }

    pub(super) fn is_chosen(&self, slot: &Key) -> bool {
        self.chain().any(|ledger| ledger.has_chosen(slot))
    }

    fn has_chosen(&self, slot: &Key) -> bool {
        !self.chosen_steps.is_empty() && self.chosen_steps.contains(&step_path(slot))
    }

    /// The innermost ledger that knows of the query decides.
    pub(crate) fn consult(&self, query: &Query) -> Ruling {
        let mut ledgers = self.chain().take_while(|ledger| !ledger.has_chosen(query.slot));
        let ruling = ledgers.find_map(|ledger| {
            ledger.inherited.lock().find(query).map(|found| rule_on(found, query))
        });
        ruling.unwrap_or(Ruling::NEW)
    }

    /// `taken` is the inherited entry that it has taken over, if any.
    pub(super) fn conclude(&self, entry: Entry, taken: Option<&Origin>) {
        self.change_inherited(|inherited| inherited.note_concluded(&entry, taken));
        if let Some(id) = entry.id.clone() {
            self.concluded.lock().entries.insert(id, entry);
        }
    }

    pub(super) fn change_conclusions(&self, change: impl FnOnce(&mut Conclusions)) {
        change(&mut self.concluded.lock());
    }

    /// All that the lineage has done so far.
    pub(crate) fn history(&self) -> History {
        let Conclusions { entries, undone, results_read } = self.concluded.lock().clone();
        let mut entries: Vec<_> =
            entries.into_values().chain(self.inherited.lock().unspent().cloned()).collect();
        entries.sort_by_key(|entry| entry.order.as_ref().map_or(u64::MAX, |order| order.tick));
        History { entries, undone, results_read }
    }
}

/// The entries of a ledger in their order, those that its walk did not come to last.
pub(crate) struct History {
    pub(crate) entries: Vec<Entry>,
    pub(super) undone: HashMap<Key, Vec<UndoneWrite>>,
    pub(super) results_read: HashMap<Key, Vec<String>>,
}

fn rule_on(found: Match, query: &Query) -> Ruling {
    let (entry, is_same) = match found {
        Match::Same(entry) => (entry, true),
        Match::Changed(entry) => (entry, false),
        Match::Orphan(entry) => return Ruling::RefuseBesideOrphan(entry.clone()),
    };
    let failure = entry.outcome.failure();
    let reason = match entry.standing {
        Standing::Released if entry.slot == *query.slot => Reason::Chosen,
        Standing::NeedsResult if is_same => return Ruling::Ask(entry.clone()),
        Standing::Reopened => Reason::Recovering,
        // Whatever stopped it then does not stop it now, so its failure cannot stand.
        _ if failure.is_some_and(Failure::is_cancellation) => Reason::Recovering,
        Standing::Stands | Standing::Released | Standing::NeedsResult => Reason::Passing,
    };
    let judgement = match entry.facts() {
        Some(facts) => judge(Facts { is_same, ..facts }, reason),
        None if reason == Reason::Passing => Judgement::Stands,
        None => Judgement::Send,
    };
    match judgement {
        Judgement::Send => Ruling::Perform {
            is_unanswered: reason != Reason::Chosen
                && failure.is_some_and(|failure| failure.is_unanswered),
        },
        Judgement::Stands => Ruling::Take(entry.clone()),
        Judgement::AskPerson => Ruling::Ask(entry.clone()),
        Judgement::Refuse(objection) => Ruling::Refuse(objection),
    }
}
