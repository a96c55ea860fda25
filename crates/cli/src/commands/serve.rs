use crate::follower::{exit_on_next_signal, next_signal};
use crate::output::{self, Exit};
use crate::target::local_user;
use crate::target::{self, Target};
use clap::builder::BoolishValueParser;
use futures::future::join_all;
use ratchetflow::{Engine, Error, Options, PipelineFile, Result, Serves, State};
use ratchetflow_plan::parse_duration;
use ratchetflow_server::{Settings, serve_http, serve_stdio};
use std::{num::NonZeroU32, path::PathBuf, time::Duration};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline files or project directories [default: those deployed to --state, or else .]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    settings: target::Settings,
    /// The address to listen on
    #[arg(
        long,
        env = "RATCHETFLOW_LISTEN",
        default_value = "127.0.0.1:8088",
        value_name = "ADDRESS"
    )]
    listen: String,
    /// Where clients reach the server, if through a proxy
    #[arg(long, env = "RATCHETFLOW_PUBLIC_URL", value_name = "URL", value_parser = public_url)]
    public_url: Option<url::Url>,
    /// How long a call waits for its run before it reports `running`
    #[arg(long, env = "RATCHETFLOW_SYNC_WAIT_MAX", default_value = "30s", value_name = "TIME")]
    #[arg(value_parser = parse_duration)]
    sync_wait_max: Duration,
    /// The runs that one token may start in a minute; 0 is no limit
    #[arg(long, env = "RATCHETFLOW_TRIGGER_RATE_LIMIT", default_value_t = 60, value_name = "RUNS")]
    trigger_rate_limit: u32,
    /// Let guests sign in to the studio, and run the jobs that say `demo: true`
    #[arg(long, env = "RATCHETFLOW_DEMO", value_parser = BoolishValueParser::new())]
    #[arg(conflicts_with = "stdio")]
    demo: bool,
    /// Serve on standard input and output instead, with no token
    #[arg(long)]
    stdio: bool,
    /// With --stdio, serve only this job; repeat for more
    #[arg(long = "job", value_name = "JOB", requires = "stdio")]
    jobs: Vec<String>,
    /// How often to poll each trigger
    #[arg(long, env = "RATCHETFLOW_INTERVAL", default_value = "30s", value_name = "TIME")]
    #[arg(value_parser = parse_duration)]
    interval: Duration,
    /// Do not poll triggers, fire schedules or reload changed files
    #[arg(long, env = "RATCHETFLOW_NO_WATCH", value_parser = BoolishValueParser::new())]
    no_watch: bool,
    #[command(flatten)]
    running: target::Running,
}

fn public_url(text: &str) -> Result<url::Url, &'static str> {
    let is_plain = |url: &url::Url| {
        url.scheme().starts_with("http")
            && url.query().or(url.fragment()).is_none()
            && url
                .path()
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || "/-_.~".contains(letter))
    };
    let help = "write it like https://flows.example or https://example.com/flows";
    let url: url::Url = text.parse().ok().filter(is_plain).ok_or(help)?;
    if !ratchetflow_server::is_usable_prefix(url.path()) {
        return Err("its path is one of the server's own; choose another, like /flows");
    }
    Ok(url)
}

pub async fn run(args: Args) -> Result<Exit> {
    let (files, is_deployed) = args.pipelines().await?;
    if args.stdio && files.len() > 1 {
        return Err(Error::configuration("--stdio serves one file"));
    }
    let signal = next_signal();
    let listener = if args.stdio {
        None
    } else {
        Some(TcpListener::bind(&args.listen).await.map_err(|error| args.unusable(error))?)
    };
    let address = listener
        .as_ref()
        .and_then(|listener| listener.local_addr().ok())
        .map(|address| format!("http://{address}"));
    let base_url = args
        .public_url
        .as_ref()
        .map(|url| url.as_str().trim_end_matches('/').to_owned())
        .or(address);
    let mut engines = Vec::new();
    for file in &files {
        if files.iter().filter(|other| other.name == file.name).count() > 1 {
            return Err(Error::configuration(format!(
                "two files are named {}; rename one",
                file.name
            )));
        }
        engines.push(open(&args, file, is_deployed, &base_url).await?);
    }
    let shutdown = CancellationToken::new();
    let serve = async {
        let _stops_the_rest = shutdown.drop_guard_ref();
        match listener.zip(base_url) {
            Some((listener, base_url)) => {
                over_http(&args, &engines, listener, &base_url, &shutdown).await
            }
            None => over_stdio(&args, &engines[0], &shutdown).await,
        }
    };
    let stop = async {
        if shutdown.run_until_cancelled(signal).await.is_some() {
            exit_on_next_signal();
            output::note("shutting down; writes in flight will finish first");
            shutdown.cancel();
        }
        join_all(engines.iter().map(Engine::close)).await;
    };
    tokio::join!(serve, stop).0.map(|()| Exit::Succeeded)
}

