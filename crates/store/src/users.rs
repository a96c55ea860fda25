//! People's accounts and sign-ins, which serve all the pipelines of a state.

use crate::sql::{FromRow, Json, Now, Row, Tx, named_enum};
use crate::{Millis, Store, work};
use ratchetflow_plan::Result;

named_enum! {
    /// Each may do all that those before it may.
    #[derive(PartialOrd, Ord)]
    pub enum Role {
        Viewer,
        /// Runs and answers.
        Operator,
        /// Publishes, and manages tokens.
        Manager,
        /// Edits the file, and manages users.
        Admin,
    }
}

named_enum! {
    pub enum SessionKind {
        User,
        Guest,
        /// Good for making the first user, once.
        Setup,
    }
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct User {
    pub name: String,
    pub role: Role,
    pub groups: Vec<String>,
}

impl FromRow for (User, String) {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok((User { name: row.next()?, role: row.next()?, groups: row.json()? }, row.next()?))
    }
}

impl Store {
    /// Adds the user or replaces one of that name, who is then signed out everywhere.
    pub async fn save_user(&self, user: User, password_hash: String) -> Result<()> {
        self.write(work!(|tx| save(&mut tx, &user, &password_hash).await)).await
    }

    /// False if that setup session is spent, or there is a user by now.
    pub async fn save_first_user(
        &self,
        setup_hash: String,
        user: User,
        password_hash: String,
    ) -> Result<bool> {
        self.write(work!(|tx| {
            tx.exclude("setup").await?;
            let sql = "DELETE FROM sessions WHERE kind = 'setup' AND hash = ?2 AND expires_at > ?3
                       AND NOT EXISTS (SELECT 1 FROM users)";
            if tx.execute(sql, &[&setup_hash, &Now]).await? == 0 {
                return Ok(false);
            }
            save(&mut tx, &user, &password_hash).await.map(|()| true)
        }))
        .await
    }

    /// False if there is no such user.
    pub async fn remove_user(&self, name: &str) -> Result<bool> {
        let name = name.to_owned();
        self.write(work!(|tx| {
            sign_out(&mut tx, &name).await?;
            Ok(tx.execute("DELETE FROM users WHERE name = ?2", &[&name]).await? == 1)
        }))
        .await
    }

    pub async fn users(&self) -> Result<Vec<User>> {
        let sql = "SELECT name, role, member_of, password_hash FROM users ORDER BY name";
        let users: Vec<(User, String)> = self.all(sql, &[]).await?;
        Ok(users.into_iter().map(|(user, _)| user).collect())
    }

    /// With the hash of the password.
    pub async fn user(&self, name: &str) -> Result<Option<(User, String)>> {
        let sql = "SELECT name, role, member_of, password_hash FROM users WHERE name = ?2";
        self.first(sql, &[&name]).await
    }

    pub async fn add_session(
        &self,
        hash: String,
        kind: SessionKind,
        name: String,
        life: Millis,
    ) -> Result<()> {
        let sql =
            "INSERT INTO sessions (hash, kind, name, expires_at) VALUES (?2, ?3, ?4, ?5 + ?6)";
        self.change(sql, &[&hash, &kind, &name, &Now, &life]).await.map(drop)
    }

    pub async fn session(&self, hash: String) -> Result<Option<(SessionKind, String)>> {
        let sql = "SELECT kind, name FROM sessions WHERE hash = ?2 AND expires_at > ?3";
        self.first(sql, &[&hash, &Now]).await
    }

    pub async fn end_session(&self, hash: String) -> Result<()> {
        self.change("DELETE FROM sessions WHERE hash = ?2", &[&hash]).await.map(drop)
    }
}

async fn save(tx: &mut Tx<'_>, user: &User, password_hash: &String) -> Result<()> {
    sign_out(tx, &user.name).await?;
    let sql = "INSERT INTO users (name, role, member_of, password_hash) VALUES (?2, ?3, ?4, ?5)
               ON CONFLICT (name) DO UPDATE SET role = ?3, member_of = ?4, password_hash = ?5";
    tx.execute(sql, &[&user.name, &user.role, &Json(&user.groups), password_hash]).await.map(drop)
}

/// Every link that would make the first user ends too.
async fn sign_out(tx: &mut Tx<'_>, name: &String) -> Result<()> {
    let sql = "DELETE FROM sessions WHERE kind = 'setup' OR kind = 'user' AND name = ?2";
    tx.execute(sql, &[name]).await.map(drop)
}
