//! One run's journal in memory, and its way to disk.
//!
//! Records reach the store in order and in batches. The walk waits for the disk only where it
//! calls [`Journal::sync`]; everything else follows within moments, or with the next sync.

use super::key::{Key, Mark};
use super::known::Known;
use super::reads::{GivenInput, RunInput, StepEnd};
use super::record::{InRecord, Origin, Record};
use parking_lot::Mutex;
use ratchetflow_gate::Repeat;
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::{
    self as store, Admission, Claim, Commit, Committed, JournalEntry, Metrics, Notice, Run,
    RunStart, Status, Store, Transition, Wait, WaitState,
};
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

/// How long to keep trying a store that fails. The outcome of a write may exist nowhere else.
const WAIT_LIMIT: Duration = Duration::from_secs(30);

/// Well within a lease.
const FRESH: Duration = Duration::from_secs(4);

/// How long a record may stay in memory alone.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Urgency {
    /// Losing it costs only a repeated read.
    Relaxed,
    /// Losing it would make a write uncertain, or keep a person waiting.
    Pressing,
}

pub(crate) struct Journal {
    pub(crate) run: Arc<RunStart>,
    store: Store,
    /// None for a scratch journal, which is never saved.
    owner: Option<String>,
    state: Mutex<State>,
    /// Something is due for saving, or the run was woken.
    attention: Notify,
    /// How many additions are on disk.
    saved: watch::Sender<u64>,
    /// The run's count of wake-ups as last read. Waiting branches move when it changes.
    pub(crate) wakeups: watch::Sender<i64>,
    pub(crate) cancelled: CancellationToken,
}

#[derive(Default)]
struct State {
    records: BTreeMap<Key, Arc<Record>>,
    waits: BTreeMap<Key, Wait>,
    /// By the key of the message that each is for.
    intents: BTreeMap<Key, Repeat>,
    /// What its records have taken over from earlier runs and attempts.
    taken: HashSet<Origin>,
    metrics: Metrics,
    /// Until the run is stored.
    admission: Option<Admission>,
    woken: bool,
    additions: u64,
    /// The last addition that nothing else may overtake.
    last_write: u64,
    unsaved_entries: Vec<JournalEntry>,
    unsaved_waits: Vec<Wait>,
    unsaved_notices: Vec<store::Notice>,
    unsaved_artifacts: Vec<String>,
    save_by: Option<Instant>,
}

impl State {
    fn insert(&mut self, key: Key, record: Arc<Record>) {
        self.taken.extend(record.origin().cloned());
        self.intents.extend(key.intent());
        self.records.insert(key, record);
    }
}

impl Journal {
    pub(crate) fn of_new_run(
        store: Store,
        owner: String,
        run: RunStart,
        admission: Admission,
    ) -> Self {
        let journal = Self::new(store, Some(owner), run);
        journal.state.lock().admission = Some(admission);
        journal
    }

    /// For work that belongs to no run, and may be lost at any moment.
    pub(crate) fn scratch(store: Store, job: &str) -> Self {
        Self::new(
            store,
            None,
            RunStart { id: store::new_id(), job: job.to_owned(), ..RunStart::default() },
        )
    }

    pub(crate) fn is_scratch(&self) -> bool {
        self.owner.is_none()
    }

    fn new(store: Store, owner: Option<String>, run: RunStart) -> Self {
        Self {
            run: run.into(),
            store,
            owner,
            state: Mutex::default(),
            attention: Notify::new(),
            saved: watch::Sender::new(0),
            wakeups: watch::Sender::new(0),
            cancelled: CancellationToken::new(),
        }
    }

    pub(crate) fn claimed(store: Store, owner: String, claim: Claim) -> Result<Self> {
        Self::load(store, Some(owner), claim)
    }

    /// A scratch journal that starts with all that a run has recorded.
    pub(crate) fn copy_of(store: Store, claim: Claim) -> Result<Self> {
        Self::load(store, None, claim)
    }

    fn load(store: Store, owner: Option<String>, claim: Claim) -> Result<Self> {
        let mut state = State { metrics: claim.run.metrics, ..State::default() };
        for entry in claim.journal {
            state.insert(Key::parse(&entry.key)?, store::from_json(&entry.record)?);
        }
        let journal = Self::new(store, owner, claim.run.start.clone());
        *journal.state.lock() = state;
        journal.absorb(claim.run)?;
        Ok(journal)
    }

    pub(crate) fn record(&self, key: &Key) -> Option<Arc<Record>> {
        self.state.lock().records.get(key).cloned()
    }

    /// None if the journal has been pruned.
    pub(crate) fn input(&self) -> Option<Arc<RunInput>> {
        self.record(&Key::of_run(Mark::Input))?.output::<GivenInput>().cloned()
    }

    pub(crate) fn has_taken(&self, origin: &Origin) -> bool {
        self.state.lock().taken.contains(origin)
    }

