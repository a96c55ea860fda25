//! Who may call which jobs: tokens, kept only as hashes, and the switch that publishes a job.

use crate::sql::{FromRow, Json, Now, Params, Row};
use crate::{Millis, Store};
use ratchetflow_plan::Result;

#[derive(Clone, Debug)]
pub struct Token {
    pub id: String,
    pub name: String,
    pub jobs: Vec<String>,
    pub created_at: Millis,
    pub revoked_at: Option<Millis>,
    pub expires_at: Option<Millis>,
    /// To the minute.
    pub used_at: Option<Millis>,
    pub tenant_id: Option<String>,
    pub principal_id: Option<String>,
}

macro_rules! select_tokens {
    ($rest:literal) => {
        concat!(
            "SELECT id, name, jobs, created_at, revoked_at, expires_at, used_at, tenant_id,
             principal_id
             FROM tokens WHERE pipeline = ?1 ",
            $rest
        )
    };
}

impl FromRow for Token {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self {
            id: row.next()?,
            name: row.next()?,
            jobs: row.json()?,
            created_at: row.next()?,
            revoked_at: row.next()?,
            expires_at: row.next()?,
            used_at: row.next()?,
            tenant_id: row.next()?,
            principal_id: row.next()?,
        })
    }
}

impl Store {
    pub async fn add_token(&self, token: Token, hash: String) -> Result<()> {
        let sql = "INSERT INTO tokens (pipeline, id, hash, name, jobs, created_at, expires_at,
                          tenant_id, principal_id)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)";
        let Token { id, name, jobs, created_at, expires_at, tenant_id, principal_id, .. } = token;
        let jobs = Json(jobs);
        let params: Params =
            &[&id, &hash, &name, &jobs, &created_at, &expires_at, &tenant_id, &principal_id];
        self.change(sql, params).await.map(drop)
    }

    pub async fn note_token_use(&self, id: &str) -> Result<()> {
        let sql = "UPDATE tokens SET used_at = ?3 WHERE id = ?2";
        self.change(sql, &[&id, &Now]).await.map(drop)
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.all(select_tokens!("ORDER BY id"), &[]).await
    }

    /// The token with this hash, if it is still good.
    pub async fn valid_token(&self, hash: String) -> Result<Option<Token>> {
        let sql = select_tokens!(
            "AND hash = ?2 AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > ?3)"
        );
        self.first(sql, &[&hash, &Now]).await
    }

    /// False if there is no such token.
    pub async fn revoke_token(&self, id: &str) -> Result<bool> {
        let sql = "UPDATE tokens SET revoked_at = COALESCE(revoked_at, ?3)
                   WHERE pipeline = ?1 AND id = ?2";
        self.change(sql, &[&id, &Now]).await
    }

    pub async fn set_published(&self, job: &str, published: bool) -> Result<()> {
        let sql = match published {
            true => {
                "INSERT INTO publications (pipeline, job) VALUES (?1, ?2) ON CONFLICT DO NOTHING"
            }
            false => "DELETE FROM publications WHERE pipeline = ?1 AND job = ?2",
        };
        self.change(sql, &[&job]).await.map(drop)
    }

    pub async fn published_jobs(&self) -> Result<Vec<String>> {
        let sql = "SELECT job FROM publications WHERE pipeline = ?1";
        self.all(sql, &[]).await
    }
}
