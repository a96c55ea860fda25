//! Which runs a job is due: one for its newest versions or, under `every`, one for each.

use super::check::check_resource;
use super::offers::{Offer, combine};
use crate::journal::FixedVersions;
use crate::pipeline::Version;
use crate::services::Services;
use ratchetflow_plan::{Job, Result, Selection};
use ratchetflow_store::Admission;
use std::sync::Arc;

/// The versions for one run. Starting it takes them, unless another run has by then.
#[derive(Clone, Debug, Default)]
pub struct Build {
    pub(crate) versions: FixedVersions,
    pub(crate) admission: Admission,
}

impl Build {
    /// For a run that succeeds at once, because there is no version to build.
    pub(crate) fn nothing() -> Self {
        Self { versions: FixedVersions::NothingToBuild(false), ..Self::default() }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// A poll, which has checked the job's triggers already.
    Poll,
    Demand,
    /// A demand that disregards what has been taken.
    Force,
}

pub(crate) async fn due_builds(
    services: &Arc<Services>,
    version: &Arc<Version>,
    job: &Job,
    cause: Cause,
) -> Result<Vec<Build>> {
    let mut offers = Vec::new();
    for (key, get) in job.gets.iter().filter(|(_, get)| get.trigger && cause == Cause::Poll) {
        offers.push(Offer::of(&services.store, job, key, get, &[]).await?);
    }
    if cause == Cause::Poll && !offers.iter().any(Offer::has_news) {
        return Ok(Vec::new());
    }
    // The other gets are left to the run, which checks them when its turn comes.
    offers.retain(|offer| offer.has_news() || offer.takes_every() || !offer.get.passed.is_empty());
    for (key, get) in job.gets.iter().filter(|(_, get)| !get.trigger || cause != Cause::Poll) {
        if get.version == Selection::Every {
            check_resource(services, version, &get.resource, None).await?;
        } else if get.passed.is_empty() {
            continue;
        }
        let mut offer = Offer::of(&services.store, job, key, get, &[]).await?;
        offer.versions.iter_mut().for_each(|seen| seen.is_taken &= cause != Cause::Force);
        if cause != Cause::Poll && !offer.takes_every() {
            offer.require_some()?;
        }
        offers.push(offer);
    }
    Ok(lay_out(offers, cause))
}

/// Gets under `every` advance together, and one that is exhausted repeats its newest.
fn lay_out(mut offers: Vec<Offer>, cause: Cause) -> Vec<Build> {
    let mut builds = Vec::new();
    let mut next = vec![0; offers.len()];
    loop {
        for (offer, next) in offers.iter().zip(&mut next) {
            let passed_over = offer.versions[*next..]
                .iter()
                .take_while(|seen| seen.is_taken || !offer.takes_every());
            *next += passed_over.count();
        }
        let lead = offers.iter().zip(&next).position(|(offer, next)| *next < offer.versions.len());
        let preference = |number: usize| -> Box<dyn Iterator<Item = usize>> {
            let next = next[number];
            let offer = &offers[number];
            if Some(number) == lead {
                Box::new(next..=next)
            } else {
                Box::new((next..offer.versions.len()).chain(offer.newest_first()))
            }
        };
        if let Some(chosen) =
            combine(&offers, &preference).filter(|_| lead.is_some() || cause == Cause::Poll)
        {
            builds.extend(take(&mut offers, &chosen, cause));
        }
        let Some(lead) = lead else { return builds };
        next[lead] += 1;
    }
}

/// None if there is nothing new among the chosen versions.
fn take(offers: &mut [Offer], chosen: &[usize], cause: Cause) -> Option<Build> {
    let mut takes = Vec::new();
    for (offer, position) in
        offers.iter_mut().zip(chosen).filter(|(offer, _)| offer.get.trigger || offer.takes_every())
    {
        let take = offer.take(*position);
        if !std::mem::replace(&mut offer.versions[*position].is_taken, true)
            && !takes.contains(&take)
        {
            takes.push(take);
        }
    }
    let admission = match cause {
        _ if takes.is_empty() => return None,
        Cause::Force => Admission { retakes: takes, ..Admission::default() },
        _ => Admission { takes, ..Admission::default() },
    };
    Some(Build {
        versions: FixedVersions::Some(
            offers.iter().zip(chosen).map(|(offer, position)| offer.entry(*position)).collect(),
        ),
        admission,
    })
}