    /// How the message at this key was judged when it was sent, unless it was a read or never sent.
    pub(crate) fn intent_at(&self, key: &Key) -> Option<Repeat> {
        self.state.lock().intents.get(key).copied()
    }

    /// The same of all the messages of the call or command at this key.
    pub(crate) fn strictest_intent_in(&self, key: &Key) -> Option<Repeat> {
        let intents = &self.state.lock().intents;
        let all = intents.get(key).into_iter().chain(key.inside(intents).map(|(_, repeat)| repeat));
        all.copied().max_by_key(|repeat| *repeat == Repeat::Never)
    }

    /// Their records, with their keys.
    pub(crate) fn intents(&self) -> Vec<(Key, Arc<Record>)> {
        let records = &self.state.lock().records;
        let intents = records.iter().filter(|(key, _)| key.intent().is_some());
        intents.map(|(key, record)| (key.clone(), record.clone())).collect()
    }

    /// Whether a write may have been read by its server, here or in a run that this one resumes.
    pub(crate) fn may_have_written(&self) -> bool {
        let State { records, intents, .. } = &*self.state.lock();
        let was_turned_away =
            |key| records.get(key).is_some_and(|outcome| outcome.known() == Known::NotPerformed);
        let is_resumed = [Mark::Lineage, Mark::Inherited]
            .into_iter()
            .any(|mark| records.contains_key(&Key::of_run(mark)));
        is_resumed
            || intents.iter().any(|(key, repeat)| *repeat != Repeat::Never || !was_turned_away(key))
    }

    /// Whether some step has ended with this error.
    pub(crate) fn is_failure_of_step(&self, error: &Error) -> bool {
        let records = &self.state.lock().records;
        let mut failures =
            records.values().filter_map(|record| StepEnd::in_record(record)?.outcome.failure());
        failures.any(|failure| failure.error.message == error.message)
    }

    pub(crate) fn has_wait(&self, fits: impl Fn(&Wait) -> bool) -> bool {
        self.state.lock().waits.values().any(fits)
    }

    /// Whether anything has happened at this place or inside it.
    pub(crate) fn has_reached(&self, key: &Key) -> bool {
        let state = self.state.lock();
        state.records.contains_key(key)
            || state.waits.contains_key(key)
            || key.inside(&state.records).next().is_some()
            || key.inside(&state.waits).next().is_some()
    }

    /// Keeps an artifact for as long as the run is kept.
    pub(crate) fn keep_artifact(&self, id: &str) {
        self.state.lock().unsaved_artifacts.push(id.to_owned());
    }

    pub(crate) fn wait(&self, key: &Key) -> Option<Wait> {
        self.state.lock().waits.get(key).cloned()
    }

    pub(crate) fn has_open_waits(&self, count: usize) -> bool {
        self.state
            .lock()
            .waits
            .values()
            .filter(|wait| wait.state == WaitState::Open)
            .nth(count - 1)
            .is_some()
    }

    /// Oldest first.
    pub(crate) fn open_waits(&self) -> Vec<Wait> {
        let state = self.state.lock();
        let mut open: Vec<_> =
            state.waits.values().filter(|wait| wait.state == WaitState::Open).cloned().collect();
        open.sort_by(|a, b| a.id.cmp(&b.id));
        open
    }

    /// The run as it would be stored if it parked with these waits.
    pub(crate) fn as_run(&self, waits: Vec<Wait>) -> Run {
        Run {
            start: (*self.run).clone(),
            owner: None,
            queued: false,
            successor: None,
            cancelled: self.cancelled.is_cancelled(),
            metrics: self.metrics(),
            status: Status::Waiting,
            wakeups: 0,
            ended_at: None,
            error: None,
            output: Value::Null,
            waits,
        }
    }

    pub(crate) fn metrics(&self) -> Metrics {
        self.state.lock().metrics
    }

    pub(crate) fn count(&self, change: impl FnOnce(&mut Metrics)) {
        change(&mut self.state.lock().metrics);
    }

    pub(crate) fn append(&self, key: Key, record: Arc<Record>, urgency: Urgency) {
        if self.is_scratch() {
            return self.state.lock().insert(key, record);
        }
        let text = record.to_json();
        let mut state = self.state.lock();
        let position = state.records.len() as i64;
        state.unsaved_entries.push(JournalEntry { key: key.to_string(), position, record: text });
        state.insert(key, record);
        self.added(&mut state, urgency);
    }

    /// Keeps the latest record from being overtaken by any later effect.
    pub(crate) fn mark_write(&self) {
        let mut state = self.state.lock();
        state.last_write = state.additions;
    }

    pub(crate) fn open_wait(&self, key: Key, mut wait: Wait, notice: Option<Notice>) {
        let mut state = self.state.lock();
        state.unsaved_notices.extend(notice);
        wait.question.position = state.records.len() as i64;
        state.unsaved_waits.push(wait.clone());
        state.waits.insert(key, wait);
        self.added(&mut state, Urgency::Pressing);
    }

