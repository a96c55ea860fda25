//! People's accounts and sign-ins.

use super::engine::Engine;
use super::tokens::{count_against_limit, hash_of, new_secret};
use crate::access::{Action, Caller};
use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::{self as store, Millis, Role, SessionKind, Store, User};
use std::num::NonZeroU32;
use std::time::Duration;
use tokio::sync::Semaphore;

/// How long a sign-in lasts.
pub const SESSION_LIFE: Duration = Duration::from_hours(14 * 24);
/// For a guest, and for the link that makes the first user.
const SHORT_LIFE: Duration = Duration::from_hours(24);
const SIGN_INS_BY_NAME: NonZeroU32 = NonZeroU32::new(10).expect("not zero");
const SIGN_INS_BY_ADDRESS: NonZeroU32 = NonZeroU32::new(60).expect("not zero");

/// The accounts of a state. They belong to no pipeline.
#[derive(Clone)]
pub struct Accounts {
    store: Store,
}

impl Engine {
    /// The accounts of the state that this pipeline is kept in.
    pub fn accounts(&self) -> Accounts {
        Accounts { store: self.store().clone() }
    }

    /// A signed-in caller as this pipeline knows it: a guest may run the jobs that say `demo: true`.
    pub async fn as_seen_by(&self, caller: &Caller) -> Result<Caller> {
        let Some(id) = caller.token_id().filter(|_| caller.is_guest()) else {
            return Ok(caller.clone());
        };
        let version = self.current().await?;
        let jobs = version.plan.jobs.iter().filter(|job| job.is_demo);
        Ok(Caller::guest(id.to_owned(), jobs.map(|job| job.name.clone()).collect()))
    }
}

impl Accounts {
    /// Adds the user, or replaces the one of that name. An error's detail `field` says what is wrong.
    pub async fn save_user(&self, user: User, password: &str, caller: &Caller) -> Result<()> {
        caller.check(Action::ManageAccounts)?;
        if caller.is_account(&user.name) && user.role != Role::Admin {
            return Err(
                Error::configuration("you cannot lower your own role").with_detail("field", "role")
            );
        }
        // `approvers` does not tell the two apart.
        let clashes = |other: &User| {
            other.name != user.name
                && (other.groups.contains(&user.name) || user.groups.contains(&other.name))
        };
        if self.store.users().await?.iter().any(clashes) {
            return Err(Error::configuration("a user and a group cannot have the same name")
                .with_detail("field", "name"));
        }
        let hash = checked_hash(&user, password).await?;
        self.store.save_user(user, hash).await
    }

    pub async fn users(&self, caller: &Caller) -> Result<Vec<User>> {
        caller.check(Action::ManageAccounts)?;
        self.store.users().await
    }

    pub async fn remove_user(&self, name: &str, caller: &Caller) -> Result<()> {
        caller.check(Action::ManageAccounts)?;
        if caller.is_account(name) {
            return Err(Error::configuration("you cannot remove yourself"));
        }
        let removed = is_name(name) && self.store.remove_user(name).await?;
        removed.ok_or_else(|| Error::new(Code::NotFound, format!("there is no user {name:?}")))
    }

    /// While there is no user, a secret that [`Self::set_up`] takes once.
    pub async fn setup_secret(&self, caller: &Caller) -> Result<Option<String>> {
        caller.check(Action::ManageAccounts)?;
        if !self.store.users().await?.is_empty() {
            return Ok(None);
        }
        self.open_session(SessionKind::Setup, String::new(), SHORT_LIFE).await.map(Some)
    }

    pub async fn check_setup_secret(&self, secret: &str) -> Result<()> {
        match self.store.session(hash_of(secret)).await? {
            Some((SessionKind::Setup, _)) => Ok(()),
            _ => Err(spent_link()),
        }
    }

    /// Makes the first administrator, and returns the secret of their session.
    pub async fn set_up(&self, secret: &str, name: &str, password: &str) -> Result<String> {
        self.check_setup_secret(secret).await?;
        let user = User { name: name.to_owned(), role: Role::Admin, groups: Vec::new() };
        let hash = checked_hash(&user, password).await?;
        if !self.store.save_first_user(hash_of(secret), user, hash).await? {
            return Err(spent_link());
        }
        self.open_session(SessionKind::User, name.to_owned(), SESSION_LIFE).await
    }

