//! Reads `approval` and `ask`.

use super::{Fields, Item, StepReader, values};
use crate::{Ask, Audience, QuestionStep, StepKind, format};

impl StepReader<'_, '_> {
    pub(super) fn approval(&self, item: Item) -> Option<StepKind> {
        self.question(item.fields(&format::APPROVAL)?).map(StepKind::Approval)
    }

    pub(super) fn ask(&self, item: Item) -> Option<StepKind> {
        let fields = item.fields(&format::ASK)?;
        Some(StepKind::Ask(Ask {
            schema: fields.read("schema", Item::schema),
            draft: fields.read("default", |item| values::binding(item, &self.visible)),
            question: self.question(fields)?,
        }))
    }

    fn question(&self, fields: Fields) -> Option<QuestionStep> {
        let audience = audience(fields);
        Some(QuestionStep {
            message: values::template(fields.need("message")?, &self.visible)?,
            audience,
        })
    }
}

pub(super) fn audience(fields: Fields) -> Audience {
    let approvers = fields.read("approvers", |item| match item.list(Item::name)? {
        none if none.is_empty() => item.error("name at least one approver, or leave the key out"),
        names => Some(names),
    });
    let timeout = fields.read("timeout", Item::positive_duration);
    Audience {
        approvers: approvers.unwrap_or_default(),
        timeout: timeout.unwrap_or(Audience::default().timeout),
    }
}
