//! Who is asking, and what that lets them see and do.

use crate::{Code, Error, Identity, Result, Role, User};
use ratchetflow_plan::as_text;
use ratchetflow_store::{RunStart, Wait, WaitKind};
use serde_json::Value;

/// A detail of errors: from words of the message to what a token gets in their place.
const PRIVATE: &str = "private";

/// Whoever starts, looks at or answers a run. It comes from a credential or the host, never from
/// a run's input.
#[derive(Clone, Debug)]
pub struct Caller {
    /// As it goes on the record.
    pub name: String,
    pub(crate) identity: Identity,
    standing: Standing,
}

#[derive(Clone, Debug)]
enum Standing {
    /// `names` are their own and their groups'.
    Person { role: Role, names: Vec<String> },
    /// A program or a guest. It may start `jobs`, and sees only the runs that it started.
    Confined { id: String, jobs: Vec<String>, is_guest: bool },
}

impl Caller {
    fn new(name: String, standing: Standing) -> Self {
        Self { name, identity: Identity::default(), standing }
    }

    /// Whoever holds the state itself: a person at the command line, or a host program.
    pub fn administrator(name: impl Into<String>) -> Self {
        Self::new(name.into(), Standing::Person { role: Role::Admin, names: Vec::new() })
    }

    /// A person, who is also the runs' `principal_id`.
    pub fn user(User { name, role, mut groups }: User) -> Self {
        groups.push(name.clone());
        let identity = Identity { tenant_id: None, principal_id: Some(name.clone()) };
        Self::new(name, Standing::Person { role, names: groups }).with_identity(identity)
    }

    /// A program that may start `jobs`, and sees only the runs that were started under `id`.
    pub fn token(id: impl Into<String>, name: &str, jobs: Vec<String>) -> Self {
        Self::new(
            format!("token:{name}"),
            Standing::Confined { id: id.into(), jobs, is_guest: false },
        )
    }

    /// Like a token, but it also sees its runs' steps.
    pub fn guest(id: String, jobs: Vec<String>) -> Self {
        Self::new("guest".to_owned(), Standing::Confined { id, jobs, is_guest: true })
    }

    /// The identity of the runs that it starts.
    #[must_use]
    pub fn with_identity(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }

    pub(crate) fn token_id(&self) -> Option<&str> {
        if let Standing::Confined { id, .. } = &self.standing { Some(id) } else { None }
    }

    pub fn is_guest(&self) -> bool {
        matches!(self.standing, Standing::Confined { is_guest: true, .. })
    }

    /// Whether it is a person with this role or a higher one.
    pub fn is(&self, least: Role) -> bool {
        matches!(self.standing, Standing::Person { role, .. } if role >= least)
    }

    /// [`Self::is`], as a refusal.
    pub fn require(&self, least: Role) -> Result<()> {
        match self.is(least) {
            true => Ok(()),
            false if self.is_guest() => {
                Err(Error::new(Code::DemoReadOnly, "a guest can only run the demo's jobs"))
            }
            false => Err(Error::new(Code::Forbidden, format!("this needs the role `{least}`"))),
        }
    }

    pub fn may_see_job(&self, job: &str) -> bool {
        match &self.standing {
            Standing::Person { .. } => true,
            Standing::Confined { jobs, .. } => jobs.iter().any(|granted| granted == job),
        }
    }

    /// Whether it may start the job, and cancel those of its runs that it sees.
    pub fn may_start(&self, job: &str) -> bool {
        self.may_see_job(job) && (self.token_id().is_some() || self.is(Role::Operator))
    }

    pub(crate) fn may_see(&self, run: &RunStart) -> bool {
        self.may_see_job(&run.job)
            && self.token_id().is_none_or(|id| run.token_id.as_deref() == Some(id))
    }

    /// Whether it is a person whom a wait with these approvers is for.
    pub(crate) fn is_among(&self, approvers: &[String]) -> bool {
        match &self.standing {
            Standing::Confined { .. } => false,
            Standing::Person { role, .. } if approvers.is_empty() => *role >= Role::Operator,
            Standing::Person { role, names } => {
                *role == Role::Admin || names.iter().any(|name| approvers.contains(name))
            }
        }
    }

    pub(crate) fn check_may_answer(&self, wait: &Wait) -> Result<()> {
        let approvers = &wait.question.approvers;
        let who = match (self.token_id(), wait.kind) {
            _ if self.is_among(approvers) => return Ok(()),
            _ if !approvers.is_empty() => approvers.join(" or "),
            (Some(_), WaitKind::Approval | WaitKind::Ask) => return Ok(()),
            (Some(_), _) => "a person".to_owned(),
            (None, _) => "an operator".to_owned(),
        };
        Err(Error::new(
            Code::Forbidden,
            format!("only {who} may answer this wait; look at the run again later"),
        ))
    }

    /// A cell's name ends in its values, which are for those who see the run's steps.
    pub(crate) fn censor_step(&self, name: String) -> String {
        let begins_values = |(at, _): &(usize, &str)| {
            name[*at..].split_once('=').is_some_and(|(var, _)| !var.contains(']'))
        };
        match name.match_indices(" [").find(begins_values) {
            Some((at, _)) if self.token_id().is_some() && !self.is_guest() => name[..at].to_owned(),
            _ => name,
        }
    }

    /// Takes out what only people may read.
    pub(crate) fn censor(&self, mut error: Error) -> Error {
        if self.token_id().is_none() || error.code == Code::RateLimited {
            return error;
        }
        let private = error.details.take().and_then(|mut details| details.remove(PRIVATE));
        for (words, instead) in private.iter().filter_map(Value::as_object).flatten() {
            error.message = error.message.replace(words, &as_text(instead));
        }
        error
    }
}

/// Notes that these `words` of the error's message hold a cell's values, which a token is not told.
pub(crate) fn keep_private(mut error: Error, words: &str, instead: &str) -> Error {
    error.details.get_or_insert_default().entry(PRIVATE).or_insert(Value::Null)[words] =
        instead.into();
    error
}
