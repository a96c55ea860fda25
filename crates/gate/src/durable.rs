//! Files that a crash leaves whole.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::path::Path;

/// Gives the file this text and mode, atomically, and returns once that is on disk.
pub fn replace_file(path: &Path, text: &str, permissions: Permissions) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(permissions)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(folder)?.sync_all()
}
