//! The calls that a model must make before it may finish.

use super::calls::Calls;
use super::toolbox::{FINAL_RESULT, VERDICT};
use crate::services::Demand;
use ratchetflow_plan::Choice;

impl Calls<'_> {
    pub(super) fn unmet_choice(&self) -> Option<Demand> {
        match &self.agent.choice {
            Choice::Any if self.met.iter().all(|name| name == FINAL_RESULT) => {
                Some(Demand::AnyCall)
            }
            Choice::Named(name) if !self.met.contains(name) => Some(Demand::Call(name.clone())),
            _ => None,
        }
    }

    pub(super) fn forced(&self) -> Option<Demand> {
        let ends_by_tool =
            self.tools.iter().any(|tool| tool.grant.is_none() && tool.name == FINAL_RESULT);
        self.unmet_choice().or(ends_by_tool.then_some(Demand::AnyCall))
    }

    pub(super) fn unmet_tool(&self) -> Option<String> {
        let mut required = self
            .tools
            .iter()
            .filter(|tool| tool.grant.map_or(tool.name == VERDICT, |grant| grant.required));
        required.find(|tool| !self.met.contains(&tool.name)).map(|tool| tool.name.clone())
    }
}
