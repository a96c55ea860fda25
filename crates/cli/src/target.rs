//! The arguments that say which pipeline, and how its engine is opened.

use crate::output::{self, shell_word};
use clap::builder::BoolishValueParser;
use ratchetflow::{Caller, Engine, Error, Options, PipelineFile, Result, State};
use ratchetflow_gate::read_file;
use ratchetflow_plan::{Job, Plan, parse_duration, read_vars};
use std::{path::PathBuf, time::Duration};

#[derive(clap::Args)]
pub struct Target {
    /// The pipeline file, or the project directory
    pub file: PathBuf,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Clone, clap::Args)]
pub struct Settings {
    /// Where runs and tokens are kept: a folder or postgres://… [default: .ratchetflow beside the file]
    #[arg(long, env = "RATCHETFLOW_STATE", hide_env_values = true, value_name = "PLACE")]
    pub state: Option<String>,
    /// Where artifacts are kept: a folder or s3://… [default: a local folder]
    #[arg(long, env = "RATCHETFLOW_ARTIFACTS", value_name = "PLACE")]
    artifacts: Option<String>,
    /// A value for ((NAME)); repeat for more
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    vars: Vec<(String, String)>,
    /// A YAML map of such values
    #[arg(long, env = "RATCHETFLOW_VARS_FILE", value_name = "FILE")]
    vars_file: Option<PathBuf>,
}

/// For the commands that run jobs.
#[derive(clap::Args)]
pub struct Running {
    /// Do not probe servers before a job's first step
    #[arg(long, env = "RATCHETFLOW_NO_PREFLIGHT", value_parser = BoolishValueParser::new())]
    no_preflight: bool,
    /// How long finished runs are kept; 0 is for ever
    #[arg(long, env = "RATCHETFLOW_KEEP_RUNS", default_value = "30d", value_name = "TIME")]
    #[arg(value_parser = parse_duration)]
    keep_runs: Duration,
}

impl Running {
    pub fn options(&self, target: &Target) -> Options {
        Options {
            skip_preflight: self.no_preflight,
            keep_runs: Some(self.keep_runs).filter(|age| !age.is_zero()),
            ..target.options()
        }
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("write it as NAME=VALUE")
}

impl Target {
    pub fn pipeline(&self) -> Result<PipelineFile> {
        let mut file = PipelineFile::at(&self.file)?;
        if let Some(path) = &self.settings.vars_file {
            let name = path.to_string_lossy();
            let text = read_file(path).map_err(|error| Error::unreadable(&name, error))?;
            file.vars = read_vars(&name, &text)?;
        }
        file.vars.extend(
            self.settings.vars.iter().map(|(name, value)| (name.clone(), value.as_str().into())),
        );
        Ok(file)
    }

    pub fn options(&self) -> Options {
        Options {
            environment: environment(),
            state: self.settings.state.as_deref().map(State::from).unwrap_or_default(),
            artifacts: self.settings.artifacts.clone(),
            public_url: std::env::var("RATCHETFLOW_PUBLIC_URL").ok(),
            traces: crate::telemetry::exports_traces(),
            ..Options::default()
        }
    }

    /// For looking at the state, which works however the file stands.
    pub async fn open_state(&self) -> Result<Engine> {
        Engine::open(&self.pipeline()?, self.options()).await
    }

    /// For work that keeps nothing.
    pub async fn open_scratch(&self, options: Options) -> Result<Engine> {
        Engine::open(
            &self.pipeline()?,
            Options {
                login_state: Some(options.state)
                    .filter(|state| matches!(state, State::Postgres(_))),
                state: State::Memory,
                ..options
            },
        )
        .await
    }

    /// Checks the file, and makes it the current version.
    pub async fn deploy(&self, options: Options) -> Result<Engine> {
        let file = self.pipeline()?;
        let version = file.read()?;
        let engine = Engine::open(&file, options).await?;
        engine.deploy(version, &local_user()).await?;
        Ok(engine)
    }

    /// For going on with a run, which needs only its own version. The file, if it is valid,
    /// still says which tools have been revoked. Vars that are not given stay as they last were.
    pub async fn open_to_continue(&self, options: Options) -> Result<Engine> {
        let file = self.pipeline()?;
        let engine = Engine::open(&file, options).await?;
        match self.reread(&engine).await {
            Ok(version) => drop(engine.deploy(version, &local_user()).await?),
            Err(_) => output::warning(format!(
                "{} is invalid now; its last good version is used",
                file.name
            )),
        }
        Ok(engine)
    }

    pub async fn reread(&self, engine: &Engine) -> Result<ratchetflow::Version> {
        let mut file = self.pipeline()?;
        let earlier = engine.current().await.map(|version| version.sources.vars.clone());
        file.vars = earlier.into_iter().flatten().chain(file.vars).collect();
        file.read()
    }

    /// A run whose process has died may hide an uncertain write, which only going on reveals.
    pub async fn point_out_stranded_runs(&self, engine: &Engine) -> Result<()> {
        for run_id in engine.stranded_runs(&local_user()).await?.iter().take(10) {
            output::warning(format!(
                "no process is working on run {run_id}; start `serve`, or: {} --resume {run_id}",
                self.suggest("run")
            ));
        }
        Ok(())
    }

    /// The start of a command line that acts on the same pipeline and state.
    pub fn suggest(&self, command: &str) -> String {
        let word = |path: &PathBuf| shell_word(&path.to_string_lossy());
        // A URL may hold a password.
        let state = match &self.settings.state {
            Some(place)
                if std::env::var("RATCHETFLOW_STATE").as_ref() == Ok(place)
                    && place.contains("://") =>
            {
                String::new()
            }
            Some(url) if url.contains("://") => " --state URL".to_owned(),
            Some(folder) => format!(" --state {}", shell_word(folder)),
            None => String::new(),
        };
        let program = std::env::args_os().next().map_or("ratchetflow".into(), PathBuf::from);
        format!("{} {command} {}{state}", word(&program), word(&self.file))
    }
}

pub fn environment() -> std::collections::HashMap<String, String> {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    let this_program = std::env::current_exe().map(|path| ("RATCHETFLOW_EXE".into(), path.into()));
    std::env::vars_os().chain(this_program).filter_map(text).collect()
}

pub fn working_directory() -> Result<PathBuf> {
    std::env::current_dir()
        .map_err(|error| Error::configuration(format!("cannot read the current folder: {error}")))
}

/// The person at the keyboard, as the record names them.
pub fn local_user() -> Caller {
    let user = std::env::var("USER").or_else(|_| std::env::var("LOGNAME"));
    Caller::administrator(user.map_or("cli".to_owned(), |user| format!("cli:{user}")))
}

/// The named job, or the only one.
pub fn choose_job<'p>(plan: &'p Plan, name: Option<&str>) -> Result<&'p Job> {
    match (name, plan.jobs.as_slice()) {
        (Some(name), _) => plan.job(name),
        (None, [only]) => Ok(only),
        (None, []) => Err(Error::configuration("the file has no jobs")),
        (None, jobs) => {
            let names: Vec<_> = jobs.iter().map(|job| job.name.as_str()).collect();
            Err(Error::configuration(format!("choose a job with --job: {}", names.join(", "))))
        }
    }
}
