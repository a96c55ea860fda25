//! On one machine an owner lives exactly as long as its lock on a file. The kernel frees the
//! lock when the process dies, and a process that is merely slow never loses it.

use super::{Database, unavailable};
use ratchetflow_plan::Result;
use std::fs::{self, File, TryLockError};
use std::{io::ErrorKind, path::PathBuf};

pub(crate) struct Presence {
    path: PathBuf,
    _lock: File,
}

impl Drop for Presence {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

impl Database {
    pub(crate) fn announce(&self, owner: &str) -> Result<Option<Presence>> {
        let Some(path) = self.lock_file(owner) else { return Ok(None) };
        let lock = File::create_new(&path).map_err(unavailable)?;
        lock.lock().map_err(unavailable)?;
        Ok(Some(Presence { path, _lock: lock }))
    }

    /// In doubt an owner counts as alive: taking a live one's runs would do more harm.
    pub(crate) fn is_alive(&self, owner: &str) -> bool {
        let Some(path) = self.lock_file(owner) else { return true };
        match File::open(&path).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => {
                fs::remove_file(path).ok();
                false
            }
            Ok(Err(TryLockError::WouldBlock | TryLockError::Error(_))) => true,
            Err(error) => error.kind() != ErrorKind::NotFound,
        }
    }

    fn lock_file(&self, owner: &str) -> Option<PathBuf> {
        Some(self.directory.as_ref()?.join(format!("owner-{owner}.lock")))
    }
}
