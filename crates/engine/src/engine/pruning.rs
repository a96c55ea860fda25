//! Forgetting finished runs, by their age or their number.

use super::{Core, Engine};
use crate::{Result, process::sweep_workspaces};
use ratchetflow_store::{self as store, Millis};

impl Engine {
    /// A server does this by itself, at least every ten minutes.
    pub async fn prune(&self) -> Result<()> {
        self.0.prune().await
    }
}

impl Core {
    pub(super) async fn prune(&self) -> Result<()> {
        let (version, mut pruned) = (self.current().await?, 0);
        match (version.plan.settings.run_history, self.options.keep_runs) {
            (Some(0), _) | (None, None) => {}
            (Some(kept), _) => {
                for job in &version.plan.jobs {
                    pruned += self.store.prune_beyond(&job.name, kept).await?;
                }
            }
            (None, Some(age)) => {
                pruned = self.store.prune_older(store::now() - age.as_millis() as Millis).await?
            }
        }
        sweep_workspaces(self, &version).await;
        if pruned > 0 || self.is_serving() {
            self.store.sweep_artifacts().await?;
            self.store.sweep_leftovers().await?;
        }
        Ok(())
    }
}
