//! A person at the command line, who sees one lineage through: at first by whim, while things go
//! wrong, and then with care.

use super::edits::edit;
use super::events::{Event, Fate, Write};
use super::judge::Judge;
use super::plans::Plan;
use super::render::Rendered;
use super::world::World;
use crate::support::*;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// A move is an answer or a resume.
const MOVES_WITH_FAULTS: usize = 12;
const MOVES_TO_FINISH: usize = 80;

/// The flags of a resume.
#[derive(Clone, Default, PartialEq)]
struct Choice {
    from: Vec<String>,
    retries: Vec<String>,
}

impl Choice {
    fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    fn flags(&self) -> Vec<&str> {
        let from = self.from.iter().flat_map(|step| ["--from", step]);
        from.chain(self.retries.iter().flat_map(|step| ["--retry", step])).collect()
    }
}

pub struct History {
    seed: u64,
    random: StdRng,
    plan: Plan,
    world: World,
    project: Project,
    /// Each version of the file, for the report of a failure.
    files: Vec<String>,
    /// What refusals have said to choose, since a resume last started a run.
    advice: Choice,
}

impl History {
    pub fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let plan = Plan::random(&mut random);
        let world = World::start(seed);
        let project = Project::new("").on_sqlite();
        Self { seed, random, plan, world, project, files: Vec::new(), advice: Choice::default() }
    }

    /// Panics at the first breach of the rule, or if the run cannot be finished.
    pub fn play(mut self) -> Vec<Event> {
        self.save_plan();
        let mut run = self.launch("run", &["--job", "j"]);
        for _ in 0..MOVES_WITH_FAULTS {
            if run["status"] == "succeeded" && self.random.random_bool(0.4) {
                break;
            }
            run = self.make_move(run);
        }
        self.world.ledger().has_faults = false;
        for _ in 0..MOVES_TO_FINISH {
            if run["status"] == "succeeded" {
                break;
            }
            run = self.make_move(run);
        }
        assert_eq!(run["status"], "succeeded", "the faults have stopped, but the run cannot end");
        self.assert_needed_writes_happened();
        self.world.ledger().events.clone()
    }

    fn make_move(&mut self, run: Value) -> Value {
        match run["status"].as_str() {
            Some("waiting") => self.answer(&run),
            Some("succeeded" | "failed" | "errored") => self.resume(run),
            _ => panic!("no move leads on from {run}"),
        }
    }

    /// An engine that sent nothing would never break the rule.
    fn assert_needed_writes_happened(&self) {
        let ledger = self.world.ledger();
        for step in Rendered::of(&self.plan).needed_writes {
            let happened =
                ledger.sent().any(|(write, fate)| write.step() == step && fate.took_effect());
            assert!(happened, "the run succeeded without the write {step}");
        }
    }

    fn answer(&mut self, run: &Value) -> Value {
        let wait = &run["waiting"];
        let write = Write(wait["details"]["arguments"].clone());
        let response = match wait["kind"].as_str().unwrap() {
            "approval" => self.approve_or_reject(wait["prompt"].as_str().unwrap().to_owned()),
            "write" => self.approve_or_reject(write.question()),
            "uncertain" => self.settle(&write),
            "ask" => {
                self.record(Event::Noted("an answer to an ask"));
                self.world.ledger().tick().to_string()
            }
            _ => panic!("nothing in the plan waits like {wait}"),
        };
        self.launch("answer", &[id(run), &response, "--wait-id", wait["wait_id"].as_str().unwrap()])
    }

    fn approve_or_reject(&mut self, question: String) -> String {
        let rejects = self.has_whim(0.25);
        let at = self.world.ledger().tick();
        self.record(match rejects {
            true => Event::Rejected { question },
            false => Event::Approved { question, at },
        });
        (!rejects).to_string()
    }

    /// Looks into the ledger, and never says `done` of a write that is not there.
    fn settle(&mut self, write: &Write) -> String {
        let is_there =
            |(sent, fate): (&Write, Fate)| sent.key() == write.key() && fate.took_effect();
        let happened = self.world.ledger().sent().any(is_there);
        let decision = if self.has_whim(0.3) {
            "fail"
        } else if !happened || self.has_whim(0.2) {
            self.record(Event::Released(write.key().to_owned()));
            "retry"
        } else if self.has_whim(0.5) {
            "done"
        } else {
            self.record(Event::Noted("done, with a result"));
            let value = self.world.ledger().tick();
            return json!({"decision": "done", "result": {"value": value}}).to_string();
        };
        self.record(Event::Noted(decision));
        decision.to_owned()
    }

    /// Returns the new run, or the same one if the resume is refused at once.
    fn resume(&mut self, run: Value) -> Value {
        let has_succeeded = run["status"] == "succeeded";
        let is_advised = !self.advice.is_plain();
        // Advice names steps as they were, so the file is left alone until it is taken.
        while !is_advised && self.has_whim(0.4) {
            let event = edit(&mut self.plan, &mut self.random);
            self.record(event);
            self.save_plan();
        }
        let choice = if is_advised { self.advice.clone() } else { self.choose(has_succeeded) };
        let args = [vec!["--resume", id(&run)], choice.flags()].concat();
        let previews = !choice.is_plain() || self.has_whim(0.2);
        let is_foreseen_to_start = previews.then(|| self.preview(&args, &choice));
        let next = self.launch("run", &args);
        let has_started = next.get("status").is_some();
        if let Some(foreseen) = is_foreseen_to_start {
            assert_eq!(foreseen, has_started, "the dry run and the resume disagree");
        }
        if has_started {
            assert!(!has_succeeded || !choice.is_plain(), "a run that succeeded was resumed");
            self.note_resume(&choice);
            return next;
        }
        assert_eq!(next["error"]["code"], "RESUME_REFUSED", "{next}");
        assert_eq!(next["run_id"], run["run_id"], "a refusal must leave the run to be resumed");
        let may_have_nothing_to_do = match choice.is_plain() {
            true => has_succeeded,
            false => !is_advised && !choice.retries.is_empty(),
        };
        let has_advice = self.take_advice(&next["error"]);
        assert!(
            has_advice || may_have_nothing_to_do,
            "the refusal says not what to choose: {next}"
        );
        run
    }

    fn choose(&mut self, has_succeeded: bool) -> Choice {
        if !self.has_whim(if has_succeeded { 0.85 } else { 0.3 }) {
            return Choice::default();
        }
        let names = Rendered::of(&self.plan).step_names();
        let declined: Vec<_> = names.iter().filter(|name| self.was_declined(name)).collect();
        let any = names.choose(&mut self.random).cloned();
        match (self.random.random_range(0..8), declined.choose(&mut self.random)) {
            (0..4, Some(&step)) => Choice { from: Vec::new(), retries: vec![step.clone()] },
            (4, _) => Choice { from: Vec::new(), retries: Vec::from_iter(any) },
            _ => Choice { from: Vec::from_iter(any), retries: Vec::new() },
        }
    }

    fn was_declined(&self, name: &str) -> bool {
        let first_name = name.rsplit('/').next().unwrap().trim_end_matches('r');
        let ledger = self.world.ledger();
        ledger.sent().any(|(write, fate)| write.step() == first_name && fate == Fate::Declined)
    }

    /// Makes a dry run, which is how a person knows what they choose. False if it is refused.
    fn preview(&self, args: &[&str], choice: &Choice) -> bool {
        let sent_before = self.world.ledger().sent().count();
        let output = self.project.cli("run", &[args, &["--dry-run", "--json"]].concat());
        let preview = output.json();
        assert_eq!(self.world.ledger().sent().count(), sent_before, "a dry run wrote");
        if preview["error"]["code"] == "RESUME_REFUSED" {
            output.exits(2);
            return false;
        }
        output.exits(0);
        if choice.is_plain() {
            return true;
        }
        self.record(Event::Chose);
        for repeat in preview["repeats"].as_array().unwrap() {
            assert_eq!(repeat["target"], "s.write", "{preview}");
            self.record(Event::Noted("a write listed under `repeats`"));
            self.record(Event::Released(Write(repeat["arguments"].clone()).key().to_owned()));
        }
        true
    }

    fn note_resume(&self, choice: &Choice) {
        self.record(Event::Noted(match choice {
            _ if !choice.from.is_empty() => "a resume with --from",
            _ if choice.is_plain() => "a plain resume",
            _ => "a resume with --retry",
        }));
    }

    /// False if the refusal has none.
    fn take_advice(&mut self, refusal: &Value) -> bool {
        let details = &refusal["details"];
        match (details["from"].as_str(), details["retry"].as_str()) {
            (Some(step), _) => self.advice.from.push(step.to_owned()),
            (None, Some(step)) => self.advice.retries.push(step.to_owned()),
            (None, None) => return false,
        }
        self.record(Event::Noted("a refusal that says what to choose"));
        true
    }

    /// Runs a command that may write, has the ledger judged, and returns what was printed.
    fn launch(&mut self, command: &str, args: &[&str]) -> Value {
        self.record(Event::Ran(format!("$ {command} {}", args.join(" "))));
        let output = self.finish_or_kill(command, args);
        let verdict = Judge::verdict(&self.world.ledger().events);
        verdict.unwrap_or_else(|breach| panic!("{breach}"));
        let Some(output) = output else {
            self.record(Event::Ran("  killed".into()));
            let newest = self.project.history().remove(0);
            return self.launch("run", &["--resume", id(&newest)]);
        };
        let printed = output.json();
        self.record(Event::Ran(format!("  {}", summary(&printed))));
        if printed.get("status").is_some() {
            self.advice = Choice::default();
            if printed["error"]["code"] == "RESUME_REFUSED" {
                assert_eq!(printed["status"], "errored");
                assert!(self.take_advice(&printed["error"]), "the refusal says not what to choose");
            }
        }
        printed
    }

    /// None if the process was killed with a write in flight.
    fn finish_or_kill(&self, command: &str, args: &[&str]) -> Option<Output> {
        self.world.ledger().awaits_kill = false;
        let mut running = self.project.spawn(command, &[args, &["--json"]].concat());
        let has_ended = eventually("the process to end", || {
            let has_ended = running.child.try_wait().unwrap().is_some();
            (has_ended || self.world.ledger().awaits_kill).then_some(has_ended)
        });
        // Otherwise it is dropped, which kills it.
        has_ended.then(|| running.finish())
    }

    fn save_plan(&mut self) {
        let file = self.world.pipeline(&Rendered::of(&self.plan).jobs);
        self.project.write("pipeline.yml", &file);
        self.files.push(file);
    }

    /// Whims end with the faults.
    fn has_whim(&mut self, chance: f64) -> bool {
        self.world.ledger().has_faults && self.random.random_bool(chance)
    }

    fn record(&self, event: Event) {
        self.world.ledger().events.push(event);
    }
}

/// Here, so that a failure in any helper is reported with all that led to it.
impl Drop for History {
    #[expect(clippy::print_stderr, reason = "the test runner shows it with the failure")]
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        let mut report =
            format!("SEED={} failed. The file at first:\n{}", self.seed, self.files[0]);
        if let [_, .., last] = &self.files[..] {
            report += &format!("\nThe file after its last edit:\n{last}");
        }
        let events: Vec<_> = self.world.ledger().events.iter().map(Event::describe).collect();
        eprintln!("{report}\nThe history of SEED={}:\n{}\n", self.seed, events.join("\n"));
    }
}

fn summary(printed: &Value) -> String {
    let wait = &printed["waiting"];
    let asked = [&wait["kind"], &wait["step"], &wait["details"]["arguments"]["key"]];
    let parts = [&printed["status"], &printed["error"]].into_iter().chain(asked);
    parts.filter(|part| !part.is_null()).map(Value::to_string).collect::<Vec<_>>().join(" ")
}
