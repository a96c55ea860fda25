//! Writes a plan out as jobs, in which each write tells the ledger where it stands.

use super::plans::{Kind, Plan, Step};
use crate::support::{Value, json};
use std::collections::BTreeMap;

/// So many that no loop ends for want of visits.
const MAX_VISITS: usize = 50;

#[derive(Default)]
pub struct Rendered {
    /// The main job is the last.
    pub jobs: Vec<Value>,
    /// The first names of the writes without which the run cannot succeed.
    pub needed_writes: Vec<String>,
    shares_names: bool,
}

/// What a step inherits from those around and before it.
#[derive(Clone, Default)]
struct Scope {
    /// A template of the cells and visits.
    place: String,
    /// Templates of the arguments that `Write` reads.
    facts: BTreeMap<&'static str, String>,
    /// The kinds of step around it.
    within: String,
    is_optional: bool,
}

impl Scope {
    fn with(&self, fact: &'static str, template: &str) -> Self {
        let mut scope = self.clone();
        scope.facts.insert(fact, template.to_owned());
        scope
    }

    fn without(&self, fact: &str) -> Self {
        let mut scope = self.clone();
        scope.facts.remove(fact);
        scope
    }

    fn inside(&self, kind: &str) -> Self {
        Self { within: format!("{}/{kind}", self.within), ..self.clone() }
    }

    fn at(&self, place: &str) -> Self {
        Self { place: format!("{}/{place}", self.place), ..self.clone() }
    }

    fn optional(&self) -> Self {
        Self { is_optional: true, ..self.clone() }
    }

    fn key(&self, step: &Step) -> String {
        step.first_name() + &self.place
    }

    /// For the steps whose failure `handler` handles.
    fn under(&self, handler: &Step) -> Self {
        self.with("handler", &self.key(handler)).optional()
    }
}

impl Rendered {
    pub fn of(plan: &Plan) -> Self {
        let mut rendered = Self { shares_names: plan.shares_names, ..Self::default() };
        let scope = Scope::default();
        let job = json!({"name": "j", "plan": rendered.sequence(&plan.job.children, &scope)});
        let hook = rendered.hook(&plan.job, &scope);
        rendered.jobs.push(merged(job, hook));
        rendered
    }

    /// What can be passed to `--from` and `--retry`, in each way of naming a step.
    pub fn step_names(&self) -> Vec<String> {
        let plan = self.jobs.last().unwrap()["plan"].as_array().unwrap();
        let mut names = Vec::new();
        for step in plan {
            let sub_job = self.jobs.iter().find(|job| job["name"] == step["job"]);
            let inner = sub_job.map_or_else(|| children(step), children);
            let paths = inner.iter().filter_map(|child| Some((name(step)?, name(child)?)));
            names.extend(paths.map(|(parent, child)| format!("{parent}/{child}")));
        }
        let mut pending = Vec::from_iter(plan);
        let mut unnamed = 0;
        while let Some(step) = pending.pop() {
            names.extend(name(step).map(str::to_owned));
            unnamed += usize::from(name(step).is_none());
            pending.extend(children(step));
        }
        if unnamed > 1 {
            names.extend((2..=unnamed).map(|number| format!("write#{number}")));
        }
        names
    }

    fn sequence(&mut self, steps: &[Step], scope: &Scope) -> Vec<Value> {
        let mut scope = scope.clone();
        let mut rendered = Vec::new();
        for step in steps {
            rendered.extend(self.steps(step, &scope));
            if let Some(value) = self.value_of(step) {
                scope = scope.with("value", &value);
            }
        }
        rendered
    }

    /// A template of the step's result, if later steps can read one.
    fn value_of(&self, step: &Step) -> Option<String> {
        let path = match step.kind {
            _ if step.cells_in_flight.is_some() => return None,
            Kind::Ask => "result",
            Kind::Read => "result.value",
            Kind::Write { .. } if !self.shares_names => "result.value",
            _ => return None,
        };
        Some(format!("{{{{ .steps.{}.{path} }}}}", step.name()))
    }

    fn single(&mut self, step: &Step, scope: &Scope) -> Value {
        as_one(step, self.steps(step, scope))
    }

