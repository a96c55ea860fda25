//! Waits for an OAuth login, which end by themselves.

use super::Runtime;
use crate::waits::{LoginMade, LoginNeeded};
use ratchetflow_plan::Result;
use ratchetflow_store::{Answer, Millis, Wait};
use serde::Deserialize;
use serde_json::json;

/// A login may land between the server's refusal and the wait.
const LEEWAY: Millis = 1000;

impl Runtime {
    /// Ends each `login` wait whose server has been logged in to since it opened.
    pub(super) async fn end_login_waits(&self) -> Result<()> {
        for wait in self.store().open_login_waits().await? {
            if let Some(at) = self.new_login(&wait).await? {
                let response = json!(LoginMade { logged_in_at: at });
                let answer =
                    Answer { response, by: "login".into(), token_id: None, at, comment: None };
                self.store().answer(&wait, answer).await?;
            }
        }
        Ok(())
    }

    /// The time of a login that the wait's run has not tried yet.
    async fn new_login(&self, wait: &Wait) -> Result<Option<Millis>> {
        let Some(run) = self.store().run(&wait.run_id).await? else { return Ok(None) };
        let version = self.versions.get(&run.start.version).await?;
        let details = wait.question.details.clone().unwrap_or_default();
        let LoginNeeded { server, identity } =
            LoginNeeded::deserialize(details).unwrap_or_default();
        let logged_in_at = async {
            let declared = version.plan.server(&server)?;
            self.services.gate.server_for(declared, &identity)?.logged_in_at().await
        };
        let Ok(Some(at)) = logged_in_at.await else { return Ok(None) };
        let mut answers = run.waits.iter().filter_map(|wait| wait.answer.as_ref());
        let was_tried = answers.any(|answer| {
            LoginMade::deserialize(&answer.response).is_ok_and(|made| made.logged_in_at == at)
        });
        Ok((!was_tried && at > wait.opened_at - LEEWAY).then_some(at))
    }
}
