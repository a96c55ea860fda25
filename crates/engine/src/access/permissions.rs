//! What each kind of caller may do. Every check of the engine's ends here.
//!
//! Each kind lists what it is granted, so a new kind of caller does not compile until it has a
//! list of its own, and a new action is refused to all but the role that it names.

use super::caller::{Caller, CallerKind, Confinement};
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::{Role, RunStart};

#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    SeeJob(&'a str),
    /// Also to cancel those of the job's runs that the caller sees.
    StartJob(&'a str),
    /// Its result and its open waits.
    SeeRun(&'a RunStart),
    /// Of a run that the caller sees: its steps, with their arguments and results.
    SeeSteps,
    /// Commands and their logs, prompts, the details of errors, and a write's details in a wait.
    SeeInternals,
    /// Of a run that the caller sees.
    Answer {
        answerer: Answerer,
        approvers: &'a [String],
    },
    Resume,
    /// To repeat a write without asking again for the approvals before it.
    KeepApprovals,
    ReleaseKeys,
    /// Tokens, triggers, versions and servers.
    SeeSetup,
    Unpause,
    /// To make and revoke tokens, and to publish jobs.
    ManageAccess,
    ManageAccounts,
    /// To edit and deploy files, poll, prune, play test cases, and log in to servers.
    Administer,
}

/// Who may answer a wait that names no approvers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Answerer {
    /// People, and the token or guest that started the run.
    StarterOrPeople,
    People,
}

impl Action<'_> {
    fn least_role(self) -> Role {
        match self {
            Self::SeeJob(_)
            | Self::SeeRun(_)
            | Self::SeeSteps
            | Self::SeeInternals
            | Self::SeeSetup => Role::Viewer,
            Self::StartJob(_)
            | Self::Resume
            | Self::Unpause
            | Self::Answer { approvers: [], .. } => Role::Operator,
            Self::ManageAccess => Role::Manager,
            Self::Answer { .. }
            | Self::KeepApprovals
            | Self::ReleaseKeys
            | Self::ManageAccounts
            | Self::Administer => Role::Admin,
        }
    }
}

impl Confinement {
    fn allows(&self, action: Action) -> bool {
        let has_job = |job: &str| self.jobs.iter().any(|granted| granted == job);
        match action {
            Action::SeeJob(job) | Action::StartJob(job) => has_job(job),
            Action::SeeRun(run) => has_job(&run.job) && run.token_id.as_ref() == Some(&self.id),
            Action::Answer { answerer: Answerer::StarterOrPeople, approvers: [] } => true,
            _ => false,
        }
    }
}

impl Caller {
    pub(crate) fn may(&self, action: Action) -> bool {
        match &self.kind {
            CallerKind::Person { role, names } => {
                let is_named = matches!(action, Action::Answer { approvers, .. } if names.iter().any(|name| approvers.contains(name)));
                is_named || *role >= action.least_role()
            }
            CallerKind::Token(own) => own.allows(action),
            CallerKind::Guest(own) => own.allows(action) || matches!(action, Action::SeeSteps),
        }
    }

    /// [`Self::may`], as a refusal that says what is missing.
    pub(crate) fn check(&self, action: Action) -> Result<()> {
        if self.may(action) {
            return Ok(());
        }
        let message = match action {
            Action::SeeSteps => "a token gets a run's result, not its steps".to_owned(),
            Action::Answer { approvers, .. } => {
                let who = match (approvers, &self.kind) {
                    ([], CallerKind::Person { .. }) => "an operator".to_owned(),
                    ([], _) => "a person".to_owned(),
                    (named, _) => named.join(" or "),
                };
                format!("only {who} may answer this wait; look at the run again later")
            }
            Action::StartJob(job) if matches!(self.kind, CallerKind::Token(_)) => {
                format!("you may not start job `{job}`")
            }
            _ => return Err(self.lacks(action.least_role())),
        };
        Err(Error::new(Code::Forbidden, message))
    }

    /// [`Self::is`], as a refusal.
    pub fn require(&self, least: Role) -> Result<()> {
        self.is(least).ok_or_else(|| self.lacks(least))
    }

    fn lacks(&self, role: Role) -> Error {
        if self.is_guest() {
            Error::new(Code::DemoReadOnly, "a guest can only run the demo's jobs")
        } else {
            Error::new(Code::Forbidden, format!("this needs the role `{role}`"))
        }
    }

    pub fn may_see_job(&self, job: &str) -> bool {
        self.may(Action::SeeJob(job))
    }

    /// Whether it may start the job, and cancel those of its runs that it sees.
    pub fn may_start(&self, job: &str) -> bool {
        self.may(Action::StartJob(job))
    }

    pub fn may_resume(&self) -> bool {
        self.may(Action::Resume)
    }
}