    fn steps(&mut self, step: &Step, scope: &Scope) -> Vec<Value> {
        let mut scope = scope.clone();
        let mut modifiers = json!({});
        if let Some(limit) = step.cells_in_flight {
            let var = step.first_name();
            scope = scope.at(&format!("cell{{{{ .vars.{var} }}}}"));
            modifiers["across"] = json!([{"var": var, "values": [1, 2]}]);
            modifiers["max_in_flight"] = json!(limit);
        }
        modifiers = merged(modifiers, self.hook(step, &scope));
        if step.has_attempts {
            scope = scope.inside("attempts");
            modifiers["attempts"] = json!(2);
        }
        let bare = self.bare(step, &scope);
        if modifiers == json!({}) && step.wraps == 0 {
            return bare;
        }
        let wrap = |inner, n| json!({"name": format!("s{}_wrap{n}", step.id), "do": [inner]});
        vec![(0..step.wraps).fold(merged(as_one(step, bare), modifiers), wrap)]
    }

    fn hook(&mut self, step: &Step, scope: &Scope) -> Value {
        let Some((when, hook)) = &step.hook else { return json!({}) };
        json!({*when: self.single(hook, &scope.inside("hook").optional())})
    }

    fn bare(&mut self, step: &Step, scope: &Scope) -> Vec<Value> {
        let name = step.name();
        let children = &step.children;
        let keys = match step.kind {
            Kind::Read => return vec![read(&name, json!({"edition": step.edition}))],
            Kind::Write { needs_approval, is_fed } => {
                let scope = if is_fed { scope } else { &scope.without("value") };
                return vec![self.write(step, scope, needs_approval)];
            }
            Kind::Try => {
                let tried = self.single(&children[0], &scope.under(step));
                return vec![json!({"name": name, "try": tried}), witness(step, scope)];
            }
            Kind::Gate { shows_value } => return self.gate(step, scope, shows_value),
            Kind::Fallback => return self.fallback(step, scope),
            Kind::RetryLoop => return self.retry_loop(step, scope),
            Kind::CountedLoop => return self.counted_loop(step, scope),
            Kind::Ask => json!({"ask": {"message": format!("How many, take {}?", step.edition)}}),
            Kind::Agent { needs_approval } => {
                // It is the model that hears of a declined write, and no `try` or route.
                let scope = scope.inside("agent").without("handler");
                let prompt = arguments(step, &scope, needs_approval).to_string();
                json!({"agent": if needs_approval { "careful" } else { "free" }, "prompt": prompt})
            }
            Kind::Do => json!({"do": self.sequence(children, scope)}),
            Kind::Parallel { fail_fast } => {
                let steps = self.branches(children, scope);
                json!({"in_parallel": {"steps": steps, "fail_fast": fail_fast}})
            }
            Kind::Race => {
                // A loser's failure never reaches the `try` or route around the race.
                let scope = scope.without("handler").optional();
                json!({"race": {"steps": self.branches(children, &scope)}})
            }
            Kind::Job => self.sub_job(step, scope),
        };
        vec![merged(json!({"name": name}), keys)]
    }

    fn branches(&mut self, steps: &[Step], scope: &Scope) -> Vec<Value> {
        steps.iter().map(|step| self.single(step, scope)).collect()
    }

    fn write(&mut self, step: &Step, scope: &Scope, needs_approval: bool) -> Value {
        if !scope.is_optional {
            self.needed_writes.push(step.first_name());
        }
        let mut write = if self.shares_names { json!({}) } else { json!({"name": step.name()}) };
        if needs_approval {
            write["writes"] = json!("approve");
        }
        let arguments = arguments(step, scope, needs_approval);
        merged(write, json!({"mcp": "s", "tool": "write", "arguments": arguments}))
    }

    /// A sub-job has data of its own, so all of the scope goes in as its input.
    fn sub_job(&mut self, step: &Step, scope: &Scope) -> Value {
        let arguments = merged(json!({"place": scope.place}), json!(scope.facts));
        let mut inner = scope.inside("job");
        inner.place = "{{ .payload.place }}".into();
        for (fact, template) in &mut inner.facts {
            *template = format!("{{{{ .payload.{fact} }}}}");
        }
        let name = format!("job{}", step.id);
        let plan = self.sequence(&step.children, &inner);
        self.jobs.push(json!({"name": name, "plan": plan}));
        json!({"job": name, "arguments": arguments})
    }

