//! All that a case's run meets: its tools, models, commands and handlers, and the calls that it made.

use super::{Difference, differ};
use crate::journal::{Part, RequestedCall, Turn};
use crate::services::{Plugins, StandIn};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use ratchetflow_plan::case::{Case, Fake};
use ratchetflow_plan::{self as plan, Code, Error, Job, Result, as_text, same_value};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

pub(crate) struct Fakes {
    pub(super) case: Arc<Case>,
    /// Models are real, and so is whatever the case has no fake for.
    is_live: bool,
    /// The servers and tools that the job names.
    named: Vec<(String, String)>,
    /// By what they are for, the positions of the replies that have been given.
    used: Mutex<HashSet<(String, usize)>>,
    pub(super) calls: Mutex<Vec<Value>>,
    /// What was asked for and has no fake, or is not what its fake expects.
    surprises: Mutex<Vec<Difference>>,
}

impl Fakes {
    pub(super) fn new(case: Arc<Case>, job: &Job, is_live: bool) -> Self {
        let named = job
            .tool_uses
            .iter()
            .map(|used| (used.server.name.clone(), used.tool.clone()))
            .collect();
        Self {
            case,
            is_live,
            named,
            used: Mutex::default(),
            calls: Mutex::default(),
            surprises: Mutex::default(),
        }
    }

    /// A live case makes real calls, so the `host`'s authorizer still has its say.
    pub(super) fn plugins(self: &Arc<Self>, job: &Job, host: &Plugins) -> Plugins {
        let case = self.case.clone();
        let host_authorizer = host.authorizer.clone().filter(|_| self.is_live);
        let plugins = Plugins::default().authorizer(move |call| {
            let is_denied = case.denied.contains(&format!("{}.{}", call.server, call.tool));
            let host_authorizer = host_authorizer.clone();
            async move {
                match host_authorizer {
                    _ if is_denied => Err(Error::new(Code::Forbidden, "the case denies it")),
                    Some(authorize) => authorize(call).await,
                    None => Ok(()),
                }
            }
        });
        job.handlers.iter().fold(plugins, |plugins, name| {
            let fakes = self.clone();
            let own_name = name.clone();
            plugins.handler(name, move |arguments, _| {
                fakes.clone().handle(own_name.clone(), arguments)
            })
        })
    }

    async fn handle(self: Arc<Self>, name: String, arguments: Value) -> Result<Value> {
        self.calls.lock().push(json!({"tool": name, "arguments": arguments}));
        let reply =
            self.reply(format!("handler {name}"), self.case.handlers.get(&name), &arguments).await;
        // To the engine, a handler with no definite answer is one that panics.
        let reply = reply.unwrap_or_else(|| std::panic::resume_unwind(Box::new(())));
        let text = &reply["content"][0]["text"];
        if reply["isError"] == true {
            Err(Error::new(Code::ToolError, as_text(text)))
        } else {
            Ok(reply.get("structuredContent").unwrap_or(text).clone())
        }
    }

    fn expect(&self, step: &str, expected: &Option<String>, actual: Option<&str>) {
        if expected.is_some() && expected.as_deref() != actual {
            self.surprises.lock().push(differ(&format!("step `{step}`"), expected, actual));
        }
    }

    /// The surprises, and each list of which some entry was never asked for.
    pub(super) fn differences(&self) -> Vec<Difference> {
        let case = &self.case;
        let tools = case.tools.iter().flat_map(|(server, fakes)| {
            fakes.iter().map(move |(tool, fake)| (format!("a call of {server}.{tool}"), fake))
        });
        let fakes =
            tools.chain(case.handlers.iter().map(|(name, fake)| (format!("handler {name}"), fake)));
        let replies =
            fakes.filter(|(_, fake)| !fake.repeats).map(|(what, fake)| (what, fake.replies.len()));
        let turns = case.turns.iter().map(|(step, turns)| (format!("turn {step}"), turns.len()));
        let commands = case
            .commands
            .iter()
            .map(|(step, commands)| (format!("command {step}"), commands.len()));
        // A real model may go another way, and be right.
        let unused = replies.chain(turns).chain(commands).filter(|_| !self.is_live).filter_map(
            |(what, scripted)| {
                let used = self.used.lock().iter().filter(|(taken, _)| *taken == what).count();
                (used < scripted)
                    .then(|| differ(&format!("times asked for: {what}"), scripted, used))
            },
        );
        self.surprises.lock().iter().cloned().chain(unused).collect()
    }

