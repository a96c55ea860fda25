//! The other side: an MCP server and a model, which go wrong by the seed and keep the ledger.

use super::events::{Event, Fate, Write};
use crate::support::*;
use parking_lot::{Mutex, MutexGuard};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

pub struct World {
    fake: Fake,
    model: Model,
    ledger: Arc<Mutex<Ledger>>,
}

impl World {
    pub fn start(seed: u64) -> Self {
        let ledger = Arc::new(Mutex::new(Ledger { seed, has_faults: true, ..Ledger::default() }));
        let fake = Fake::start();
        let [reads, writes, turns] = [(); 3].map(|()| ledger.clone());
        fake.on("read", move |request| reads.lock().read(request));
        fake.on("write", move |request| writes.lock().write(request));
        let model = Model::start(move |request| turns.lock().converse(request));
        Self { fake, model, ledger }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    /// The file that has these jobs, with a line for each step of a plan.
    pub fn pipeline(&self, jobs: &[Value]) -> String {
        let url = &self.fake.url;
        let source = self.model.source();
        let mut file = format!(
            "mcp_servers: [{{name: s, endpoint: '{url}'}}]
agents:
- {{name: free, source: {source}, tools: [{{mcp: s, tool: write}}]}}
- {{name: careful, source: {source}, tools: [{{mcp: s, tool: write, writes: approve}}]}}
jobs:
"
        );
        for job in jobs {
            file += "-\n";
            for (key, value) in job.as_object().unwrap() {
                file += &match value.as_array() {
                    Some(steps) => {
                        let lines: String = steps.iter().map(|s| format!("  - {s}\n")).collect();
                        format!("  {key}:\n{lines}")
                    }
                    None => format!("  {key}: {value}\n"),
                };
            }
        }
        file
    }
}

#[derive(Default)]
pub struct Ledger {
    pub events: Vec<Event>,
    pub has_faults: bool,
    /// A write is being held until its process is killed.
    pub awaits_kill: bool,
    seed: u64,
    clock: u64,
    throws: HashMap<String, u64>,
}

impl Ledger {
    /// Serves as the time and as every new value, so that a value shows when it was made.
    pub fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn sent(&self) -> impl Iterator<Item = (&Write, Fate)> {
        self.events.iter().filter_map(|event| match event {
            Event::Sent(write, fate) => Some((write, *fate)),
            _ => None,
        })
    }

    fn read(&mut self, request: &Request) -> Reply {
        let arguments = request.arguments();
        if let Some(handler) = arguments["past"].as_str() {
            self.note_handled(handler);
        }
        if let Some(visits) = arguments["visits"].as_u64() {
            return request.structured(json!({"visit": visits + 1}));
        }
        if arguments["fails_in_first_visit"].as_str().is_some_and(|at| at.ends_with("visit1")) {
            return request.text("once more", true);
        }
        request.structured(json!({"value": self.tick()}))
    }

    fn note_handled(&mut self, handler: &str) {
        let had_failure = self
            .sent()
            .any(|(write, fate)| fate == Fate::Declined && write.handler() == Some(handler));
        if had_failure {
            self.events.push(Event::Handled(handler.to_owned()));
            self.events.push(Event::Noted("a handled failure"));
        }
    }

    fn write(&mut self, request: &Request) -> Reply {
        let write = Write(request.arguments().clone());
        let fate = match self.throw(write.key()) {
            Some(0..22) => Fate::Declined,
            Some(22..26) => Fate::TurnedAway,
            Some(26..31) => Fate::LostBefore,
            Some(31..37) => Fate::LostAfter,
            Some(37..39) => Fate::KilledBefore,
            Some(39..42) => Fate::KilledAfter,
            _ => Fate::Performed,
        };
        self.events.push(Event::Sent(write, fate));
        match fate {
            Fate::Performed => request.structured(json!({"value": self.tick()})),
            Fate::Declined => request.text("declined", true),
            Fate::TurnedAway => Reply::status(429, "slow down"),
            Fate::LostBefore | Fate::LostAfter => Reply::HangUp,
            Fate::KilledBefore | Fate::KilledAfter => {
                self.awaits_kill = true;
                Reply::Stall
            }
        }
    }

    /// The model makes the one write that its prompt spells out, and then has done.
    fn converse(&mut self, request: &Request) -> Reply {
        let messages = request.json["messages"].as_array().unwrap();
        let prompt = messages.iter().find(|message| message["role"] == "user").unwrap();
        let mut write = Write(serde_json::from_str(prompt["content"].as_str().unwrap()).unwrap());
        if tool_results(&request.json).is_empty() {
            // As with a real model, a new conversation does not make quite the same call.
            write.0["wording"] = json!(self.tick());
            return calls([("s__write", write.0)]);
        }
        if let Some(0..50) = self.throw(&format!("reply to {}", write.key())) {
            self.events.push(Event::Noted("a broken conversation"));
            return Reply::status(400, "out of order");
        }
        says("done")
    }

    /// A number under 100, while there are faults. It depends on the subject, and not on the order
    /// in which parallel branches happen to arrive, so that a seed gives the same history again.
    fn throw(&mut self, subject: &str) -> Option<u32> {
        let count = self.throws.entry(subject.to_owned()).or_default();
        *count += 1;
        let mut hasher = DefaultHasher::new();
        (self.seed, subject, *count).hash(&mut hasher);
        self.has_faults.then(|| StdRng::seed_from_u64(hasher.finish()).random_range(0..100))
    }
}
