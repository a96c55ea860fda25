//! Fixing the version of every get, before a job's first step.

use super::check::check_resource;
use super::offers::{Offer, combine};
use crate::journal::{ChosenVersions, Failure, FixedVersions};
use crate::walk::Walk;
use futures::future::try_join_all;
use ratchetflow_plan::{Code, Error, Job, Result};
use std::collections::BTreeMap;

/// Those in `fixed` stand.
pub(crate) async fn select_versions(
    walk: &Walk,
    job: &Job,
    fixed: &FixedVersions,
) -> Result<ChosenVersions, Failure> {
    let (settled, open): (Vec<_>, Vec<_>) = job.gets.iter().partition(|(key, get)| {
        fixed.get(key).is_some_and(|chosen| chosen.resource == get.resource.name)
    });
    let resources: BTreeMap<_, _> =
        open.iter().map(|(_, get)| (&get.resource.name, &get.resource)).collect();
    let checks = resources
        .values()
        .map(|resource| check_resource(&walk.services, &walk.version, resource, None))
        .collect::<Vec<_>>();
    let found: BTreeMap<_, _> = resources.keys().zip(try_join_all(checks).await?).collect();

    let mut offers = Vec::new();
    for (key, get) in open {
        let found = if get.passed.is_empty() { found[&&get.resource.name].as_slice() } else { &[] };
        offers.push(Offer::of(&walk.services.store, job, key, get, found).await?);
    }
    offers.iter().try_for_each(Offer::require_some)?;
    let apart = || {
        Error::new(Code::NoVersion, "no versions of its resources have passed together, in one run")
    };
    let chosen =
        combine(&offers, &|offer| Box::new(offers[offer].newest_first())).ok_or_else(apart)?;
    let chosen = || offers.iter().zip(chosen.iter().copied());

    // A poll must not start the job again for what this run is about to handle.
    let taken: Vec<_> = chosen()
        .filter(|(offer, _)| offer.get.trigger)
        .map(|(offer, position)| offer.take(position))
        .collect();
    if !taken.is_empty() {
        walk.journal.sync().await;
        walk.services.store.mark_taken(&job.name, taken).await?;
    }
    let mut versions: ChosenVersions = settled
        .into_iter()
        .filter_map(|(key, _)| Some((key.clone(), fixed.get(key)?.clone())))
        .collect();
    versions.extend(chosen().map(|(offer, position)| offer.entry(position)));
    Ok(versions)
}
