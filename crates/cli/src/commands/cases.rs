//! `test --cases`.

use crate::follower::next_signal;
use crate::output::{self, Exit, brief, duration};
use crate::target::local_user;
use futures::{StreamExt, TryStreamExt, stream};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use ratchetflow::{Engine, Error, Result, Verdict};
use ratchetflow_gate::read_file;
use ratchetflow_plan::{Plan, case::Case, read_cases};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::{ffi::OsStr, fs, sync::Arc, time::Duration};

/// Offline cases mostly wait for their fakes' delays. Live ones go one by one.
const AT_ONCE: usize = 16;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Run these cases instead: a YAML file, or a folder of them
    #[arg(long, value_name = "PATH")]
    pub cases: Option<PathBuf>,
    /// Ask the real models, and really call and run whatever a case has no fakes for
    #[arg(long, requires = "cases")]
    live: bool,
    /// Run each case so often, and report its pass rate, time and tokens
    #[arg(long, requires = "cases", value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,
    /// Also write a JUnit report
    #[arg(long, requires = "cases", value_name = "PATH")]
    junit: Option<PathBuf>,
}

/// All the runs of one case.
struct Trial {
    case: Arc<Case>,
    verdicts: Vec<Verdict>,
}

pub async fn run(engine: &Engine, path: &Path, args: &Args, as_json: bool) -> Result<Exit> {
    let cases = read(path, &engine.current().await?.plan)?;
    let is_live = args.live;
    let repeat = args.repeat;
    let try_out = |case: Case| {
        let engine = engine.clone();
        let case = Arc::new(case);
        tokio::spawn(async move {
            let caller = local_user();
            let verdicts = stream::iter(0..repeat)
                .then(|_| engine.try_case(&case, is_live, &caller))
                .try_collect()
                .await?;
            Ok(Trial { case, verdicts })
        })
    };
    let trials = stream::iter(cases).map(try_out).buffered(if is_live { 1 } else { AT_ONCE });
    let trials = trials.map(|joined| {
        joined
            .unwrap_or_else(|panic| Err(Error::new(ratchetflow::Code::Internal, panic.to_string())))
    });
    let shown = trials.inspect_ok(|trial| {
        if !as_json {
            output::data(trial.summary(is_live))
        }
    });
    let trials: Vec<Trial> = tokio::select! {
        trials = shown.try_collect() => trials?,
        _ = next_signal() => return Ok(Exit::Interrupted),
    };
    if as_json {
        output::json(&trials.iter().map(Trial::to_json).collect::<Vec<_>>());
    }
    if let Some(path) = &args.junit {
        write_junit(path, &engine.file().name, &trials).map_err(|error| {
            Error::configuration(format!("cannot write {}: {error}", path.display()))
        })?;
    }
    let passed = trials.iter().filter(|trial| trial.failure().is_none()).count();
    output::note(format!("{passed} of {} passed", trials.len()));
    Ok(if passed == trials.len() { Exit::Succeeded } else { Exit::Failed })
}

fn read(path: &Path, plan: &Plan) -> Result<Vec<Case>> {
    let unreadable = |path: &Path, error| Error::unreadable(path.display(), error);
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        let entries = fs::read_dir(path).map_err(|error| unreadable(path, error))?;
        files = entries.flatten().map(|entry| entry.path()).collect();
        let is_known =
            |extension: &OsStr| ["yaml", "yml", "json"].map(OsStr::new).contains(&extension);
        files.retain(|file| file.extension().is_some_and(is_known));
        files.sort();
    }
    let mut cases = Vec::new();
    for file in files {
        let text = read_file(&file).map_err(|error| unreadable(&file, error))?;
        cases.extend(read_cases(&file.to_string_lossy(), &text, plan)?);
    }
    Some(cases)
        .filter(|cases| !cases.is_empty())
        .ok_or_else(|| Error::configuration(format!("there is no case in {}", path.display())))
}

impl Trial {
    fn failure(&self) -> Option<&Verdict> {
        self.verdicts.iter().find(|verdict| !verdict.differences.is_empty())
    }

    fn passes(&self) -> usize {
        self.verdicts.iter().filter(|verdict| verdict.differences.is_empty()).count()
    }

    fn mean(&self, of: fn(&Verdict) -> u64) -> u64 {
        self.verdicts.iter().map(of).sum::<u64>() / self.verdicts.len() as u64
    }

    /// Milliseconds, and tokens in and out, a run.
    fn costs(&self) -> [u64; 3] {
        [
            self.mean(|verdict| verdict.duration.as_millis() as u64),
            self.mean(|verdict| verdict.metrics.tokens_in),
            self.mean(|verdict| verdict.metrics.tokens_out),
        ]
    }

    fn explanation(&self) -> String {
        let show = |value: &Value| brief(&value.to_string(), 2000);
        let differences = self.failure().into_iter().flat_map(|verdict| &verdict.differences);
        differences
            .map(|it| {
                format!(
                    "\n  {}\n    expected: {}\n    actual:   {}",
                    brief(&it.what, 2000),
                    show(&it.expected),
                    show(&it.actual)
                )
            })
            .collect()
    }

    fn summary(&self, is_live: bool) -> String {
        let [time, tokens_in, tokens_out] = self.costs();
        let runs = self.verdicts.len();
        let figures = format!(
            "  {}/{runs}, {} and {tokens_in} + {tokens_out} tokens a run",
            self.passes(),
            duration(time)
        );
        let word = if self.failure().is_none() { "PASS" } else { "FAIL" };
        format!(
            "{word} {}{}{}",
            self.case.name,
            if is_live || runs > 1 { &figures } else { "" },
            self.explanation()
        )
    }

    fn to_json(&self) -> Value {
        let [duration_ms, tokens_in, tokens_out] = self.costs();
        json!({
            "name": self.case.name, "passed": self.failure().is_none(), "runs": self.verdicts.len(),
            "pass_rate": self.passes() as f64 / self.verdicts.len() as f64,
            "duration_ms": duration_ms, "tokens_in": tokens_in, "tokens_out": tokens_out,
            "differences": self.failure().map_or(&[][..], |verdict| &verdict.differences),
        })
    }
}

fn write_junit(path: &Path, name: &str, trials: &[Trial]) -> std::io::Result<()> {
    let mut report = Report::new(name);
    let mut suite = TestSuite::new(name);
    for trial in trials {
        let mut status = if trial.failure().is_some() {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        } else {
            TestCaseStatus::success()
        };
        status.set_message("it did not go as expected").set_description(trial.explanation());
        let mut case = TestCase::new(&trial.case.name, status);
        case.set_classname(&trial.case.job)
            .set_time(trial.verdicts.iter().map(|verdict| verdict.duration).sum::<Duration>());
        suite.add_test_case(case);
    }
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::write(path, report.add_test_suite(suite).to_string().map_err(std::io::Error::other)?)
}
