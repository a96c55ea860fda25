//! Where logins are kept.

use crate::Environment;
use futures::future::BoxFuture;
use ratchetflow_plan::{Code, Error, Result};
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind::NotFound};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Held while a login is read, changed and saved.
pub type LoginLock = Box<dyn Send + Sync>;

/// Opaque text, by a key that stands for an endpoint and a client.
pub trait LoginStore: Send + Sync {
    fn load<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<String>>>;

    /// Replaces or removes the login, atomically and durably.
    fn save<'a>(&'a self, key: &'a str, login: Option<String>) -> BoxFuture<'a, Result<()>>;

    /// Shuts out every other holder, in any process: a refresh token may be good only once.
    /// The default is enough for a store that only one process uses.
    fn lock<'a>(&'a self, _key: &'a str) -> BoxFuture<'a, Result<LoginLock>> {
        Box::pin(async { Ok(Box::new(()) as LoginLock) })
    }

    /// Where a person would find the login.
    fn describe(&self, key: &str) -> String {
        key.to_owned()
    }
}

/// Files that only the user can read, in the user's configuration folder.
pub struct LoginFiles {
    directory: Option<PathBuf>,
}

impl LoginFiles {
    pub fn of_user(environment: &Environment) -> Self {
        let folder = |name| environment.get(name).filter(|path| !path.is_empty()).map(Path::new);
        let config = folder("XDG_CONFIG_HOME").map(Path::to_owned);
        let config = config.or_else(|| Some(folder("HOME")?.join(".config")));
        Self { directory: config.map(|config| config.join("ratchetflow/logins")) }
    }

    fn on_file<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Path, &Path) -> io::Result<T> + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let directory = self.directory.clone();
        let name = format!("{key}.json");
        Box::pin(async move {
            let directory = directory.ok_or_else(|| {
                Error::configuration("set HOME or XDG_CONFIG_HOME, under which logins are kept")
            })?;
            let file = directory.join(name);
            let place = file.display().to_string();
            let done = tokio::task::spawn_blocking(move || work(&directory, &file)).await;
            done.unwrap_or_else(|panic| Err(panic.into()))
                .map_err(|error| Error::new(Code::StateUnavailable, format!("{place}: {error}")))
        })
    }
}

impl LoginStore for LoginFiles {
    fn load<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
        self.on_file(key, |_, file| match fs::read_to_string(file) {
            Err(error) if error.kind() == NotFound => Ok(None),
            other => other.map(Some),
        })
    }

    fn save<'a>(&'a self, key: &'a str, login: Option<String>) -> BoxFuture<'a, Result<()>> {
        self.on_file(key, move |_, file| {
            let Some(login) = login else { return fs::remove_file(file) };
            crate::replace_file(file, &login, fs::Permissions::from_mode(0o600))
        })
    }

    fn lock<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<LoginLock>> {
        self.on_file(key, |directory, file| {
            DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
            let lock = File::create(file.with_extension("lock"))?;
            lock.lock()?;
            Ok(Box::new(lock) as LoginLock)
        })
    }

    fn describe(&self, key: &str) -> String {
        self.directory.clone().unwrap_or_default().join(format!("{key}.json")).display().to_string()
    }
}
