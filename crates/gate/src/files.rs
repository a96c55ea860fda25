//! The text files that people keep.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::path::Path;

/// Its error tells a person how to mend a file in another encoding.
pub fn read_text(source: impl io::Read) -> io::Result<String> {
    io::read_to_string(source).map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData => {
            io::Error::other("it is in another encoding, such as UTF-16; save it as UTF-8")
        }
        _ => error,
    })
}

pub fn read_file(path: &Path) -> io::Result<String> {
    File::open(path).and_then(read_text)
}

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
