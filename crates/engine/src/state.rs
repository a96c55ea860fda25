//! Where runs and artifacts are kept.

use crate::pipeline::PipelineFile;
use ratchetflow_gate::Environment;
use ratchetflow_plan::{Error, Result};
use ratchetflow_store::{Artifacts, Store};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

const USUAL_FOLDER: &str = ".ratchetflow";

/// Where runs are kept.
#[derive(Clone, Default)]
pub enum State {
    /// `.ratchetflow/` beside the pipeline.
    #[default]
    BesideFile,
    Directory(PathBuf),
    /// A `postgres://` URL.
    Postgres(String),
    /// Nothing outlives the engine.
    Memory,
}

impl From<&str> for State {
    fn from(place: &str) -> Self {
        // A mistyped URL must not become a folder, with the password in its name.
        if ["://", "postgres:", "postgresql:", "host="].iter().any(|sign| place.contains(sign)) {
            Self::Postgres(place.to_owned())
        } else {
            Self::Directory(place.into())
        }
    }
}

impl State {
    /// `artifacts` is a folder or an `s3://` URL.
    pub(crate) async fn open(
        &self,
        file: &PipelineFile,
        artifacts: Option<&str>,
        environment: &Environment,
    ) -> Result<Store> {
        let usual = file.home().join(USUAL_FOLDER);
        let directory = if let Self::Directory(directory) = self { directory } else { &usual };
        let artifacts = match artifacts {
            Some(url) if url.starts_with("s3://") => {
                Artifacts::in_bucket(url, environment.starting_with("AWS_"))?
            }
            Some(other) if other.contains("://") => {
                return Err(Error::configuration(
                    "artifacts are kept in a folder, or at s3://BUCKET/PREFIX",
                ));
            }
            Some(folder) => Artifacts::in_directory(folder.into()),
            // A state of its own sweeps its folder, so the two must not be one.
            None if matches!(self, Self::Postgres(_)) => {
                Artifacts::in_directory(directory.join("postgres-artifacts"))
            }
            None => Artifacts::in_directory(directory.join("artifacts")),
        };
        match self {
            Self::Memory => Store::in_memory(&file.name),
            Self::Postgres(url)
                if matches!(url.split_once("://"), Some(("postgres" | "postgresql", _))) =>
            {
                Store::connect(url, &file.name, artifacts).await
            }
            Self::Postgres(_) => {
                Err(Error::configuration("the state is a folder, or a postgres:// URL"))
            }
            Self::BesideFile if file.is_project => Ok(Store::open(directory, "", artifacts)?
                .for_pipeline(&first_name(directory, &file.name))),
            _ => Store::open(directory, &file.name, artifacts),
        }
    }

    /// The pipelines that have been deployed here, with `directory` as their folder.
    pub async fn deployed(&self, directory: &Path) -> Result<Vec<PipelineFile>> {
        let store = self.open_whole(directory, None, HashMap::new()).await?;
        Ok(store
            .deployments()
            .await?
            .into_iter()
            .map(|(name, _)| PipelineFile::deployed(directory, name))
            .collect())
    }

    /// Copies all of this state into an empty one, and returns how many rows that was.
    /// `artifacts` says where each keeps them, if not in its usual place under `directory`.
    pub async fn copy_to(
        &self,
        target: &Self,
        artifacts: [Option<&str>; 2],
        directory: &Path,
        environment: HashMap<String, String>,
    ) -> Result<u64> {
        if let Self::Directory(source) = self
            && !source.join("state.db").exists()
        {
            return Err(Error::configuration(format!("there is no state in {}", source.display())));
        }
        if matches!(target, Self::Postgres(_)) && artifacts[1].is_none() {
            return Err(Error::configuration(
                "PostgreSQL holds no artifacts; name their place with --to-artifacts",
            ));
        }
        let new_folder = match target {
            Self::Directory(folder) if !folder.exists() => Some(folder),
            _ => None,
        };
        let source = self.open_whole(directory, artifacts[0], environment.clone()).await?;
        let target = target.open_whole(directory, artifacts[1], environment).await?;
        let copied = source.copy_to(&target).await;
        target.artifacts.close();
        // What a failure leaves would pass for a backup.
        if let (Err(_), Some(folder)) = (&copied, new_folder) {
            fs::remove_dir_all(folder).ok();
        }
        copied
    }

    async fn open_whole(
        &self,
        directory: &Path,
        artifacts: Option<&str>,
        environment: HashMap<String, String>,
    ) -> Result<Store> {
        self.open(
            &PipelineFile::deployed(directory, String::new()),
            artifacts,
            &Environment::load(directory, environment)?,
        )
        .await
    }
}

/// A project is named after its folder, and keeps its runs when that is renamed.
fn first_name(state: &Path, name: &str) -> String {
    let note = state.join("project-name");
    let name = name.to_owned();
    fs::read_to_string(&note).ok().filter(|noted| !noted.is_empty()).unwrap_or_else(|| {
        fs::write(note, &name).ok();
        name
    })
}
