//! Artifacts: immutable folders, each kept as one tar file named by its content.

use parking_lot::Mutex;
use ratchetflow_plan::{Code, Error, Result};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::{sync::Arc, time::Duration};
use tempfile::{NamedTempFile, TempDir};
use walkdir::WalkDir;

/// A saved artifact has this long to be named by a record before it counts as unused.
const SETTLING_TIME: Duration = Duration::from_hours(1);
const BUFFER_BYTES: usize = 256 << 10;

pub struct Artifacts {
    directory: Option<PathBuf>,
    /// Stands in for `directory`, from the first use on.
    temporary: Mutex<Option<TempDir>>,
}

impl Artifacts {
    /// The id of an empty folder, for which nothing is stored.
    pub const EMPTY: &str = "empty";

    pub(crate) fn in_directory(directory: PathBuf) -> Self {
        Self { directory: Some(directory), temporary: Mutex::default() }
    }

    pub(crate) fn temporary() -> Self {
        Self { directory: None, temporary: Mutex::default() }
    }

    /// Returns the id, once the artifact is synced. Times and owners are not part of it.
    pub async fn save(self: &Arc<Self>, folder: &Path) -> Result<String> {
        let folder = folder.to_owned();
        self.blocking("cannot save an artifact", move |this| {
            if fs::read_dir(&folder)?.next().is_none() {
                return Ok(Self::EMPTY.to_owned());
            }
            let directory = this.directory()?;
            let draft = NamedTempFile::new_in(&directory)?;
            let id = pack(&folder, draft.as_file())?;
            draft.as_file().sync_all()?;
            draft.persist(directory.join(&id))?;
            [&directory, &directory.join("..")]
                .into_iter()
                .try_for_each(|parent| File::open(parent)?.sync_all())?;
            Ok(id)
        })
        .await
    }

    /// Makes `folder`, with a copy of the artifact in it.
    pub async fn restore(self: &Arc<Self>, id: &str, folder: &Path) -> Result<()> {
        let (id, folder) = (id.to_owned(), folder.to_owned());
        self.blocking("cannot restore an artifact", move |this| {
            fs::create_dir_all(&folder)?;
            if id == Self::EMPTY {
                return Ok(());
            }
            let file = File::open(this.directory()?.join(id))?;
            let mut archive = tar::Archive::new(BufReader::with_capacity(BUFFER_BYTES, file));
            archive.set_preserve_mtime(false);
            archive.unpack(folder)
        })
        .await
    }

    /// The names of the files that have been there for a while, abandoned drafts included.
    pub(crate) async fn settled(self: &Arc<Self>) -> Result<Vec<String>> {
        self.blocking("cannot list the artifacts", |this| {
            let entries = fs::read_dir(this.directory()?)?
                .flatten()
                .filter(|entry| is_settled(&entry.path()));
            Ok(entries.map(|entry| entry.file_name().to_string_lossy().into()).collect())
        })
        .await
    }

    pub(crate) async fn delete_if_settled(self: &Arc<Self>, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.blocking("cannot delete an artifact", move |this| {
            let file = this.directory()?.join(id);
            if is_settled(&file) { fs::remove_file(file) } else { Ok(()) }
        })
        .await
    }

    /// Ends a temporary store now, for a process that exits without running destructors.
    pub fn close(&self) {
        self.temporary.lock().take();
    }

    fn directory(&self) -> io::Result<PathBuf> {
        if let Some(directory) = &self.directory {
            return fs::create_dir_all(directory).map(|()| directory.clone());
        }
        let mut temporary = self.temporary.lock();
        let made = temporary.take().map_or_else(|| TempDir::with_prefix("ratchetflow-"), Ok)?;
        Ok(temporary.insert(made).path().to_owned())
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        what: &str,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&this))
            .await
            .unwrap_or_else(|panic| Err(panic.into()));
        done.map_err(|error| Error::new(Code::InvalidArtifact, format!("{what}: {error}")))
    }
}

fn is_settled(file: &Path) -> bool {
    let modified = file.metadata().and_then(|about| about.modified());
    modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > SETTLING_TIME))
}

fn pack(folder: &Path, file: &File) -> io::Result<String> {
    let mut archive = tar::Builder::new(BufWriter::with_capacity(
        BUFFER_BYTES,
        Hashing { file, hasher: Sha256::new() },
    ));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.follow_symlinks(false);
    for entry in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let (kind, name) =
            (entry.file_type(), entry.path().strip_prefix(folder).map_err(io::Error::other)?);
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
