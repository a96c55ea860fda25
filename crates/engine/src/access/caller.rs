//! The kinds of caller.

use ratchetflow_gate::Identity;
use ratchetflow_store::{Role, User};

/// Whoever starts, looks at or answers a run. It comes from a credential or the host, never from
/// a run's input.
#[derive(Clone, Debug)]
pub struct Caller {
    /// As it goes on the record.
    pub name: String,
    pub(crate) identity: Identity,
    pub(super) kind: CallerKind,
}

#[derive(Clone, Debug)]
pub(super) enum CallerKind {
    /// `names` are their own and their groups'.
    Person { role: Role, names: Vec<String> },
    /// A program.
    Token(Confinement),
    /// A visitor to a demo.
    Guest(Confinement),
}

/// It may start `jobs`, and sees only the runs that were started under `id`.
#[derive(Clone, Debug)]
pub(super) struct Confinement {
    pub(super) id: String,
    pub(super) jobs: Vec<String>,
}

impl Caller {
    fn new(name: String, kind: CallerKind) -> Self {
        Self { name, identity: Identity::default(), kind }
    }

    /// Whoever holds the state itself: a person at the command line, or a host program.
    pub fn administrator(name: impl Into<String>) -> Self {
        Self::new(name.into(), CallerKind::Person { role: Role::Admin, names: Vec::new() })
    }

    /// A person, who is also the runs' `principal_id`.
    pub fn user(User { name, role, mut groups }: User) -> Self {
        groups.push(name.clone());
        let identity = Identity { tenant_id: None, principal_id: Some(name.clone()) };
        Self::new(name, CallerKind::Person { role, names: groups }).with_identity(identity)
    }

    /// A program that may start `jobs`, and sees only the runs that were started under `id`.
    pub fn token(id: impl Into<String>, name: &str, jobs: Vec<String>) -> Self {
        Self::new(format!("token:{name}"), CallerKind::Token(Confinement { id: id.into(), jobs }))
    }

    /// Like a token, but it also sees its runs' steps.
    pub fn guest(id: String, jobs: Vec<String>) -> Self {
        Self::new("guest".to_owned(), CallerKind::Guest(Confinement { id, jobs }))
    }

    /// Somebody who may do nothing, and is told only what anybody may be told.
    pub fn nobody() -> Self {
        Self::token("", "", Vec::new())
    }

    /// The identity of the runs that it starts.
    #[must_use]
    pub fn with_identity(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }

    /// The id that its runs and answers are stored under. A person has none. This grants nothing.
    pub(crate) fn token_id(&self) -> Option<&str> {
        match &self.kind {
            CallerKind::Person { .. } => None,
            CallerKind::Token(own) | CallerKind::Guest(own) => Some(&own.id),
        }
    }

    pub fn is_guest(&self) -> bool {
        matches!(self.kind, CallerKind::Guest(_))
    }

    /// Whether it is a person with this role or a higher one.
    pub fn is(&self, least: Role) -> bool {
        matches!(self.kind, CallerKind::Person { role, .. } if role >= least)
    }

    /// Whether it is the person who signs in under this name.
    pub(crate) fn is_account(&self, name: &str) -> bool {
        matches!(&self.kind, CallerKind::Person { names, .. } if self.name == name && names.contains(&self.name))
    }
}
