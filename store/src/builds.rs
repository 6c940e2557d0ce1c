//! Builds of Brink, and whether two of them give a run the same result.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use brink_common::{RunId, Settings};
use brink_experiment::{ALGORITHM_KEY, PYTHON_KIND};
use brink_rl::constraints::Constraint;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{RunIndex, StoreError};

/// Hashes of what small fixed jobs compute: by subject, and then by the probe's name. A subject is a
/// kind of scenario, an algorithm, or a fixed policy as [`Build::policy_subject`] names it.
pub type Probes = BTreeMap<String, BTreeMap<String, String>>;

/// Release 0.1.0 recorded no probes, so this holds what they give on its code.
static FIRST_RELEASE: LazyLock<Build> = LazyLock::new(|| {
    serde_json::from_str(include_str!("builds/0.1.0.json")).expect("it is a build")
});

/// The program that did some work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    pub version: String,
    /// A hash of the probes that it ran. Equal fingerprints give equal bits in every run.
    pub fingerprint: String,
    /// A run's records hold only those that bear on the run.
    #[serde(default)]
    pub probes: Probes,
}

impl Build {
    pub fn policy_subject(kind: &str, policy: &str) -> String {
        format!("{kind}/{policy}")
    }

    /// Lists the subjects whose probes bear on a run with these settings.
    pub fn subjects(settings: &Settings) -> Vec<String> {
        let text = |key| settings.get(key).and_then(|value| value.as_str()).unwrap_or_default();
        let kind = text("scenario.kind");
        let algorithm = text(ALGORITHM_KEY);
        let constraints = Constraint::all_in(settings);
        let limits = constraints.iter().filter_map(|constraint| constraint.limit.policy());
        let policies = limits.chain([algorithm]).map(|policy| Self::policy_subject(kind, policy));
        policies.chain([kind, algorithm].map(String::from)).collect()
    }

    /// This build as it bears on a run with these settings.
    #[must_use]
    pub fn for_run(&self, settings: &Settings) -> Self {
        let subjects = Self::subjects(settings);
        let probes = self.probes.iter().filter(|(subject, _)| subjects.contains(subject));
        Self {
            version: self.version.clone(),
            fingerprint: self.fingerprint.clone(),
            probes: probes.map(|(subject, hashes)| (subject.clone(), hashes.clone())).collect(),
        }
    }

    /// Adds the probes of a user's environment in Python.
    #[must_use]
    pub fn with_environment(mut self, probes: Probes) -> Self {
        let hash = Sha256::digest(serde_json::to_vec(&probes).expect("they are plain data"));
        self.fingerprint += &format!("-{}", hex::encode(&hash[..8]));
        self.probes.extend(probes);
        self
    }

    /// Gives a record of release 0.1.0 the probes that bear on its run.
    #[must_use]
    pub fn upgraded(self, settings: &Settings) -> Self {
        let release = &*FIRST_RELEASE;
        let Some(rest) = self.fingerprint.strip_prefix(&release.fingerprint) else { return self };
        let mut build = release.clone();
        if let Some(digest) = rest.strip_prefix('-') {
            let random_play = [("random-play".to_string(), digest.to_string())];
            build.probes.insert(PYTHON_KIND.to_string(), random_play.into());
        }
        Self { fingerprint: self.fingerprint, ..build.for_run(settings) }
    }

    /// Whether both give the same on every probe that both have run. A probe that only one has, as
    /// of a newer algorithm or key, says nothing against that.
    pub fn agrees_with(&self, other: &Self) -> bool {
        if self.probes.is_empty() || other.probes.is_empty() {
            return self.fingerprint == other.fingerprint;
        }
        self.probes.iter().all(|(subject, hashes)| {
            let theirs = |name| other.probes.get(subject)?.get(name);
            hashes.iter().all(|(name, hash)| theirs(name).is_none_or(|theirs| theirs == hash))
        })
    }
}

impl RunIndex<'_> {
    /// For each build that has worked on the run, in order: whether it agrees with `build`.
    pub fn agreement(
        &self,
        id: &RunId,
        settings: &Settings,
        build: &Build,
    ) -> Result<Vec<bool>, StoreError> {
        let kind = settings.get("scenario.kind").and_then(|kind| kind.as_str());
        // A program that lacks the run's scenario cannot have made the run.
        let has_scenario = kind.is_some_and(|kind| build.probes.contains_key(kind));
        let agrees = |earlier: Build| has_scenario && earlier.upgraded(settings).agrees_with(build);
        Ok(self.builds(id)?.into_iter().map(agrees).collect())
    }
}
