//! The key of a place in a run, such as `/pay#visit2/pay/#try3`. Its text is a stored format.

use ratchetflow_gate::Repeat;
use ratchetflow_plan::{Code, Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::Arc;

#[derive(Clone, Default)]
pub(crate) struct Key(Arc<Parts>);

#[derive(Default)]
struct Parts {
    segments: Vec<Segment>,
    /// The segments, rendered once. Keys are stored, compared and sorted by it.
    text: String,
}

/// A step's name, made unique within its job. It never holds a `/`, nor starts with a `#`.
pub(crate) type StepKey = Arc<str>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Segment {
    /// A step's own place. What follows belongs to that step, or to the job that it calls.
    Step(StepKey),
    /// The second or a later time that a route comes to this step.
    Visit(StepKey, usize),
    /// The second or a later of this step's `attempts`.
    Attempt(StepKey, usize),
    /// One cell of this step's `across`, with an id that is made of its values.
    Cell(StepKey, Arc<str>),
    Mark(Mark),
    Counted(Counter, usize),
    /// A question that a tool asks while its call stays open.
    Held(Arc<str>),
    /// An artifact that is gathered from the cells of a step.
    Output(Arc<str>),
}

/// What a place has one of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Mark {
    // Of the run as a whole.
    Input,
    Trace,
    /// What a resumed run takes over.
    Lineage,
    /// The same, as release 0.1.0 wrote it.
    Inherited,

    // Of a job.
    Job,
    Versions,
    Log,
    Budget,

    // Of a step.
    When,
    Late,
    Timeout,
    Grace,
    End,
    /// The context of a hook that follows anything but a success.
    #[strum(serialize = "aftermath")]
    AfterFailure,
    /// The step ends with a failure that it had in an earlier run or attempt.
    Failed,
    Cells,
    Admitted,
    Stopped,
    Winner,
    /// The race keeps the winner that it had in an earlier run or attempt.
    Won,
    Cached,
    Cache,
    Files,
    Saved,
    Approve,
    Refusal,

    // Of one call or command.
    Intent,
    RepeatableIntent,
    Uncertain,
    Pause,
    MayWait,
    Login,
    /// The rule for writes did not let it be sent.
    Refused,
}

/// What a place has several of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Counter {
    // Of a job.
    /// What a slot has in place of a [`Segment::Visit`].
    Visit,

    // Of a step.
    Stint,
    Axis,
    File,
    Page,

    // Of a conversation.
    Tools,
    Context,
    Turn,
    Call,
    BudgetBefore,
    BudgetAfter,
    Missing,

    // Of one call or command.
    /// A sending after a person has answered `retry`.
    Again,
    /// A sending under the server's `retry`.
    Try,
    Round,
    Form,
    Task,
}

impl From<Mark> for Segment {
    fn from(mark: Mark) -> Self {
        Self::Mark(mark)
    }
}

impl Counter {
    pub(crate) fn at(self, number: usize) -> Segment {
        Segment::Counted(self, number)
    }
}

impl Segment {
    pub(crate) fn step(key: &str) -> Self {
        Self::Step(key.into())
    }

    /// Whether it tells apart the messages of one call or command.
    fn is_within_operation(&self) -> bool {
        use {Counter::*, Mark::*};
        matches!(
            self,
            Self::Mark(Intent | RepeatableIntent | Uncertain | Pause | MayWait | Login | Refused)
                | Self::Counted(Again | Try | Round | Form | Task, _)
                | Self::Held(_)
        )
    }

