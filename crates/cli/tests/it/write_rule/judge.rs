//! The rule for writes, as a model that knows nothing of plans, runs or journals.

use super::events::{Event, Fate, Write};
use std::collections::{HashMap, HashSet};

#[derive(Default)]
pub struct Judge {
    /// The writes that happened, or may have, and that nobody has since chosen to send again.
    spent: HashSet<String>,
    /// The writes whose last sending was declined, each with what would handle that.
    declined: HashMap<String, String>,
    /// Those of them whose failure was then handled.
    handled: HashSet<String>,
    /// When each question got the yes that is its last answer.
    approved: HashMap<String, u64>,
}

impl Judge {
    /// The first breach of the rule, if there is one.
    pub fn verdict(events: &[Event]) -> Result<(), String> {
        let mut judge = Self::default();
        events.iter().try_for_each(|event| judge.hear(event))
    }

    fn hear(&mut self, event: &Event) -> Result<(), String> {
        match event {
            Event::Sent(write, fate) => {
                self.allow(write).map_err(|breach| format!("{} {breach}", write.key()))?;
                self.remember(write, *fate);
            }
            Event::Handled(handler) => {
                let caught = self.declined.extract_if(|_, nearest| nearest == handler);
                self.handled.extend(caught.map(|(key, _)| key));
            }
            Event::Approved { question, at } => _ = self.approved.insert(question.clone(), *at),
            Event::Rejected { question } => _ = self.approved.remove(question),
            Event::Released(key) => _ = self.spent.remove(key),
            // A dry run lists only finished writes, and only they are known again in a new place.
            // So the ledger cannot tell which of the declined ones these reopen.
            Event::Chose | Event::Edited { is_confined: false, .. } => {
                self.declined.clear();
                self.handled.clear();
            }
            Event::Edited { .. } | Event::Noted(_) | Event::Ran(_) => {}
        }
        Ok(())
    }

    fn allow(&self, write: &Write) -> Result<(), &'static str> {
        if self.spent.contains(write.key()) {
            return Err("happened or may have, and was sent again though nobody chose that");
        }
        if self.handled.contains(write.key()) {
            return Err("was declined, that was handled, and it was sent again unasked");
        }
        if write.needs_approval() && !self.approved.contains_key(&write.question()) {
            return Err("was sent without a yes to these arguments");
        }
        let Some(gate) = write.gate() else { return Ok(()) };
        match self.approved.get(gate) {
            None => Err("was sent without a yes to the approval before it"),
            Some(&at) if write.basis() > Some(at) => Err("was sent on a yes older than its values"),
            Some(_) => Ok(()),
        }
    }

    fn remember(&mut self, write: &Write, fate: Fate) {
        let key = write.key().to_owned();
        self.declined.remove(&key);
        match (fate, write.handler()) {
            (Fate::Declined, Some(handler)) => _ = self.declined.insert(key, handler.to_owned()),
            (Fate::Declined | Fate::TurnedAway, _) => {}
            // From where the run stands, an answer lost before the effect is like one lost after.
            _ => _ = self.spent.insert(key),
        }
    }
}
