//! Random plans, as trees that can be edited.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Read,
    Ask,
    Write {
        needs_approval: bool,
        is_fed: bool,
    },
    Agent {
        needs_approval: bool,
    },
    Do,
    Parallel {
        fail_fast: bool,
    },
    Race,
    Job,
    Try,
    /// A read or an ask, an approval that may show its value, and a step behind that.
    Gate {
        shows_value: bool,
    },
    /// A step, and another to which its failure is routed.
    Fallback,
    /// A step that is visited until it succeeds.
    RetryLoop,
    /// A step that is visited twice.
    CountedLoop,
}

impl Kind {
    /// These can only stand directly in a job's plan.
    pub fn has_routes(self) -> bool {
        matches!(self, Self::Fallback | Self::RetryLoop | Self::CountedLoop)
    }
}

pub struct Step {
    /// Stays the same through all edits.
    pub id: usize,
    pub kind: Kind,
    pub children: Vec<Step>,
    pub hook: Option<(&'static str, Box<Step>)>,
    pub has_attempts: bool,
    /// If it runs across two cells, how many of them at a time.
    pub cells_in_flight: Option<usize>,
    pub renames: usize,
    pub wraps: usize,
    /// How often its arguments were changed.
    pub edition: usize,
}

impl Step {
    pub fn first_name(&self) -> String {
        format!("s{}", self.id)
    }

    pub fn name(&self) -> String {
        self.first_name() + &"r".repeat(self.renames)
    }
}

pub struct Plan {
    pub job: Step,
    /// Whether the writes have no names of their own, and so all go by that of their tool.
    pub shares_names: bool,
}

impl Plan {
    pub fn random(random: &mut StdRng) -> Self {
        let shares_names = random.random_bool(0.15);
        let mut planner = Planner { random, steps: 0 };
        let children = vec![planner.plan_step(2), planner.plan_step(2), planner.plan_step(1)];
        let mut job = planner.new_step(Kind::Job, children);
        // A last write that can fail leaves all the rest for a resume to get past.
        job.children.push(planner.write());
        job.hook = planner.hook(0.3);
        Self { job, shares_names }
    }
}

struct Planner<'r> {
    random: &'r mut StdRng,
    steps: usize,
}

impl Planner<'_> {
    fn plan_step(&mut self, depth: usize) -> Step {
        let inner = depth.saturating_sub(1);
        let (kind, children) = match self.random.random_range(0..12) {
            0 => (Kind::Fallback, vec![self.step(inner), self.step(0)]),
            1 => (Kind::RetryLoop, vec![self.step(inner)]),
            2 => (Kind::CountedLoop, vec![self.step(inner)]),
            _ => return self.step(depth),
        };
        self.new_step(kind, children)
    }

    fn step(&mut self, depth: usize) -> Step {
        let mut step = if depth == 0 { self.leaf() } else { self.block(depth - 1) };
        let is_block = !step.children.is_empty();
        if is_block || matches!(step.kind, Kind::Write { .. } | Kind::Agent { .. }) {
            step.has_attempts = self.random.random_bool(if is_block { 0.25 } else { 0.1 });
            step.cells_in_flight = self.random.random_bool(0.12).then(|| self.one_or_two());
            step.hook = self.hook(0.15);
        }
        step
    }

    fn block(&mut self, depth: usize) -> Step {
        let flag = self.random.random_bool(0.4);
        let (kind, children) = match self.random.random_range(0..14) {
            0 => (Kind::Do, vec![self.step(depth), self.step(depth)]),
            1 | 2 => (Kind::Do, vec![self.source(), self.write(), self.step(depth)]),
            3 | 4 => (Kind::Parallel { fail_fast: flag }, vec![self.step(depth), self.step(depth)]),
            5 => (Kind::Race, vec![self.step(depth), self.step(depth)]),
            6 | 7 => (Kind::Job, vec![self.plan_step(depth), self.step(0)]),
            8 | 9 => (Kind::Try, vec![self.step(depth)]),
            10 | 11 => (Kind::Gate { shows_value: flag }, vec![self.source(), self.step(depth)]),
            _ => return self.leaf(),
        };
        self.new_step(kind, children)
    }

    fn leaf(&mut self) -> Step {
        match self.random.random_range(0..6) {
            0 => self.source(),
            1 => {
                let needs_approval = self.random.random_bool(0.25);
                self.new_step(Kind::Agent { needs_approval }, Vec::new())
            }
            _ => self.write(),
        }
    }

    /// A step whose result is new each time that it runs.
    fn source(&mut self) -> Step {
        let kind = if self.random.random_bool(0.4) { Kind::Ask } else { Kind::Read };
        self.new_step(kind, Vec::new())
    }

    fn write(&mut self) -> Step {
        let needs_approval = self.random.random_bool(0.1);
        let is_fed = self.random.random_bool(0.6);
        self.new_step(Kind::Write { needs_approval, is_fed }, Vec::new())
    }

    fn hook(&mut self, chance: f64) -> Option<(&'static str, Box<Step>)> {
        let when = *["ensure", "on_failure", "on_success", "on_error"].choose(self.random).unwrap();
        self.random.random_bool(chance).then(|| (when, Box::new(self.write())))
    }

    fn one_or_two(&mut self) -> usize {
        self.random.random_range(1..=2)
    }

    fn new_step(&mut self, kind: Kind, children: Vec<Step>) -> Step {
        self.steps += 1;
        Step {
            id: self.steps,
            kind,
            children,
            hook: None,
            has_attempts: false,
            cells_in_flight: None,
            renames: 0,
            wraps: 0,
            edition: 0,
        }
    }
}