    fn parse(part: &str) -> Option<Self> {
        let Some((step, marker)) = part.rsplit_once('#') else { return Some(Self::step(part)) };
        let word = marker.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let number = marker[word.len()..].parse().ok();
        Some(match (step, word, number) {
            ("", ..) if let Some(id) = marker.strip_prefix("held-") => Self::Held(id.into()),
            ("", _, Some(number)) => Self::Counted(word.parse().ok()?, number),
            ("", _, None) => Self::Mark(word.parse().ok()?),
            _ if let Some(id) = marker.strip_prefix("cell-") => Self::Cell(step.into(), id.into()),
            (_, "visit", Some(number)) => Self::Visit(step.into(), number),
            (_, "attempt", Some(number)) => Self::Attempt(step.into(), number),
            (_, "", Some(_)) => Self::step(part),
            _ => return None,
        })
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step(step) => f.write_str(step),
            Self::Visit(step, number) => write!(f, "{step}#visit{number}"),
            Self::Attempt(step, number) => write!(f, "{step}#attempt{number}"),
            Self::Cell(step, id) => write!(f, "{step}#cell-{id}"),
            Self::Mark(mark) => write!(f, "#{mark}"),
            Self::Counted(counter, number) => write!(f, "#{counter}{number}"),
            Self::Held(id) => write!(f, "#held-{id}"),
            Self::Output(name) => write!(f, "#outputs/{name}"),
        }
    }
}

impl Key {
    /// The key of one of the run's own records, which lie outside its job.
    pub(crate) fn of_run(mark: Mark) -> Self {
        Self(Parts { segments: vec![mark.into()], text: format!("#{mark}") }.into())
    }

    fn of(segments: impl IntoIterator<Item = Segment>) -> Self {
        let segments: Vec<_> = segments.into_iter().collect();
        let mut text = String::with_capacity(32);
        for segment in &segments {
            write!(text, "/{segment}").ok();
        }
        Self(Parts { segments, text }.into())
    }