    /// Returns the secret of a new session. `address` is the client's, for the rate limit.
    pub async fn sign_in(&self, name: &str, password: &str, address: &str) -> Result<String> {
        count_against_limit(
            &self.store,
            format!("address {address}"),
            SIGN_INS_BY_ADDRESS,
            "sign-ins",
        )
        .await?;
        count_against_limit(
            &self.store,
            format!("name {}", hash_of(name)),
            SIGN_INS_BY_NAME,
            "sign-ins",
        )
        .await?;
        let known = if is_name(name) { self.store.user(name).await? } else { None };
        let password = password.to_owned();
        let matches = hashing(move |argon2| match known {
            Some((_, hash)) => PasswordHash::new(&hash)
                .is_ok_and(|hash| argon2.verify_password(password.as_bytes(), &hash).is_ok()),
            // An unknown name takes as long to refuse as a known one.
            None => argon2.hash_password(password.as_bytes()).is_ok_and(|_| false),
        });
        if !matches.await? {
            return Err(Error::new(Code::Unauthenticated, "the name or the password is wrong"));
        }
        self.open_session(SessionKind::User, name.to_owned(), SESSION_LIFE).await
    }

    pub async fn sign_in_as_guest(&self, address: &str) -> Result<String> {
        count_against_limit(
            &self.store,
            format!("guest at {address}"),
            SIGN_INS_BY_ADDRESS,
            "sign-ins",
        )
        .await?;
        self.open_session(SessionKind::Guest, store::new_id(), SHORT_LIFE).await
    }

    pub async fn sign_out(&self, secret: &str) -> Result<()> {
        self.store.end_session(hash_of(secret)).await
    }

    /// Whose session this is. A guest gets the jobs of [`Engine::as_seen_by`].
    pub async fn signed_in(&self, secret: &str) -> Result<Option<Caller>> {
        Ok(match self.store.session(hash_of(secret)).await? {
            Some((SessionKind::User, name)) => {
                self.store.user(&name).await?.map(|(user, _)| Caller::user(user))
            }
            Some((SessionKind::Guest, id)) => Some(Caller::guest(id, Vec::new())),
            _ => None,
        })
    }

    async fn open_session(
        &self,
        kind: SessionKind,
        name: String,
        life: Duration,
    ) -> Result<String> {
        let secret = new_secret();
        self.store.add_session(hash_of(&secret), kind, name, life.as_millis() as Millis).await?;
        Ok(secret)
    }
}

fn spent_link() -> Error {
    Error::new(
        Code::Forbidden,
        "this link is spent or has expired; sign in, or use `ratchetflow user add`",
    )
}

/// No name can pass for a token's or the command line's, which have a colon.
fn is_name(name: &str) -> bool {
    (1..=100).contains(&name.len())
        && name.chars().all(|letter| letter.is_alphanumeric() || "._-@+".contains(letter))
}

/// The hash of the password, if the account is acceptable.
async fn checked_hash(user: &User, password: &str) -> Result<String> {
    let refuse =
        |field: &str, why: &str| Err(Error::configuration(why).with_detail("field", field));
    if !is_name(&user.name) {
        return refuse("name", "a name is 1 to 100 letters, digits and . _ - @ +");
    }
    if user.groups.iter().any(|group| group.trim().is_empty() || group.contains(char::is_control)) {
        return refuse("groups", "a group's name is one line of text");
    }
    if !(8..=1000).contains(&password.chars().count()) {
        return refuse("password", "a password has 8 to 1000 characters");
    }
    let password = password.to_owned();
    hashing(move |argon2| argon2.hash_password(password.as_bytes()).map(|hash| hash.to_string()))
        .await?
        .map_err(|error| Error::new(Code::Internal, format!("cannot hash the password: {error}")))
}

/// One at a time, since each takes 19 MiB.
async fn hashing<T: Send + 'static>(work: impl FnOnce(Argon2) -> T + Send + 'static) -> Result<T> {
    static TURN: Semaphore = Semaphore::const_new(1);
    let turn = TURN.acquire().await;
    let done = tokio::task::spawn_blocking(move || (work(Argon2::default()), turn).0).await;
    done.map_err(|panic| Error::new(Code::Internal, panic.to_string()))
}
