//! OAuth logins in a shared state, encrypted with a key that only the nodes have.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use futures::future::BoxFuture;
use ratchetflow_gate::Environment;
use ratchetflow_gate::oauth::{LoginLock, LoginStore};
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::{self as store, Millis, Store};
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

const KEY_VARIABLE: &str = "RATCHETFLOW_LOGIN_KEY";
/// Longer than a refresh may take, so that only a dead holder loses the lock.
const LOCK_LIFE: Millis = 45_000;

pub(crate) struct SealedLogins {
    pub(crate) store: Store,
    pub(crate) environment: Arc<Environment>,
    /// Frees the locks before the process ends.
    pub(crate) tasks: TaskTracker,
}

impl SealedLogins {
    fn key(&self) -> Result<RandomizedNonceKey> {
        let secret =
            self.environment.credential(KEY_VARIABLE, "it encrypts logins in PostgreSQL")?;
        let key =
            RandomizedNonceKey::new(&AES_256_GCM, digest(&SHA256, secret.as_bytes()).as_ref())
                .ok()
                .filter(|_| secret.len() >= 32);
        key.ok_or_else(|| {
            Error::configuration(format!("{KEY_VARIABLE} needs 32 random characters or more"))
        })
    }
}

impl LoginStore for SealedLogins {
    fn load<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move {
            let (key, Some(sealed)) = (self.key()?, self.store.login(name).await?) else {
                return Ok(None);
            };
            let open = || {
                let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
                let (nonce, body) = bytes.split_at_mut_checked(NONCE_LEN)?;
                let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
                let login = key.open_in_place(nonce, Aad::from(name), body).ok()?;
                String::from_utf8(login.to_vec()).ok()
            };
            open().map(Some).ok_or_else(|| {
                Error::configuration(format!(
                    "its login was saved under another {KEY_VARIABLE}; set that one, or log out"
                ))
            })
        })
    }

    fn save<'a>(&'a self, name: &'a str, login: Option<String>) -> BoxFuture<'a, Result<()>> {
        let seal = move |login: String| {
            let mut body = login.into_bytes();
            let nonce = self
                .key()?
                .seal_in_place_append_tag(Aad::from(name), &mut body)
                .map_err(|_| Error::new(Code::Internal, "cannot encrypt a login"))?;
            Ok(BASE64_STANDARD.encode([nonce.as_ref().as_slice(), &body].concat()))
        };
        Box::pin(async move { self.store.save_login(name, login.map(seal).transpose()?).await })
    }

    fn lock<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<LoginLock>> {
        Box::pin(async move {
            let holder = store::new_id();
            let freed = CancellationToken::new();
            while !self.store.lock_login(name, &holder, LOCK_LIFE).await? {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            let store = self.store.clone();
            let name = name.to_owned();
            let lock = freed.clone().drop_guard();
            self.tasks.spawn(async move {
                freed.cancelled().await;
                store.lock_login(&name, &holder, 0).await.ok();
            });
            Ok(Box::new(lock) as LoginLock)
        })
    }

    fn describe(&self, _: &str) -> String {
        "the state database".to_owned()
    }
}
