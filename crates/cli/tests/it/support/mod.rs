mod browser;
mod fake;
mod model;
mod served;
mod web;

pub use browser::*;
pub use fake::*;
pub use model::*;
pub use served::*;
pub use web::*;

use rustix::process::{Pid, Signal, kill_process};
pub use serde_json::{Value, json};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
pub use std::time::Duration;
use std::time::Instant;

/// A folder with `pipeline.yml`, which is also the user's home.
pub struct Project {
    directory: tempfile::TempDir,
    environment: Vec<(String, String)>,
    launches: AtomicUsize,
}

impl Project {
    pub fn new(pipeline: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let project = Self { directory, environment: Vec::new(), launches: AtomicUsize::new(0) };
        project.write("pipeline.yml", pipeline);
        let Ok(url) = std::env::var("TEST_POSTGRES") else { return project };
        let schema = format!("test_{}", rand::random::<u64>());
        assert!(
            Command::new("psql")
                .args([&url, "-qc", &format!("CREATE SCHEMA {schema}")])
                .status()
                .unwrap()
                .success()
        );
        project
            .env("RATCHETFLOW_STATE", &format!("{url}?options=-csearch_path%3D{schema}"))
            .env("RATCHETFLOW_LOGIN_KEY", &"k".repeat(32))
    }

    /// For a test of files, or of a death that is noticed at once.
    /// Any other runs on PostgreSQL if `TEST_POSTGRES` is its URL.
    pub fn on_sqlite(mut self) -> Self {
        self.environment.retain(|(name, _)| name != "RATCHETFLOW_STATE");
        self
    }

    /// A pipeline whose server `s` is `fake`, with further `settings`, and one job `j`.
    pub fn calling(fake: &Fake, settings: &str, job: &str) -> Self {
        Self::new(&pipeline(fake, settings, job))
    }

    /// A pipeline of one job `j`, with these keys.
    pub fn job(keys: &str) -> Self {
        Self::new(&format!(
            "jobs:\n- name: j\n  {}\n",
            keys.trim_matches('\n').replace('\n', "\n  ")
        ))
    }

    /// The lines that commands have appended to `~/ledger`.
    pub fn ledger(&self) -> Vec<String> {
        self.read("ledger").lines().map(str::to_owned).collect()
    }

    pub fn resume(&self, run: &Value, args: &[&str]) -> Output {
        self.cli("run", &[&["--json", "--resume", id(run)], args].concat())
    }

    #[track_caller]
    pub fn await_file(&self, name: &str) -> String {
        eventually(name, || Some(self.read(name)).filter(|text| text.ends_with('\n')))
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// `command` is the words before the file, and `args` those after it.
    pub fn spawn(&self, command: &str, args: &[&str]) -> Running {
        let words: Vec<_> =
            command.split(' ').chain(["pipeline.yml"]).chain(args.iter().copied()).collect();
        self.spawn_program(env!("CARGO_BIN_EXE_ratchetflow"), &words)
    }

    pub fn spawn_program(&self, program: &str, args: &[&str]) -> Running {
        let launch = self.launches.fetch_add(1, SeqCst);
        let [stdout, stderr] =
            ["out", "err"].map(|stream| self.path(&format!(".log-{launch}.{stream}")));
        let binaries = Path::new(env!("CARGO_BIN_EXE_ratchetflow")).parent().unwrap();
        let child = Command::new(program)
            .args(args)
            .current_dir(self.directory.path())
            .env_clear()
            .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
            .env("HOME", self.directory.path())
            .env("USER", "tester")
            .envs(self.environment.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(File::create(&stdout).unwrap())
            .stderr(File::create(&stderr).unwrap())
            .spawn();
        Running { child: child.unwrap(), stdout, stderr }
    }

    pub fn cli(&self, command: &str, args: &[&str]) -> Output {
        self.spawn(command, args).finish()
    }

    /// Runs the only job, and prints its result as JSON.
    pub fn run(&self, input: Value) -> Output {
        self.cli("run", &["--json", "--input", &input.to_string()])
    }

    pub fn answer(&self, run: &Value, response: &str) -> Output {
        self.cli("answer", &[id(run), response, "--json"])
    }

    pub fn history(&self) -> Vec<Value> {
        serde_json::from_value(self.cli("runs", &["--json"]).exits(0).json()).unwrap()
    }

    /// The newest run, once it has this status.
    pub fn await_run(&self, status: &str) -> Value {
        eventually(status, || {
            self.history().into_iter().next().filter(|run| run["status"] == status)
        })
    }

    /// Fails if any file here but `.env` and the saved logins holds `secret`: state or output.
    pub fn assert_never_saw(&self, secret: &str) {
        let folders = [self.path(""), self.path(".ratchetflow")];
        let files =
            folders.iter().flat_map(fs::read_dir).flatten().map(|entry| entry.unwrap().path());
        for file in files.filter(|file| file.is_file() && !file.ends_with(".env")) {
            let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
            assert!(!text.contains(secret), "{} holds the secret", file.display());
        }
    }
}

pub fn pipeline(fake: &Fake, settings: &str, job: &str) -> String {
    let indent = |text: &str| text.trim_matches('\n').replace('\n', "\n  ");
    let url = &fake.url;
    let settings = indent(settings);
    let job = indent(job);
    format!("mcp_servers:\n- name: s\n  endpoint: {url}\n  {settings}\njobs:\n- name: j\n  {job}\n")
}

/// A process that is killed if the test ends first.
pub struct Running {
    pub child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn type_line(&mut self, line: &str) {
        std::io::Write::write_all(
            self.child.stdin.as_mut().unwrap(),
            format!("{line}\n").as_bytes(),
        )
        .unwrap();
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// The first word on stderr that starts with `prefix`, once it is there.
    pub fn await_word(&self, prefix: &str) -> String {
        eventually(prefix, || {
            let printed = self.stderr();
            let whole_lines = printed.rsplit_once('\n')?.0;
            whole_lines.split_whitespace().find(|word| word.starts_with(prefix)).map(str::to_owned)
        })
    }

    pub fn finish(mut self) -> Output {
        drop(self.child.stdin.take());
        let status = eventually("the process to end", || self.child.try_wait().unwrap());
        let output = Output { code: status.code(), stdout: self.stdout(), stderr: self.stderr() };
        assert!(!output.stderr.contains("panicked"), "{output:#?}");
        output
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let found = self.stderr.contains(text) || self.stdout.contains(text);
        assert!(found, "no {text:?} in\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in {self:#?}"))
    }

    /// The `final_state` of a run that succeeded.
    #[track_caller]
    pub fn result(self) -> Value {
        self.exits(0).json()["final_state"].take()
    }

    /// The result of a run that waits in this way.
    #[track_caller]
    pub fn waits(self, kind: &str) -> Value {
        let run = self.exits(3).json();
        assert_eq!(run["waiting"]["kind"], kind, "{run}");
        run
    }

    #[track_caller]
    pub fn fails(self, exit: i32, code: &str) -> Self {
        let output = self.exits(exit);
        assert_eq!(output.json()["error"]["code"], code, "{}", output.stdout);
        output
    }
}

pub fn id(run: &Value) -> &str {
    run["run_id"].as_str().unwrap_or_else(|| panic!("no run in {run}"))
}

/// Polls until `probe` finds something. The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(60) {
        if let Some(found) = probe() {
            return found;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("gave up waiting for {what}");
}

/// A zombie that nobody has reaped yet counts as gone.
pub fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    !matches!(state.trim_ascii().first(), None | Some(b'Z'))
}
