//! Tokens and the publish switch: who may call which job from outside.

use super::engine::Engine;
use crate::access::{Action, Caller};
use parking_lot::Mutex;
use rand::distr::{Alphanumeric, SampleString};
use ratchetflow_gate::Identity;
use ratchetflow_plan::{Code, Error, Result, digest_bytes};
use ratchetflow_store as store;
use ratchetflow_store::{Store, Token};
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

const PREFIX: &str = "wft_";
/// How long a revocation or an unpublishing may go unnoticed.
const MEMORY: Duration = Duration::from_millis(500);

/// For all the guests of a demo together.
const GUEST_STARTS: NonZeroU32 = NonZeroU32::new(20).expect("not zero");

#[derive(Default)]
pub struct NewToken {
    pub name: Option<String>,
    pub jobs: Vec<String>,
    pub expires_in: Option<Duration>,
    /// Whom its runs act for.
    pub identity: Identity,
}

/// What a valid token may do.
pub struct Access {
    pub caller: Caller,
    /// Those of its jobs that are served over MCP.
    pub published: Vec<String>,
}

#[derive(Default)]
pub(super) struct TokenCache {
    /// By hash. Only valid tokens get in, so strangers cannot fill it.
    accesses: Mutex<HashMap<String, (Arc<Access>, Instant)>>,
}

impl Engine {
    /// Returns the token's record and its secret, which is stored only as a hash.
    pub async fn create_token(&self, new: NewToken, caller: &Caller) -> Result<(Token, String)> {
        caller.check(Action::ManageAccess)?;
        let version = self.current().await?;
        new.jobs.iter().try_for_each(|job| version.plan.job(job).map(drop))?;
        let labels = [&new.name, &new.identity.tenant_id, &new.identity.principal_id];
        if labels.into_iter().flatten().any(|label| {
            label.trim().is_empty() || label.len() > 200 || label.contains(char::is_control)
        }) {
            return Err(Error::configuration(
                "a token's name, tenant and principal are each one line of 1 to 200 bytes",
            ));
        }
        let secret = format!("{PREFIX}{}", new_secret());
        let token = Token {
            id: store::new_id(),
            name: new.name.unwrap_or_else(|| new.jobs.join("+")),
            jobs: new.jobs,
            created_at: store::now(),
            revoked_at: None,
            used_at: None,
            expires_at: new.expires_in.map(|life| store::now() + life.as_millis() as i64),
            tenant_id: new.identity.tenant_id,
            principal_id: new.identity.principal_id,
        };
        self.store().add_token(token.clone(), hash_of(&secret)).await?;
        Ok((token, secret))
    }

    pub async fn tokens(&self, caller: &Caller) -> Result<Vec<Token>> {
        caller.check(Action::SeeSetup)?;
        self.store().tokens().await
    }

    /// `which` is the token's id, its name, or the token itself.
    pub async fn revoke_token(&self, which: &str, caller: &Caller) -> Result<Token> {
        caller.check(Action::ManageAccess)?;
        let mut matching = self.store().tokens().await?;
        matching
            .retain(|token| token.id == which || token.name == which && token.revoked_at.is_none());
        matching.extend(self.store().valid_token(hash_of(which)).await?);
        let [token] = <[Token; 1]>::try_from(matching).map_err(|matching| {
            let how_many = if matching.is_empty() { "no token" } else { "more than one token" };
            Error::configuration(format!(
                "{how_many} matches; give an id from `ratchetflow token list`"
            ))
        })?;
        self.store().revoke_token(&token.id).await?;
        self.token_cache.accesses.lock().clear();
        Ok(token)
    }

    pub async fn publish(&self, job: &str, published: bool, caller: &Caller) -> Result<()> {
        caller.check(Action::ManageAccess)?;
        if !self.store().published_jobs().await?.iter().any(|known| known == job) {
            self.current().await?.plan.job(job)?;
        }
        self.store().set_published(job, published).await?;
        self.token_cache.accesses.lock().clear();
        Ok(())
    }

    pub async fn published_jobs(&self, caller: &Caller) -> Result<Vec<String>> {
        let mut jobs = self.store().published_jobs().await?;
        jobs.retain(|job| caller.may_see_job(job));
        Ok(jobs)
    }

    /// None if the token is not one of this pipeline's, or no longer good.
    pub async fn authenticate(&self, secret: &str) -> Result<Option<Arc<Access>>> {
        let hash = hash_of(secret);
        let now = Instant::now();
        let accesses = &self.token_cache.accesses;
        if let Some((access, _)) = accesses.lock().get(&hash).filter(|(_, at)| now < *at + MEMORY) {
            return Ok(Some(access.clone()));
        }
        let Some(token) = self.store().valid_token(hash.clone()).await? else { return Ok(None) };
        if token.used_at.is_none_or(|at| store::now() - at > 60_000) {
            // A state that takes no writes can still report runs.
            self.store().note_token_use(&token.id).await.ok();
        }
        let mut published = self.store().published_jobs().await?;
        published.retain(|job| token.jobs.contains(job));
        // Not remembering a refusal lets publishing take effect at once.
        let is_complete = published.len() == token.jobs.len();
        let access = Arc::new(Access {
            caller: Caller::token(token.id, &token.name, token.jobs).with_identity(Identity {
                tenant_id: token.tenant_id,
                principal_id: token.principal_id,
            }),
            published,
        });
        if is_complete {
            accesses.lock().insert(hash, (access.clone(), now));
        }
        Ok(Some(access))
    }

    pub(super) async fn count_start(&self, caller: &Caller) -> Result<()> {
        match (self.runtime.options.start_rate_limit, caller.token_id()) {
            _ if caller.is_guest() => {
                count_against_limit(self.store(), "guests".into(), GUEST_STARTS, "runs by guests")
                    .await
            }
            (Some(limit), Some(token)) => {
                count_against_limit(
                    self.store(),
                    format!("token {} {token}", self.file().name),
                    limit,
                    "runs by this token",
                )
                .await
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn new_secret() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 40)
}

pub(super) fn hash_of(secret: &str) -> String {
    digest_bytes(secret.as_bytes())
}

/// Counts one more event of `subject`, or refuses it as over the limit for a minute.
pub(super) async fn count_against_limit(
    store: &Store,
    subject: String,
    limit: NonZeroU32,
    what: &str,
) -> Result<()> {
    let Some(wait) = Box::pin(store.count_event(subject, limit)).await? else {
        return Ok(());
    };
    let seconds = wait / 1000 + 1;
    let message = format!("the limit is {limit} {what} a minute; try again in {seconds} s");
    Err(Error::new(Code::RateLimited, message).with_detail("retry_after_seconds", seconds))
}
