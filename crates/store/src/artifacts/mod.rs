//! Artifacts: immutable folders, kept in a directory or a bucket.

#[cfg_attr(not(feature = "s3"), path = "no_bucket.rs")]
mod bucket;
mod packing;

use bucket::Bucket;
use parking_lot::Mutex;
use ratchetflow_plan::{Code, Error, Result};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{sync::Arc, time::Duration};
use tempfile::{NamedTempFile, TempDir};

/// A saved artifact has this long to be named by a record before it counts as unused.
const SETTLING_TIME: Duration = Duration::from_hours(1);
/// The file that tells one directory from another, wherever it is mounted.
const MARKER: &str = ".place";

#[derive(Default)]
pub struct Artifacts {
    directory: Option<PathBuf>,
    bucket: Option<Bucket>,
    /// Stands in for `directory`, from the first use on.
    temporary: Mutex<Option<TempDir>>,
}

impl Artifacts {
    /// The id of an empty folder, for which nothing is stored.
    pub const EMPTY: &str = "empty";

    pub fn in_directory(directory: PathBuf) -> Self {
        Self { directory: Some(directory), ..Self::default() }
    }

    /// `url` is `s3://BUCKET/PREFIX`, and `settings` are the environment's `AWS_…` variables.
    /// Without the feature `s3`, it is a configuration error.
    pub fn in_bucket(url: &str, settings: impl Iterator<Item = (String, String)>) -> Result<Self> {
        let bucket = Bucket::at(url, settings)
            .map_err(|error| Error::configuration(format!("cannot use {url}: {error}")))?;
        Ok(Self { bucket: Some(bucket), ..Self::default() })
    }

    pub(crate) fn temporary() -> Self {
        Self::default()
    }

    /// Returns the id, once the artifact is synced.
    pub async fn save(self: &Arc<Self>, folder: &Path) -> Result<String> {
        let folder = folder.to_owned();
        let packed = self.blocking(move |this| {
            if fs::read_dir(&folder)?.next().is_none() {
                return Ok(None);
            }
            let draft = NamedTempFile::new_in(this.directory()?)?;
            Ok(Some((packing::pack(&folder, draft.as_file())?, draft)))
        });
        let saved = async {
            let Some((id, draft)) = packed.await? else { return Ok(Self::EMPTY.to_owned()) };
            self.keep(&id, draft).await.map(|()| id)
        };
        saved.await.map_err(failed("save"))
    }

    /// Makes `folder`, with a copy of the artifact in it.
    pub async fn restore(self: &Arc<Self>, id: &str, folder: &Path) -> Result<()> {
        let file = self.open(id).await.map_err(failed("restore"))?;
        let folder = folder.to_owned();
        let unpack = move |_: &Self| {
            fs::create_dir_all(&folder)
                .and_then(|()| file.map_or(Ok(()), |file| packing::unpack(file, &folder)))
        };
        self.blocking(unpack).await.map_err(failed("restore"))
    }

    pub(crate) async fn copy_to(self: &Arc<Self>, target: &Arc<Self>, id: &str) -> Result<()> {
        let copy = async {
            let Some(mut file) = self.open(id).await? else { return Ok(()) };
            let draft = target.blocking(move |target| {
                let mut draft = NamedTempFile::new_in(target.directory()?)?;
                io::copy(&mut file, &mut draft).map(|_| draft)
            });
            target.keep(id, draft.await?).await
        };
        copy.await.map_err(failed("copy"))
    }

    async fn keep(self: &Arc<Self>, id: &str, draft: NamedTempFile) -> io::Result<()> {
        if let Some(bucket) = &self.bucket {
            return Box::pin(bucket.put(id, draft.reopen()?)).await;
        }
        let id = id.to_owned();
        self.blocking(move |this| {
            let directory = this.directory()?;
            draft.as_file().sync_all()?;
            draft.persist(directory.join(id))?;
            [&directory, &directory.join("..")]
                .into_iter()
                .try_for_each(|parent| File::open(parent)?.sync_all())
        })
        .await
    }

    async fn open(&self, id: &str) -> io::Result<Option<File>> {
        match &self.bucket {
            _ if id == Self::EMPTY => Ok(None),
            Some(bucket) => Box::pin(bucket.get(id)).await.map(Some),
            None => File::open(self.directory()?.join(id)).map(Some),
        }
    }

    /// Equal for processes that can read each other's artifacts.
    pub(crate) async fn place(self: &Arc<Self>) -> String {
        if let Some(bucket) = &self.bucket {
            return bucket.url().to_owned();
        }
        let marked = self.blocking(|this| {
            let directory = this.directory()?;
            let id = crate::new_id();
            if !directory.join(MARKER).exists() {
                let mut draft = NamedTempFile::new_in(&directory)?;
                draft.write_all(id.as_bytes())?;
                draft.persist_noclobber(directory.join(MARKER)).ok();
            }
            fs::read_to_string(directory.join(MARKER))
        });
        // A node that cannot keep artifacts can still run the jobs that make none.
        marked.await.unwrap_or_else(|_| crate::new_id())
    }

    /// The names of the files that have been there for a while, abandoned drafts included.
    pub(crate) async fn settled(self: &Arc<Self>) -> Result<Vec<String>> {
        let listed = match &self.bucket {
            Some(bucket) => bucket.settled().await,
            None => {
                self.blocking(|this| {
                    let entries = this
                        .directory
                        .iter()
                        .flat_map(fs::read_dir)
                        .flatten()
                        .flatten()
                        .filter(|entry| is_settled(&entry.path()));
                    let names =
                        entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
                    Ok(names.filter(|name| name.len() == 64 || name.starts_with(".tmp")).collect())
                })
                .await
            }
        };
        listed.map_err(failed("list"))
    }

    pub(crate) async fn delete_if_settled(self: &Arc<Self>, id: &str) -> Result<()> {
        let deleted = match &self.bucket {
            Some(bucket) => bucket.delete_if_settled(id).await,
            None => self
                .directory()
                .map(|directory| directory.join(id))
                .and_then(|file| if is_settled(&file) { fs::remove_file(file) } else { Ok(()) }),
        };
        deleted.map_err(failed("delete"))
    }

    /// Ends a temporary store now, for a process that exits without running destructors.
    pub fn close(&self) {
        self.temporary.lock().take();
    }

    fn directory(&self) -> io::Result<PathBuf> {
        if let Some(directory) = &self.directory {
            return DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(directory)
                .map(|()| directory.clone());
        }
        let mut temporary = self.temporary.lock();
        let made = temporary.take().map_or_else(|| TempDir::with_prefix("ratchetflow-"), Ok)?;
        Ok(temporary.insert(made).path().to_owned())
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || work(&this)).await?
    }
}

fn failed(verb: &str) -> impl Fn(io::Error) -> Error {
    move |error| Error::new(Code::InvalidArtifact, format!("cannot {verb} an artifact: {error}"))
}

fn is_settled(file: &Path) -> bool {
    let modified = file.metadata().and_then(|about| about.modified());
    modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > SETTLING_TIME))
}
