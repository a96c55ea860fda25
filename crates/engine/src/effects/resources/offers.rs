//! The versions that each get could fetch, and the combinations that `passed` allows.

use crate::journal::ChosenVersion;
use ratchetflow_plan::{Code, Error, Get, Job, Result, Selection, as_text};
use ratchetflow_store::{Seen, Store, Take};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

pub(super) struct Offer<'j> {
    key: &'j str,
    pub(super) get: &'j Get,
    /// Those that the get admits, oldest first.
    pub(super) versions: Vec<Seen>,
    /// By digest and job, the successful runs that fetched the version.
    passes: HashMap<String, HashMap<String, HashSet<String>>>,
}

impl<'j> Offer<'j> {
    /// What a check has just `found` counts before the history, which may end in a version that
    /// has since been taken back.
    pub(super) async fn of(
        store: &Store,
        job: &Job,
        key: &'j str,
        get: &'j Get,
        found: &[(String, Value)],
    ) -> Result<Self> {
        let mut offer = Self { key, get, versions: Vec::new(), passes: HashMap::new() };
        if !get.passed.is_empty() {
            for (digest, job, run) in store.passes(&get.resource.name).await? {
                offer.passes.entry(digest).or_default().entry(job).or_default().insert(run);
            }
        }
        let fresh = found.iter().filter(|(digest, body)| offer.admits(digest, body));
        offer.versions = fresh
            .map(|(digest, body)| Seen {
                digest: digest.clone(),
                body: body.clone(),
                is_taken: false,
                is_late: false,
            })
            .collect();
        if offer.versions.is_empty() {
            let mut history = store.history(&get.resource.name, &job.name).await?;
            history.retain(|seen| offer.admits(&seen.digest, &seen.body));
            if get.version == Selection::Latest {
                history.sort_by_key(|seen| !seen.is_late);
            }
            offer.versions = history;
        }
        if matches!(get.version, Selection::Matching(_)) {
            offer.versions.truncate(1);
        }
        Ok(offer)
    }

    fn admits(&self, digest: &str, body: &Value) -> bool {
        let matches = |(field, text): &(String, String)| {
            body.get(field).is_some_and(|value| as_text(value) == *text)
        };
        self.get.passed.iter().all(|job| self.runs(digest, job).is_some())
            && if let Selection::Matching(fields) = &self.get.version {
                fields.iter().all(matches)
            } else {
                true
            }
    }

    fn runs(&self, digest: &str, job: &str) -> Option<&HashSet<String>> {
        self.passes.get(digest)?.get(job)
    }

    pub(super) fn takes_every(&self) -> bool {
        self.get.version == Selection::Every
    }

    pub(super) fn has_news(&self) -> bool {
        let candidates = if self.takes_every() { usize::MAX } else { 1 };
        self.versions.iter().rev().take(candidates).any(|seen| !seen.is_taken)
    }

    pub(super) fn newest_first(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.versions.len()).rev()
    }

    /// As a run's `versions` has it.
    pub(super) fn entry(&self, position: usize) -> (String, ChosenVersion) {
        let chosen = ChosenVersion {
            resource: self.get.resource.name.clone(),
            version: self.versions[position].body.clone(),
        };
        (self.key.to_owned(), chosen)
    }

    pub(super) fn take(&self, position: usize) -> Take {
        Take {
            resource: self.get.resource.name.clone(),
            digest: self.versions[position].digest.clone(),
        }
    }

    pub(super) fn require_some(&self) -> Result<()> {
        let which = match &self.get.version {
            _ if !self.versions.is_empty() => return Ok(()),
            _ if !self.get.passed.is_empty() => {
                format!(" that has passed {}", self.get.passed.join(" and "))
            }
            Selection::Matching(fields) => {
                format!(" that matches {}", Value::from_iter(fields.iter().cloned()))
            }
            _ => String::new(),
        };
        Err(Error::new(
            Code::NoVersion,
            format!("resource `{}` has no version{which}", self.get.resource.name),
        ))
    }
}

type Preference<'p> = &'p dyn Fn(usize) -> Box<dyn Iterator<Item = usize>>;

/// A position in each offer, as early in its `preference` as can be, such that gets gated on one
/// job have passed in the same run of it.
pub(super) fn combine(offers: &[Offer], preference: Preference) -> Option<Vec<usize>> {
    let mut chosen = Vec::new();
    extend(offers, preference, &mut chosen).then_some(chosen)
}

fn extend(offers: &[Offer], preference: Preference, chosen: &mut Vec<usize>) -> bool {
    let Some(offer) = offers.get(chosen.len()) else { return true };
    // No other choice for an ungated get could mend a clash.
    let worth_trying = if offer.get.passed.is_empty() { 1 } else { usize::MAX };
    for position in preference(chosen.len()).take(worth_trying) {
        chosen.push(position);
        if offer.get.passed.iter().all(|job| share_a_run(offers, chosen, job))
            && extend(offers, preference, chosen)
        {
            return true;
        }
        chosen.pop();
    }
    false
}

fn share_a_run(offers: &[Offer], chosen: &[usize], job: &String) -> bool {
    let gated = offers.iter().zip(chosen).filter(|(offer, _)| offer.get.passed.contains(job));
    let runs: Vec<_> = gated
        .filter_map(|(offer, position)| offer.runs(&offer.versions[*position].digest, job))
        .collect();
    runs.first()
        .is_none_or(|first| first.iter().any(|run| runs.iter().all(|others| others.contains(run))))
}