    /// Reads a stored key. Nothing else takes a key's text apart.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let unknown = || {
            Error::new(
                Code::ReplayDiverged,
                format!("the run's journal has an unknown key, {text:?}"),
            )
        };
        let mut parts = text.split('/').filter(|part| !part.is_empty());
        let mut segments = Vec::new();
        while let Some(part) = parts.next() {
            let segment = match part {
                "#outputs" => parts.next().map(|name| Segment::Output(name.into())),
                _ => Segment::parse(part),
            };
            segments.push(segment.ok_or_else(unknown)?);
        }
        Ok(Self(Parts { segments, text: text.to_owned() }.into()))
    }

    pub(crate) fn child(&self, segment: impl Into<Segment>) -> Self {
        let segment = segment.into();
        let mut text = String::with_capacity(self.0.text.len() + 32);
        write!(text, "{self}/{segment}").ok();
        let segments = self.segments().iter().cloned().chain([segment]).collect();
        Self(Parts { segments, text }.into())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0.text
    }

    pub(crate) fn segments(&self) -> &[Segment] {
        &self.0.segments
    }

    pub(crate) fn ends_in(&self, mark: Mark) -> bool {
        self.segments().last() == Some(&mark.into())
    }

    /// If it is the key of an intent: that of its message, and how that was judged.
    pub(crate) fn intent(&self) -> Option<(Self, Repeat)> {
        let repeat = match self.segments().last()? {
            Segment::Mark(Mark::Intent) => Repeat::Never,
            Segment::Mark(Mark::RepeatableIntent) => Repeat::Idempotent,
            _ => return None,
        };
        Some((self.parent(), repeat))
    }

    pub(crate) fn parent(&self) -> Self {
        self.first(self.segments().len().saturating_sub(1))
    }

    /// The places that it lies in, from the job's own inwards.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> {
        (0..self.segments().len()).map(|count| self.first(count))
    }

    fn first(&self, count: usize) -> Self {
        Self::of(self.segments()[..count].iter().cloned())
    }

    /// The same place in any attempt, and after any outcome of a hook's step. Runs and attempts
    /// are compared by it. A visit is known by its number alone, so that the block around a step
    /// can be renamed, or a new one put around it.
    pub(crate) fn slot(&self) -> Self {
        use Segment::{Attempt, Visit};
        let varies = |segment: &Segment| {
            matches!(segment, Attempt(..) | Visit(..) | Segment::Mark(Mark::AfterFailure))
        };
        if !self.segments().iter().any(varies) {
            return self.clone();
        }
        Self::of(self.segments().iter().filter_map(|segment| match segment {
            Visit(_, number) => Some(Counter::Visit.at(*number)),
            _ => (!varies(segment)).then(|| segment.clone()),
        }))
    }

    /// The place of the call or command that this message is part of.
    pub(crate) fn operation(&self) -> Self {
        self.first(
            self.segments().iter().take_while(|segment| !segment.is_within_operation()).count(),
        )
    }

    /// The place of the innermost step that it belongs to.
    pub(crate) fn step_place(&self) -> Self {
        let last = self.segments().iter().rposition(|segment| matches!(segment, Segment::Step(_)));
        self.first(last.map_or_default(|position| position + 1))
    }

    /// The step of the run's job, and then that of each job that is called on the way here.
    pub(crate) fn steps(&self) -> impl DoubleEndedIterator<Item = &StepKey> {
        self.segments().iter().filter_map(|segment| match segment {
            Segment::Step(step) => Some(step),
            _ => None,
        })
    }

    /// The steps whose cells it lies in, outermost first, each with its cell's id.
    pub(crate) fn cells(&self) -> impl Iterator<Item = (&StepKey, &Arc<str>)> {
        self.segments().iter().filter_map(|segment| match segment {
            Segment::Cell(step, id) => Some((step, id)),
            _ => None,
        })
    }

    /// The step that it belongs to, if it lies in one of that step's own cells.
    pub(crate) fn step_of_cell(&self) -> Option<&StepKey> {
        let step = self.steps().next_back()?;
        self.cells().last().filter(|(of, _)| *of == step).map(|_| step)
    }

    pub(crate) fn follows_failure(&self) -> bool {
        self.segments().contains(&Mark::AfterFailure.into())
    }

    pub(crate) fn is_in_conversation(&self) -> bool {
        self.segments().iter().any(|segment| matches!(segment, Segment::Counted(Counter::Turn, _)))
    }

    /// The entries of `places` that lie inside this one.
    pub(crate) fn inside<'m, T>(
        &self,
        places: &'m BTreeMap<Key, T>,
    ) -> impl Iterator<Item = (&'m Key, &'m T)> + use<'m, T> {
        use std::ops::Bound::{Excluded, Included};
        // `0` is the character after `/`.
        let [first, end] = ['/', '0'].map(|separator| format!("{self}{separator}"));
        places.range::<str, _>((Included(first.as_str()), Excluded(end.as_str())))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl std::borrow::Borrow<str> for Key {
    fn borrow(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Key {}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl std::hash::Hash for Key {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl Serialize for Key {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(text: &str) -> Key {
        Key::parse(text).expect("a valid key")
    }

    #[test]
    fn a_stored_key_is_read_into_the_segments_that_render_it() {
        let stored = [
            ("/write#2", vec![Segment::step("write#2")]),
            ("/a%23visit2", vec![Segment::step("a%23visit2")]),
            ("/try", vec![Segment::step("try")]),
            ("/b#2#visit3", vec![Segment::Visit("b#2".into(), 3)]),
            ("/b#attempt2", vec![Segment::Attempt("b".into(), 2)]),
            ("/b#cell-09af-0", vec![Segment::Cell("b".into(), "09af-0".into())]),
            ("/#files/#file0", vec![Mark::Files.into(), Counter::File.at(0)]),
            ("/#budget-before12", vec![Counter::BudgetBefore.at(12)]),
            (
                "/#aftermath/#repeatable-intent",
                vec![Mark::AfterFailure.into(), Mark::RepeatableIntent.into()],
            ),
            ("/#held-01-23", vec![Segment::Held("01-23".into())]),
            ("/#outputs/box", vec![Segment::Output("box".into())]),
        ];
        for (text, segments) in stored {
            assert_eq!(key(text).segments(), segments);
            assert_eq!(Key::of(segments).as_str(), text);
        }
        assert!(Key::parse("/a/#unheard-of").is_err());
    }

    #[test]
    fn a_message_knows_its_operation_slot_and_step() {
        let message = key("/b#attempt2/#aftermath/tidy/#turn1/#call0/#again2/#try3/#intent");
        assert_eq!(message.operation().slot(), key("/tidy/#turn1/#call0"));
        assert_eq!(message.slot().step_place(), key("/tidy"));
    }
}
