//! A folder as one tar file, named by its content. Times and owners are not part of it.

use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::Path;
use walkdir::WalkDir;

const BUFFER_BYTES: usize = 256 << 10;

pub(super) fn unpack(file: File, folder: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(BufReader::with_capacity(BUFFER_BYTES, file));
    archive.set_preserve_mtime(false);
    archive.unpack(folder)
}

/// Returns the name.
pub(super) fn pack(folder: &Path, file: &File) -> io::Result<String> {
    let mut archive = tar::Builder::new(BufWriter::with_capacity(
        BUFFER_BYTES,
        Hashing { file, hasher: Sha256::new() },
    ));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.follow_symlinks(false);
    for entry in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let kind = entry.file_type();
        let name = entry.path().strip_prefix(folder).map_err(io::Error::other)?;
        if !(kind.is_file() || kind.is_dir() || kind.is_symlink()) {
            return Err(io::Error::other(format!(
                "{} is not a file, a folder or a link",
                name.display()
            )));
        }
        archive.append_path_with_name(entry.path(), name)?;
    }
    Ok(hex::encode(archive.into_inner()?.into_inner()?.hasher.finalize()))
}

struct Hashing<'f> {
    file: &'f File,
    hasher: Sha256,
}

impl Write for Hashing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|count| self.hasher.update(&bytes[..*count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
