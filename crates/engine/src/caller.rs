//! Who is asking, and what that lets them see and answer.

use crate::{Code, Error, Identity, Result};
use ratchetflow_store::{RunStart, Wait, WaitKind};

#[derive(Clone, Debug)]
pub struct Caller {
    /// As it goes on the record.
    pub(crate) name: String,
    pub(crate) identity: Identity,
    standing: Standing,
}

#[derive(Clone, Debug)]
enum Standing {
    Administrator,
    /// A program. It may start `jobs`, and sees only the runs that it started.
    Token {
        id: String,
        jobs: Vec<String>,
    },
}

impl Caller {
    /// Whoever holds the state itself: a person at the command line, or a host program.
    pub fn administrator(name: impl Into<String>) -> Self {
        Self { name: name.into(), identity: Identity::default(), standing: Standing::Administrator }
    }

    pub fn token(id: impl Into<String>, name: &str, jobs: Vec<String>) -> Self {
        let standing = Standing::Token { id: id.into(), jobs };
        Self { name: format!("token:{name}"), identity: Identity::default(), standing }
    }

    #[must_use]
    pub fn with_identity(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }

    pub(crate) fn token_id(&self) -> Option<&str> {
        if let Standing::Token { id, .. } = &self.standing { Some(id) } else { None }
    }

    pub fn may_start(&self, job: &str) -> bool {
        match &self.standing {
            Standing::Administrator => true,
            Standing::Token { jobs, .. } => jobs.iter().any(|granted| granted == job),
        }
    }

    pub(crate) fn may_see(&self, run: &RunStart) -> bool {
        self.token_id()
            .is_none_or(|id| run.token_id.as_deref() == Some(id) && self.may_start(&run.job))
    }

    pub(crate) fn check_may_answer(&self, wait: &Wait) -> Result<()> {
        let approvers = &wait.question.approvers;
        let refusal = match (&self.standing, wait.kind) {
            (Standing::Administrator, _) => return Ok(()),
            (_, WaitKind::Approval | WaitKind::Ask) if approvers.is_empty() => return Ok(()),
            _ if approvers.is_empty() => "only a person may answer this wait".to_owned(),
            _ => format!("only {} may answer this wait", approvers.join(" or ")),
        };
        Err(Error::new(Code::Forbidden, format!("{refusal}; look at the run again later")))
    }

    /// Takes out what only operators may read.
    pub(crate) fn censor(&self, error: Error) -> Error {
        if self.token_id().is_some() { Error { details: None, ..error } } else { error }
    }
}
