//! What a place takes over from an earlier run or attempt, in place of doing it again.
//!
//! Whatever is taken over is recorded like anything else, with the entry that it came from. So
//! the ledger is asked once, and a replay goes by the record.

use super::act::UnknownOutcome;
use super::place::{Place, Request};
use super::stop::{Flow, Stop};
use crate::journal::{
    Effect, Exchange, Failure, InRecord, Known, Mark, Origin, Outcome, StepEnd, Urgency,
};
use crate::lineage::{Entry, Order, Query, Refusal, Ruling, Standing, Subject, Target};
use ratchetflow_gate::Repeat;
use ratchetflow_plan::{Code, Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;

/// How a place looks for itself in the ledger.
#[derive(Clone, Copy, Default)]
pub(crate) struct Search<'s> {
    /// See [`Query`].
    pub(crate) can_move: bool,
    pub(crate) target: Option<&'s Target>,
}

pub(super) enum Recalled<T> {
    Stands(Flow<T>),
    /// It is to be replayed or performed.
    Own {
        /// The entry that its first record was taken from.
        taken: Option<Box<Entry>>,
        is_unanswered: bool,
    },
}

impl Place<'_> {
    /// An effect that changes nothing, and so may be abandoned and made again.
    pub(crate) async fn read<E: Effect>(
        &self,
        request: Request<E>,
        work: impl Future<Output = Result<E::Output, Failure>>,
    ) -> Flow<E::Output> {
        let work = Box::pin(work);
        let taken = match self.recall(&request, Search::default())? {
            Recalled::Stands(ended) => return ended,
            Recalled::Own { taken, .. } => taken,
        };
        let prepare = async { Ok((Repeat::Read, async { work.await.into() })) };
        let ended = self.act(&request, prepare).await;
        let ended = ended.and_then(|settled| settled.map_err(|UnknownOutcome(error)| error.into()));
        self.conclude(&request, Subject::Read { is_work: E::IS_WORK }, &ended, taken.as_deref());
        ended
    }

    /// Like [`Self::read`], for an effect whose records may hold values of any type.
    pub(crate) async fn read_value<E, T>(
        &self,
        request: Request<E>,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Flow<T>
    where
        E: Effect<Output = Arc<Value>>,
        T: Serialize + DeserializeOwned,
    {
        let recorded = self.read(request, async { Ok(json!(work.await?).into()) }).await?;
        T::deserialize(&*recorded).map_err(|_| self.diverged())
    }

    /// Like [`Self::note`], for what stands in later runs. `work` is called unless it does.
    pub(crate) fn note_lasting<E: Effect>(
        &self,
        request: &Request<E>,
        work: impl FnOnce() -> Flow<E::Output>,
    ) -> Flow<E::Output> {
        let taken = match self.recall(request, Search::default())? {
            Recalled::Stands(ended) => return ended,
            Recalled::Own { taken, .. } => taken,
        };
        let ended = match taken {
            Some(_) => self.note(request, || Err(Failure::unrecorded())),
            None => work().and_then(|output| self.note(request, || Ok(output))),
        };
        self.conclude(request, Subject::Read { is_work: E::IS_WORK }, &ended, taken.as_deref());
        ended
    }

    /// Whether the outcome here stands from an earlier run or attempt.
    pub(crate) fn stands<E: Effect>(&self, request: &Request<E>) -> bool {
        match self.walk.journal.record(&self.key) {
            Some(record) => E::in_record(&record).is_some_and(|exchange| exchange.inherited),
            None => matches!(
                self.consult(&request.identity(), Search::default()),
                Some(Ruling::Take(_))
            ),
        }
    }

    fn consult(&self, identity: &str, Search { can_move, target }: Search) -> Option<Ruling> {
        let ledger = &self.tracker.as_ref()?.ledger;
        let is_taken = &|origin: &Origin| self.walk.journal.has_taken(origin);
        Some(ledger.consult(&Query {
            slot: &self.key.slot(),
            identity,
            can_move,
            target,
            is_taken,
        }))
    }

    pub(super) fn recall<E: Effect>(
        &self,
        request: &Request<E>,
        search: Search,
    ) -> Flow<Recalled<E::Output>> {
        let own = |taken: Option<Entry>| Recalled::Own {
            taken: taken.map(Box::new),
            is_unanswered: false,
        };
        if self.tracker.is_none() {
            return Ok(own(None));
        }
        self.check_not_refused()?;
        let journal = &self.walk.journal;
        if !self.is_recorded() && journal.intent_at(&self.key).is_none() {
            match self.consult(&request.identity(), search) {
                Some(Ruling::Take(entry)) => self.take_over(request, &entry, &entry.outcome)?,
                _ if self.is_settled() => return Err(Failure::cancelled().into()),
                Some(Ruling::Ask(entry)) => {
                    self.take_over(request, &entry, &Outcome::Unknown(why_asked(&entry)))?
                }
                Some(Ruling::Refuse(objection)) => return Err(self.refuse(Refusal::Own(objection))),
                Some(Ruling::RefuseBesideOrphan(orphan)) => {
                    return Err(self.refuse(Refusal::Orphan(&orphan)));
                }
                Some(Ruling::Perform { is_unanswered }) => {
                    return Ok(Recalled::Own { taken: None, is_unanswered });
                }
                None => return Ok(own(None)),
            }
        }

        let Some(entry) = self.taken_entry()? else {
            // Release 0.1.0 took over each message by itself, and did not say from what.
            let ruling = self.stands(request).then(|| self.consult(&request.identity(), search));
            return Ok(match ruling.flatten() {
                Some(Ruling::Take(entry) | Ruling::Ask(entry)) => own(Some(entry)),
                _ => own(None),
            });
        };
        let ended = match self.recorded(request)? {
            Some(Outcome::Done(output)) => Ok(output),
            Some(Outcome::Failed(failure)) => Err(standing_failure(failure, &entry).into()),
            _ => return Ok(own(Some(entry))),
        };
        self.keep(entry);
        Ok(Recalled::Stands(ended))
    }

    /// The entry that stands here, for what is no effect: an answer, a step's failure, a race's
    /// winner. Unless the record says so already, it stands only if `accepts` it.
    pub(crate) fn inherit<E: Effect>(
        &self,
        request: &Request<E>,
        search: Search,
        accepts: impl FnOnce(&Entry) -> bool,
    ) -> Flow<Option<Entry>> {
        if !self.is_recorded()
            && let Some(Ruling::Take(entry)) = self.consult(&request.identity(), search)
            && accepts(&entry)
        {
            self.take_over(request, &entry, &entry.outcome)?;
        }
        self.taken_entry()
    }

    fn take_over<E: Effect>(
        &self,
        request: &Request<E>,
        entry: &Entry,
        outcome: &Outcome<Arc<Value>>,
    ) -> Flow<()> {
        let outcome = outcome.convert(|output| E::Output::deserialize(&**output).ok());
        let exchange = self.exchange(request, outcome.ok_or_else(|| self.diverged())?);
        self.append(
            Exchange { inherited: true, origin: entry.id.clone(), ..exchange },
            Urgency::Relaxed,
        );
        Ok(())
    }

    fn taken_entry(&self) -> Flow<Option<Entry>> {
        let record = self.walk.journal.record(&self.key);
        let Some(origin) = record.as_ref().and_then(|record| record.origin()) else {
            return Ok(None);
        };
        let entry = self.tracker.as_ref().and_then(|tracker| tracker.ledger.entry(origin));
        entry.map(Some).ok_or_else(|| self.diverged())
    }

    /// Hands on an entry that has stood here.
    pub(crate) fn keep(&self, taken: Entry) {
        self.keep_in_order(taken, None);
    }

    /// `order` is for what must count as coming before all that is inside it.
    pub(crate) fn keep_in_order(&self, taken: Entry, order: Option<Order>) {
        let Some(tracker) = &self.tracker else { return };
        let entry =
            Entry::new(&self.key, self.step.clone(), taken.identity, taken.subject, taken.outcome);
        tracker.conclude(Entry { stamp: taken.stamp, order, ..entry }, taken.id.as_ref());
    }

    /// The entry of what this place has come to. None if it has not ended, or is not tracked.
    pub(crate) fn entry_of<E: Effect>(
        &self,
        request: &Request<E>,
        subject: Subject,
        ended: &Flow<E::Output>,
    ) -> Option<Entry> {
        self.tracker.as_ref()?;
        let outcome = match ended {
            Ok(output) => Outcome::Done(json!(output).into()),
            Err(Stop::Failure(failure)) => {
                Outcome::Failed(Failure { failed_steps: Vec::new(), ..failure.clone() })
            }
            Err(_) => return None,
        };
        Some(Entry::new(&self.key, self.step.clone(), request.identity(), subject, outcome))
    }

    /// Tells the ledger what this place has come to.
    pub(crate) fn conclude<E: Effect>(
        &self,
        request: &Request<E>,
        subject: Subject,
        ended: &Flow<E::Output>,
        taken: Option<&Entry>,
    ) {
        let Some((tracker, mut entry)) =
            self.tracker.as_ref().zip(self.entry_of(request, subject, ended))
        else {
            return;
        };
        if let Some(taken) =
            taken.filter(|taken| taken.standing == Standing::Stands && !taken.has_failed())
        {
            entry.stamp = taken.stamp;
        }
        tracker.conclude(entry, taken.and_then(|taken| taken.id.as_ref()));
    }

    pub(crate) fn check_not_refused(&self) -> Flow<()> {
        let record = self.walk.journal.record(&self.key.child(Mark::Refused));
        match record
            .as_deref()
            .and_then(StepEnd::in_record)
            .and_then(|refusal| refusal.outcome.failure())
        {
            Some(failure) => Err(Stop::Refused(failure.error.clone())),
            None => Ok(()),
        }
    }

    /// Ends the run, with the choice that a person has to make.
    pub(crate) fn refuse(&self, refusal: Refusal) -> Stop {
        let name = self.walk.outline().ok().and_then(|outline| outline.name_at(&self.key));
        let name = name.unwrap_or_else(|| self.step.to_string());
        let error = refusal
            .explain(&name)
            .within_private(format_args!("step `{}`", self.step), format_args!("step `{name}`"));
        let noted = self
            .child(Mark::Refused)
            .note(&Request::<StepEnd>::bare(), || Err(error.clone().into()));
        match noted {
            Err(diverged @ Stop::Diverged(_)) => diverged,
            _ => Stop::Refused(error),
        }
    }
}

/// A failure that stands is history, which no attempt goes back on.
pub(crate) fn standing_failure(failure: Failure, entry: &Entry) -> Failure {
    let known = entry.write().map_or(Known::NotPerformed, |write| write.known);
    Failure { is_final: true, known, ..failure }
}

fn why_asked(entry: &Entry) -> Failure {
    match entry.outcome.failure() {
        Some(failure) => failure.error.clone().into(),
        None => Error::new(
            Code::MissingBinding,
            "it was answered `done` without the result that later steps need",
        )
        .into(),
    }
}
