//! Forgetting finished runs, by their age or their number.

use super::Runtime;
use crate::effects::workspace::sweep_workspaces;
use ratchetflow_plan::Result;
use ratchetflow_store::{self as store, Millis};

impl Runtime {
    pub(crate) async fn prune(&self) -> Result<()> {
        let version = self.versions.current().await?;
        let mut pruned = 0;
        match (version.plan.settings.run_history, self.options.keep_runs) {
            (Some(0), _) | (None, None) => {}
            (Some(kept), _) => {
                for job in &version.plan.jobs {
                    pruned += self.store().prune_beyond(&job.name, kept).await?;
                }
            }
            (None, Some(age)) => {
                pruned = self.store().prune_older(store::now() - age.as_millis() as Millis).await?
            }
        }
        sweep_workspaces(&self.services, &version).await;
        if pruned > 0 || self.is_serving() {
            self.store().sweep_artifacts().await?;
            self.store().sweep_leftovers().await?;
        }
        Ok(())
    }
}
