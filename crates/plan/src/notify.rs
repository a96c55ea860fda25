//! A job's webhook.

use crate::Setting;

#[derive(Debug)]
pub struct Notify {
    pub url: Setting,
    pub allow_insecure_http: bool,
    pub secret_env: Option<String>,
    pub on: Vec<Occasion>,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Occasion {
    Waiting,
    Succeeded,
    Failed,
    Errored,
    Aborted,
    /// Stands for the four before it.
    Ended,
    TriggerFailing,
}

impl Notify {
    pub fn wants(&self, occasion: Occasion) -> bool {
        let is_end = !matches!(occasion, Occasion::Waiting | Occasion::TriggerFailing);
        self.on.contains(&occasion) || is_end && self.on.contains(&Occasion::Ended)
    }
}