    fn added(&self, state: &mut State, urgency: Urgency) {
        state.additions += 1;
        let delay = Duration::from_millis(if urgency == Urgency::Pressing { 2 } else { 50 });
        self.save_by(state, Instant::now() + delay);
    }

    fn save_by(&self, state: &mut State, moment: Instant) {
        if state.save_by.is_none_or(|planned| moment < planned) {
            state.save_by = Some(moment);
            self.attention.notify_one();
        }
    }

    /// Returns when all that has been added is on disk. If that fails it never returns, and
    /// [`Self::tend`] ends the walk.
    pub(crate) async fn sync(&self) {
        self.sync_through(|state| state.additions).await;
    }

    /// Returns when all is on disk, and the run was ours a moment ago. A process that was paused
    /// may have lost it since its last commit, and must then send no write.
    pub(crate) async fn sync_intent(&self) {
        loop {
            let began = Instant::now();
            self.mark_write();
            self.sync_writes().await;
            if began.elapsed() < FRESH {
                return;
            }
            self.added(&mut self.state.lock(), Urgency::Pressing);
        }
    }

    /// Like [`Self::sync`], if a write's intent or outcome is still unsaved.
    pub(crate) async fn sync_writes(&self) {
        if !self.store.is_in_memory() {
            self.sync_through(|state| state.last_write).await;
        }
    }

    async fn sync_through(&self, addition: fn(&State) -> u64) {
        let needed = {
            let mut state = self.state.lock();
            let needed = addition(&state);
            if needed <= *self.saved.borrow() || self.is_scratch() {
                return;
            }
            if state.save_by.is_some() {
                self.save_by(&mut state, Instant::now());
            }
            needed
        };
        self.saved.subscribe().wait_for(|saved| *saved >= needed).await.ok();
    }

    /// Word from outside that the run has an answer, an expiry or a cancel.
    pub(crate) fn wake(&self) {
        self.state.lock().woken = true;
        self.attention.notify_one();
    }

    /// Saves and refreshes beside the walk, until the walk is `done`. Never cut off in a commit.
    pub(crate) async fn tend(&self, done: &CancellationToken) -> Result<()> {
        while !done.is_cancelled() {
            let (woken, save_by) = {
                let mut state = self.state.lock();
                (take(&mut state.woken), state.save_by)
            };
            if woken {
                self.refresh().await?;
            } else if save_by.is_some_and(|moment| moment <= Instant::now()) {
                self.commit(Transition::Continue, None).await?;
            } else {
                tokio::select! {
                    biased;
                    () = done.cancelled() => {}
                    () = self.attention.notified() => {}
                    Some(()) = async { sleep_until(save_by?).await; Some(()) } => {}
                }
            }
        }
        Ok(())
    }

    pub(crate) async fn refresh(&self) -> Result<()> {
        match self.store.run(&self.run.id).await? {
            Some(run) => self.absorb(run),
            None => Ok(()),
        }
    }

    fn absorb(&self, run: Run) -> Result<()> {
        for wait in run.waits {
            self.state.lock().waits.insert(Key::parse(&wait.key)?, wait);
        }
        if run.cancelled {
            self.cancelled.cancel();
        }
        self.wakeups.send_replace(run.wakeups);
        Ok(())
    }

    /// Saves all that is unsaved, with the transition. Only the run's driver calls this.
    pub(crate) async fn commit(
        &self,
        transition: Transition,
        notice: Option<store::Notice>,
    ) -> Result<Committed> {
        let (commit, through) = {
            let mut state = self.state.lock();
            state.save_by = None;
            let commit = Commit {
                run: self.run.clone(),
                admission: state.admission.take(),
                owner: self.owner.clone().unwrap_or_default(),
                artifacts: take(&mut state.unsaved_artifacts),
                entries: take(&mut state.unsaved_entries),
                opened_waits: take(&mut state.unsaved_waits),
                metrics: state.metrics,
                transition,
                notices: take(&mut state.unsaved_notices).into_iter().chain(notice).collect(),
            };
            (Arc::new(commit), state.additions)
        };
        let began = Instant::now();
        let committed = loop {
            match self.store.commit(commit.clone()).await {
                // A run that was never stored has written nothing and was promised to nobody.
                Err(error) if commit.admission.is_none() && began.elapsed() < WAIT_LIMIT => {
                    tracing::warn!(run = self.run.id, "{}; trying again", error.message);
                    sleep(Duration::from_secs(1)).await;
                }
                other => break other?,
            }
        };
        if committed == Committed::Fenced {
            return Err(Error::new(
                Code::StateUnavailable,
                "another process has taken this run over",
            ));
        }

        self.saved.send_replace(through);
        Ok(committed)
    }
}
