//! A new run's first records, and its way into the state.

use super::Runtime;
use super::scheduler::Active;
use crate::effects::resources::Build;
use crate::journal::{GivenInput, Journal, Key, Mark, Note, Record, RunInput, Urgency};
use crate::pipeline::Version;
use crate::words::timestamp;
use ratchetflow_gate::Identity;
use ratchetflow_plan::{Job, Result};
use ratchetflow_store::{self as store, Admission, Millis, RunStart, Store, Transition};
use serde_json::Value;
use std::sync::Arc;

pub(crate) struct NewRun {
    pub(crate) version: Arc<Version>,
    pub(crate) run: RunStart,
    pub(crate) input: RunInput,
    pub(crate) admission: Admission,
    /// As it is stored, if the run resumes another.
    pub(crate) inheritance: Option<Arc<Value>>,
}

impl NewRun {
    pub(crate) fn new(
        version: &Arc<Version>,
        job: &Job,
        source: &str,
        payload: Value,
        identity: &Identity,
        scheduled_for: Option<Millis>,
    ) -> Self {
        let run = RunStart {
            id: store::new_id(),
            job: job.name.clone(),
            version: version.id.clone(),
            source: source.to_owned(),
            token_id: None,
            started_at: store::now(),
            max_in_flight: job.scheduling.max_in_flight.map(i64::from),
            serial_groups: job.scheduling.groups.iter().cloned().collect(),
        };
        let identity = [
            ("tenant_id", identity.tenant_id.clone()),
            ("principal_id", identity.principal_id.clone()),
        ];
        let metadata = Value::from_iter([
            ("run_id", run.id.clone().into()),
            ("source", source.into()),
            ("started_at", timestamp(run.started_at).into()),
            ("scheduled_for", scheduled_for.map(timestamp).into()),
            ("identity", Value::from_iter(identity)),
        ]);
        let input =
            RunInput { payload: payload.into(), metadata: metadata.into(), ..RunInput::default() };
        Self {
            version: version.clone(),
            run,
            input,
            admission: Admission::default(),
            inheritance: None,
        }
    }

    pub(crate) fn of(mut self, build: Build) -> Self {
        self.input.versions = build.versions;
        Self { admission: Admission { keys: self.admission.keys, ..build.admission }, ..self }
    }

    fn into_journal(self, runtime: &Runtime, owner: &str) -> Arc<Journal> {
        let at = self.run.started_at;
        let journal = Journal::of_new_run(
            runtime.store().clone(),
            owner.to_owned(),
            self.run,
            self.admission,
        );
        // Whoever gives out the run's id, or sends a write, syncs first.
        append_first_records(&journal, at, self.input, self.inheritance);
        journal.into()
    }

    /// The journal that the run would begin with, to rehearse it on.
    pub(crate) fn scratch_journal(&self, store: &Store) -> Journal {
        let journal = Journal::scratch(store.clone(), &self.run.job);
        append_first_records(
            &journal,
            self.run.started_at,
            self.input.clone(),
            self.inheritance.clone(),
        );
        journal
    }
}

fn append_first_records(
    journal: &Journal,
    at: Millis,
    input: RunInput,
    inheritance: Option<Arc<Value>>,
) {
    let input = Record::given::<GivenInput>(at, input.into());
    journal.append(Key::of_run(Mark::Input), input.into(), Urgency::Relaxed);
    if let Some(inheritance) = inheritance {
        journal.append(
            Key::of_run(Mark::Lineage),
            Record::given::<Note>(at, inheritance).into(),
            Urgency::Pressing,
        );
    }
}

impl Runtime {
    /// Stores the run, to wait for its turn.
    pub(crate) async fn enqueue_run(&self, new_run: NewRun) -> Result<Arc<Journal>> {
        let journal = new_run.into_journal(self, "");
        journal.commit(Transition::Queue, None).await?;
        self.nudge();
        Ok(journal)
    }

    /// Walks the run at once, unless its job has limits. If it needs no claim that another could
    /// win, its first step does not even wait for the disk.
    pub(crate) async fn begin_run(
        self: &Arc<Self>,
        new_run: NewRun,
    ) -> Result<(Arc<Journal>, Option<Arc<Active>>)> {
        let owner = self.owner().await?;
        if new_run.run.max_in_flight.is_some() || !new_run.run.serial_groups.is_empty() {
            return Ok((Box::pin(self.enqueue_run(new_run)).await?, None));
        }
        let version = new_run.version.clone();
        let is_contested = new_run.admission.is_contested();
        let journal = new_run.into_journal(self, owner);
        if is_contested {
            Box::pin(journal.commit(Transition::Continue, None)).await?;
        }
        let active = self.launch(version, journal.clone())?;
        Ok((journal, Some(active)))
    }
}