    fn next<'s, T>(
        &self,
        kind: &str,
        step: &str,
        scripts: &'s BTreeMap<String, Vec<T>>,
    ) -> Result<&'s T> {
        let fakes = scripts
            .get_key_value(step)
            .or_else(|| scripts.iter().find(|(name, _)| is_step(step, name)));
        let next =
            fakes.and_then(|(name, list)| self.take(format!("{kind} {name}"), list, |_| true));
        next.ok_or_else(|| self.miss(format!("a {kind} of step `{step}`")))
    }

    fn take<'l, T>(&self, what: String, list: &'l [T], fits: impl Fn(&T) -> bool) -> Option<&'l T> {
        let mut used = self.used.lock();
        list.iter()
            .enumerate()
            .find(|(position, entry)| fits(entry) && used.insert((what.clone(), *position)))
            .map(|(_, entry)| entry)
    }

    fn miss(&self, what: String) -> Error {
        let error = Error::configuration(format!("the case has no fake for {what}"));
        self.surprises.lock().push(differ(&what, "a fake", "none"));
        error
    }

    async fn reply(&self, what: String, fake: Option<&Fake>, arguments: &Value) -> Option<Value> {
        let fits = |reply: &plan::case::FakeReply| {
            let is_sent =
                |(name, value)| arguments.get(name).is_some_and(|sent| same_value(sent, value));
            reply.arguments.iter().all(is_sent)
        };
        let reply = fake.and_then(|fake| {
            if fake.repeats {
                fake.replies.iter().find(|reply| fits(reply))
            } else {
                self.take(what.clone(), &fake.replies, fits)
            }
        });
        let Some(reply) = reply else {
            let text = self.miss(format!("{what} with {arguments}")).message;
            return Some(json!({"content": [{"type": "text", "text": text}], "isError": true}));
        };
        if !reply.delay.is_zero() {
            tokio::time::sleep(reply.delay).await;
        }
        reply.result.clone()
    }
}

/// A step's name also stands for its cells.
pub(super) fn is_step(step: &str, name: &str) -> bool {
    step.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(" ["))
}

impl StandIn for Fakes {
    fn turn(&self, step: &str, said: Option<&str>) -> Option<Result<Turn>> {
        let turn = Some(self).filter(|fakes| !fakes.is_live)?.next("turn", step, &self.case.turns);
        Some(turn.and_then(|turn| {
            self.expect(step, &turn.after, said);
            if let Some(why) = &turn.error {
                return Err(Error::new(Code::ProviderError, why));
            }
            let calls = turn.calls.iter().map(|call| {
                Part::Call(RequestedCall {
                    name: call.tool.clone(),
                    arguments: call.arguments.clone().unwrap_or_default(),
                    ..RequestedCall::default()
                })
            });
            Ok(Turn {
                parts: turn.text.clone().map(Part::Text).into_iter().chain(calls).collect(),
                ..Turn::default()
            })
        }))
    }

    fn command(&self, step: &str, run: &str) -> Option<Result<(i32, String)>> {
        let is_faked = self.case.commands.keys().any(|name| is_step(step, name));
        // With any command faked, a misspelt step must not let its own out.
        let is_real = self.is_live && self.case.commands.is_empty()
            || self.case.real_commands.iter().any(|name| is_step(step, name));
        let command =
            (is_faked || !is_real).then(|| self.next("command", step, &self.case.commands))?;
        Some(
            command
                .inspect(|command| self.expect(step, &command.run, Some(run)))
                .map(|command| (command.code, command.stdout.clone())),
        )
    }

    fn note_call(&self, server: &str, tool: &str, arguments: &Value) {
        self.calls.lock().push(json!({"server": server, "tool": tool, "arguments": arguments}));
    }
}

impl ratchetflow_gate::StandIn for Fakes {
    fn plays(&self, server: &str) -> bool {
        !self.is_live || self.case.tools.contains_key(server)
    }

    fn tools(&self, server: &plan::Server) -> Vec<Value> {
        let fakes = self.case.tools.get(&server.name);
        let named = self
            .named
            .iter()
            .filter(|(owner, tool)| *owner == server.name && !tool.is_empty())
            .map(|(_, tool)| tool);
        let advertise = |name: &String| {
            let mut tool = json!({"name": name});
            if let Some(reviewed) = server.declared_tool(name) {
                let output = reviewed.output_schema.as_ref().map(plan::Schema::json);
                tool = json!({
                    "name": name,
                    "description": reviewed.description,
                    "inputSchema": reviewed.input_schema.json(),
                    "outputSchema": output,
                    "annotations": reviewed.annotations,
                });
            }
            fakes
                .and_then(|fakes| fakes.get(name))
                .iter()
                .flat_map(|fake| &fake.advertised)
                .for_each(|(key, value)| tool[key] = value.clone());
            tool
        };
        BTreeSet::from_iter(named.chain(fakes.into_iter().flat_map(BTreeMap::keys)))
            .into_iter()
            .map(advertise)
            .collect()
    }

    fn call<'a>(
        &'a self,
        server: &'a str,
        tool: &'a str,
        arguments: Value,
    ) -> BoxFuture<'a, Option<Value>> {
        let fake = self.case.tools.get(server).and_then(|fakes| fakes.get(tool));
        Box::pin(
            async move { self.reply(format!("a call of {server}.{tool}"), fake, &arguments).await },
        )
    }
}
