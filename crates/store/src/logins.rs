//! OAuth logins that several machines share. They come and go encrypted.

use crate::{Millis, Store, sql::Now};
use ratchetflow_plan::Result;

impl Store {
    pub async fn login(&self, key: &str) -> Result<Option<String>> {
        self.first("SELECT sealed FROM logins WHERE key = ?2", &[&key]).await.map(Option::flatten)
    }

    /// The row is there, since its lock is held.
    pub async fn save_login(&self, key: &str, sealed: Option<String>) -> Result<()> {
        let sql = "UPDATE logins SET sealed = ?3 WHERE key = ?2";
        self.change(sql, &[&key, &sealed]).await.map(drop)
    }

    /// Takes or renews the lock for `life`; with 0, frees it. False if another has it.
    pub async fn lock_login(&self, key: &str, holder: &str, life: Millis) -> Result<bool> {
        let sql = "INSERT INTO logins (key, holder, locked_until) VALUES (?2, ?3, ?4 + ?5)
                   ON CONFLICT (key) DO UPDATE SET holder = ?3, locked_until = ?4 + ?5
                   WHERE logins.holder = ?3 OR logins.locked_until <= ?4";
        self.change(sql, &[&key, &holder, &Now, &life]).await
    }
}
