//! Tokens and the publish switch: who may call which job from outside.

use super::{Core, Engine};
use crate::{Caller, Code, Error, Result, Token};
use parking_lot::Mutex;
use rand::distr::{Alphanumeric, SampleString};
use ratchetflow_gate::RateWindow;
use ratchetflow_plan::digest_bytes;
use ratchetflow_store as store;
use std::time::{Duration, Instant};
use std::{collections::HashMap, sync::Arc};

const PREFIX: &str = "wft_";
/// How long a revocation or an unpublishing may go unnoticed.
const MEMORY: Duration = Duration::from_millis(500);

pub struct NewToken {
    pub name: Option<String>,
    pub jobs: Vec<String>,
}

/// What a valid token may do.
pub struct Access {
    pub caller: Caller,
    /// Those of its jobs that are served over MCP.
    pub published: Vec<String>,
}

#[derive(Default)]
pub(super) struct Cache {
    /// By hash. Only valid tokens get in, so strangers cannot fill it.
    accesses: Mutex<HashMap<String, (Arc<Access>, Instant)>>,
    starts: Mutex<HashMap<String, RateWindow>>,
}

impl Engine {
    /// Returns the token's record and its secret, which is stored only as a hash.
    pub async fn create_token(&self, new: NewToken) -> Result<(Token, String)> {
        let version = self.current().await?;
        new.jobs.iter().try_for_each(|job| version.plan.job(job).map(drop))?;
        let secret = format!("{PREFIX}{}", Alphanumeric.sample_string(&mut rand::rng(), 40));
        let token = Token {
            id: store::new_id(),
            name: new.name.unwrap_or_else(|| new.jobs.join("+")),
            jobs: new.jobs,
            created_at: store::now(),
            revoked_at: None,
        };
        self.0.store.add_token(token.clone(), digest_bytes(secret.as_bytes())).await?;
        Ok((token, secret))
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.0.store.tokens().await
    }

    /// `which` is the token's id, its name, or the token itself.
    pub async fn revoke_token(&self, which: &str) -> Result<Token> {
        let mut matching = self.tokens().await?;
        matching
            .retain(|token| token.id == which || token.name == which && token.revoked_at.is_none());
        matching.extend(self.0.store.valid_token(digest_bytes(which.as_bytes())).await?);
        let [token] = <[Token; 1]>::try_from(matching).map_err(|matching| {
            let how_many = if matching.is_empty() { "no token" } else { "more than one token" };
            Error::configuration(format!(
                "{how_many} matches; give an id from `ratchetflow token list`"
            ))
        })?;
        self.0.store.revoke_token(&token.id).await?;
        self.0.tokens.accesses.lock().clear();
        Ok(token)
    }

    pub async fn publish(&self, job: &str, published: bool) -> Result<()> {
        if !self.published_jobs().await?.iter().any(|known| known == job) {
            self.current().await?.plan.job(job)?;
        }
        self.0.store.set_published(job, published).await?;
        self.0.tokens.accesses.lock().clear();
        Ok(())
    }

    pub async fn published_jobs(&self) -> Result<Vec<String>> {
        self.0.store.published_jobs().await
    }

    /// None if the token is not one of this pipeline's, or no longer good.
    pub async fn authenticate(&self, secret: &str) -> Result<Option<Arc<Access>>> {
        let (hash, now) = (digest_bytes(secret.as_bytes()), Instant::now());
        let accesses = &self.0.tokens.accesses;
        if let Some((access, _)) = accesses.lock().get(&hash).filter(|(_, at)| now < *at + MEMORY) {
            return Ok(Some(access.clone()));
        }
        let Some(token) = self.0.store.valid_token(hash.clone()).await? else { return Ok(None) };
        let mut published = self.published_jobs().await?;
        published.retain(|job| token.jobs.contains(job));
        // Not remembering a refusal lets publishing take effect at once.
        let is_complete = published.len() == token.jobs.len();
        let access = Arc::new(Access {
            caller: Caller::token(token.id, &token.name, token.jobs),
            published,
        });
        if is_complete {
            accesses.lock().insert(hash, (access.clone(), now));
        }
        Ok(Some(access))
    }
}

impl Core {
    pub(super) fn count_start(&self, caller: &Caller) -> Result<()> {
        let (Some(limit), Some(token)) = (self.options.start_rate_limit, caller.token_id()) else {
            return Ok(());
        };
        let mut starts = self.tokens.starts.lock();
        let window =
            starts.entry(token.to_owned()).or_insert_with(|| RateWindow::per_minute(limit));
        window.try_take().map_err(|wait| {
            let seconds = wait.as_secs() + 1;
            let message =
                format!("this token may start {limit} runs a minute; try again in {seconds} s");
            Error::new(Code::RateLimited, message)
        })
    }
}