    fn gate(&mut self, step: &Step, scope: &Scope, shows_value: bool) -> Vec<Value> {
        let source = &step.children[0];
        let value = self.value_of(source).unwrap();
        let key = scope.key(step);
        let message = if shows_value { format!("{key} with {value}?") } else { format!("{key}?") };
        let mut steps = self.steps(source, scope);
        steps.push(json!({"name": step.name(), "approval": {"message": message}}));
        let behind = scope.with("gate", &message).with("basis", &value);
        steps.extend(self.steps(&step.children[1], &behind));
        steps
    }

    fn fallback(&mut self, step: &Step, scope: &Scope) -> Vec<Value> {
        let mut steps = vec![self.routed(step, scope), witness(step, scope)];
        steps.extend(self.steps(&step.children[1], &scope.optional()));
        steps.push(read(&end(step), json!({})));
        steps
    }

    fn retry_loop(&mut self, step: &Step, scope: &Scope) -> Vec<Value> {
        let (counter, scope) = count_visits(step, scope);
        let back = json!({"to": {"success": counter["name"]}, "max_visits": MAX_VISITS});
        let again = merged(witness(step, &scope), back);
        vec![counter, self.routed(step, &scope), again, read(&end(step), json!({}))]
    }

    fn counted_loop(&mut self, step: &Step, scope: &Scope) -> Vec<Value> {
        let (counter, scope) = count_visits(step, scope);
        let back = json!({"to": {"failure": counter["name"]}, "max_visits": MAX_VISITS});
        let check = read(&end(step), json!({"fails_in_first_visit": scope.place}));
        [vec![counter], self.steps(&step.children[0], &scope), vec![merged(check, back)]].concat()
    }

    /// The first child, which skips to the end if it succeeds.
    fn routed(&mut self, step: &Step, scope: &Scope) -> Value {
        let routes = json!({"to": {"success": end(step), "failure": "next"}});
        merged(self.single(&step.children[0], &scope.under(step)), routes)
    }
}

fn arguments(step: &Step, scope: &Scope, needs_approval: bool) -> Value {
    let mut arguments = json!({"key": scope.key(step), "edition": step.edition});
    if !scope.within.is_empty() {
        arguments["within"] = json!(scope.within);
    }
    if needs_approval {
        arguments["approve"] = json!("first");
    }
    merged(arguments, json!(scope.facts))
}

fn read(name: &str, arguments: Value) -> Value {
    json!({"name": name, "mcp": "s", "tool": "read", "arguments": arguments})
}

/// A read by which the ledger learns that the run has got past a `try`, or taken a failure route.
fn witness(handler: &Step, scope: &Scope) -> Value {
    read(&format!("s{}_past", handler.id), json!({"past": scope.key(handler)}))
}

/// The head of a loop. It counts on from its own last result, so a loop that is wound back gives
/// its writes the keys that they had before.
fn count_visits(step: &Step, scope: &Scope) -> (Value, Scope) {
    let name = format!("s{}_count", step.id);
    let visits = json!({"pointer": format!("/steps/{name}/result/visit"), "default": 0});
    let scope = scope.at(&format!("visit{{{{ .steps.{name}.result.visit }}}}"));
    (read(&name, json!({"visits": visits})), scope)
}

fn end(step: &Step) -> String {
    format!("s{}_end", step.id)
}

fn as_one(step: &Step, mut parts: Vec<Value>) -> Value {
    match parts.len() {
        1 => parts.remove(0),
        _ => json!({"name": format!("{}_all", step.name()), "do": parts}),
    }
}

fn merged(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn name(step: &Value) -> Option<&str> {
    step["name"].as_str()
}

fn children(step: &Value) -> Vec<&Value> {
    let lists = [&step["plan"], &step["do"], &step["in_parallel"]["steps"], &step["race"]["steps"]];
    lists.into_iter().filter_map(Value::as_array).flatten().chain(step.get("try")).collect()
}