async fn open(
    args: &Args,
    file: &PipelineFile,
    is_deployed: bool,
    base_url: &Option<String>,
) -> Result<Engine> {
    let options = Options {
        serves: if args.jobs.is_empty() { Serves::All } else { Serves::Only(args.jobs.clone()) },
        // Each client starts a stdio server of its own, which must not also start runs.
        poll_interval: (!args.stdio && !args.no_watch).then_some(args.interval),
        reloads: !args.no_watch && !is_deployed,
        follows_deployments: is_deployed,
        public_url: base_url.clone(),
        start_rate_limit: NonZeroU32::new(args.trigger_rate_limit),
        ..args.running.options(&args.target(".".into()))
    };
    let read = (!is_deployed).then(|| file.read()).transpose()?;
    let engine = Engine::open(file, options).await?;
    if let Some(version) = read {
        engine.deploy(version, &local_user()).await?;
    }
    let version = engine.current().await?;
    engine.check_runnable(
        version
            .plan
            .jobs
            .iter()
            .filter(|job| args.jobs.is_empty() || args.jobs.contains(&job.name)),
    )?;
    if !args.stdio
        && !args.no_watch
        && let Err(error) = engine.check_triggers().await
    {
        engine.close().await;
        return Err(error);
    }
    Ok(engine)
}

impl Args {
    fn target(&self, file: PathBuf) -> Target {
        Target { file, settings: self.settings.clone() }
    }

    /// The pipelines, and whether they come from the state instead of from files.
    async fn pipelines(&self) -> Result<(Vec<PipelineFile>, bool)> {
        let Some(state) = self.settings.state.as_deref().filter(|_| self.files.is_empty()) else {
            let files = self.files.iter().cloned().chain(self.files.is_empty().then(|| ".".into()));
            return Ok((
                files.map(|file| self.target(file).pipeline()).collect::<Result<_>>()?,
                false,
            ));
        };
        match State::from(state).deployed(&target::working_directory()?).await? {
            none if none.is_empty() => Err(Error::configuration(
                "nothing is deployed to this state; name a file, or run `ratchetflow deploy`",
            )),
            deployed => Ok((deployed, true)),
        }
    }

    fn unusable(&self, error: std::io::Error) -> Error {
        Error::configuration(format!(
            "cannot listen on {}: {error}; choose another --listen",
            self.listen
        ))
    }
}

async fn over_http(
    args: &Args,
    engines: &[Engine],
    listener: TcpListener,
    base_url: &str,
    shutdown: &CancellationToken,
) -> Result<()> {
    let unusable = |error| args.unusable(error);
    for engine in engines {
        engine.start_serving().await?;
    }
    // The first pipeline's state holds the accounts of the whole server.
    let accounts = engines[0].accounts();
    let setup_secret = accounts.setup_secret(&local_user()).await?;
    output::note(format!("listening on http://{}", listener.local_addr().map_err(unusable)?));
    if let Some(secret) = setup_secret {
        output::note(format!("To make the studio's administrator, open {base_url}/setup/{secret}"));
    }
    let settings = Settings {
        demo: args.demo,
        metrics_token: std::env::var("RATCHETFLOW_METRICS_TOKEN")
            .ok()
            .filter(|token| !token.is_empty()),
        sync_wait_max: args.sync_wait_max,
        public_url: args.public_url.clone(),
    };
    serve_http(engines.to_vec(), accounts, listener, settings, shutdown.clone())
        .await
        .map_err(unusable)
}

async fn over_stdio(args: &Args, engine: &Engine, shutdown: &CancellationToken) -> Result<()> {
    let version = engine.current().await?;
    args.jobs.iter().try_for_each(|job| version.plan.job(job).map(drop))?;
    let all = || version.plan.jobs.iter().map(|job| job.name.clone()).collect();
    let jobs = if args.jobs.is_empty() { all() } else { args.jobs.clone() };
    engine.start_serving().await?;
    shutdown
        .run_until_cancelled(serve_stdio(engine.clone(), jobs, args.sync_wait_max))
        .await
        .unwrap_or(Ok(()))
}
