//! What a reader must know before trusting the results.

use std::collections::{BTreeMap, HashSet};

use brink_common::{RunId, counted};
use brink_experiment::REPEATABLE_KEY;
use rayon::prelude::*;

use super::{MAX_METHODS, MAX_SWEEPS};
use crate::interval::CentralStatistic;
use crate::options::IntervalKind;
use crate::study::{MIXED_MARK, Study, builds_disagree, has_failed};

/// Below this many seeds a bare bootstrap is far from its stated coverage.
const FEW_SEEDS: usize = 10;

/// Returns the warnings for the top of the page and for standard error.
pub fn warnings(study: &Study<'_>) -> Vec<String> {
    let points = || study.methods.iter().flat_map(|method| &method.points);
    let runs: HashSet<_> =
        points().flat_map(|results| &results.point.runs).map(|(_, id)| id).collect();
    let all_runs = counted(runs.len(), "run");
    let mut warnings = Vec::new();

    let damage = describe_damage(study, &runs);
    if let Some(example) = damage.first() {
        warnings.push(format!(
            "Damaged: {} of {all_runs}, such as this: {example}. `brink status` names them all, \
             and `brink resume` trains the listed ones again.",
            damage.len()
        ));
    }
    warnings.extend(unpaired_warning(study));

    let without_result =
        runs.iter().filter(|id| !study.surveys.iter().any(|run_index| run_index.has_finished(id)));
    let failed = without_result.clone().filter(|id| has_failed(study.surveys, id)).count();
    let unfinished = without_result.count() - failed;
    if unfinished > 0 {
        warnings.push(format!(
            "Unfinished: {unfinished} of {all_runs}. Only the learning curves include those, as \
             far as they have come."
        ));
    }
    if failed > 0 {
        warnings.push(format!(
            "Failed: {failed} of {all_runs}. Leaving them out may flatter their methods: {}.",
            describe_failures(study)
        ));
    }

    let seed_counts = || points().map(|results| results.runs.len()).filter(|&count| count > 0);
    let min_seeds = seed_counts().min().unwrap_or(usize::MAX);
    if seed_counts().max() == Some(1) {
        warnings.push(
            "One seed: there is no interval over seeds, and no difference is shown to be real."
                .into(),
        );
    }
    if study.options.spread == IntervalKind::Bootstrap && min_seeds < FEW_SEEDS {
        warnings.push(format!(
            "A bare percentile bootstrap over fewer than {FEW_SEEDS} seeds is too narrow: over 3, \
             its \"95%\" interval holds the truth about 75% of the time. Paired differences keep \
             the wider interval."
        ));
    }
    if study.options.centre == CentralStatistic::InterquartileMean && min_seeds < 4 {
        warnings.push("The interquartile mean of fewer than 4 seeds is their plain mean.".into());
    }
    warnings.extend(mixed_builds_warning(study));

    if study.methods.len() > MAX_METHODS {
        warnings.push(format!(
            "Only the first {MAX_METHODS} methods are drawn; pick others with --method."
        ));
    }
    if study.experiment.sweeps.len() > MAX_SWEEPS {
        warnings.push(format!(
            "Only the first {MAX_SWEEPS} sweeps are shown; results.csv has every run."
        ));
    }
    warnings
}

/// Names the methods that were evaluated on other episodes than the baseline, if there are any.
fn unpaired_warning(study: &Study<'_>) -> Option<String> {
    if study.experiment.keys().contains(&REPEATABLE_KEY) {
        let reason = "the environment does not follow its seed, so no paired difference is given";
        return Some(format!("Not repeatable: {reason}."));
    }
    let baseline = study.baseline();
    let labels: Vec<&str> = study
        .methods
        .iter()
        .filter(|method| !method.reference().pairs_with(baseline.reference()))
        .map(|method| method.label.as_str())
        .take(MAX_METHODS)
        .collect();
    if labels.is_empty() {
        return None;
    }
    Some(format!(
        "Other episodes: {} did not meet the episodes that {} did, so no paired difference is \
         given between them.",
        labels.join(", "),
        baseline.label
    ))
}

/// Says which build made which methods' runs, if any two of the builds disagree.
fn mixed_builds_warning(study: &Study<'_>) -> Option<String> {
    let mut labels_by_build: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    let mut distinct_builds = Vec::new();
    for method in &study.methods {
        for build in method.builds() {
            let key = (&build.version, &build.fingerprint);
            labels_by_build.entry(key).or_default().push(&method.label);
            if !distinct_builds.contains(&build) {
                distinct_builds.push(build);
            }
        }
    }
    if !builds_disagree(&distinct_builds) {
        return None;
    }
    let descriptions = labels_by_build.iter().map(|((version, fingerprint), labels)| {
        let labels = labels[..labels.len().min(MAX_METHODS)].join(", ");
        format!("{version} ({fingerprint}): {labels}")
    });
    Some(format!(
        "Mixed builds: these runs were not all made by one build of Brink. {MIXED_MARK} marks a \
         method whose own runs mix them. {}.",
        descriptions.collect::<Vec<_>>().join("; ")
    ))
}

/// Lists the points at which seeds have failed, each with how many.
fn describe_failures(study: &Study<'_>) -> String {
    let points = study
        .methods
        .iter()
        .flat_map(|method| method.points.iter().map(move |results| (method, results)));
    let failures =
        points.filter(|(_, results)| results.failed_seeds > 0).map(|(method, results)| {
            let settings = results.describe_settings(study.table_keys.iter().copied());
            let suffix = if settings.is_empty() { settings } else { format!(" at {settings}") };
            let seeds = counted(results.point.runs.len(), "seed");
            format!("{} of {seeds} of {}{suffix}", results.failed_seeds, method.label)
        });
    failures.take(MAX_METHODS).collect::<Vec<_>>().join("; ")
}

/// Says what is wrong with each finished run that is not as it was stored, in alphabetical order.
fn describe_damage(study: &Study<'_>, runs: &HashSet<&RunId>) -> Vec<String> {
    let damage_of = |id: &&RunId| {
        let run_index = study.surveys.iter().find(|run_index| run_index.has_finished(id))?;
        run_index.damage(id).unwrap_or_else(|error| Some(error.to_string()))
    };
    let mut damage: Vec<String> = runs.par_iter().filter_map(damage_of).collect();
    damage.sort();
    damage
}

/// Returns the page's footnote, which says how the intervals are made.
pub fn statistics_note(study: &Study<'_>) -> String {
    let options = study.options;
    let unless = match study.experiment.notes.is_empty() {
        true => "",
        false => ", unless a note at the top says otherwise",
    };
    let parametric_interval = match options.centre {
        CentralStatistic::Mean => "Student's interval",
        CentralStatistic::InterquartileMean => "Yuen's interval for a trimmed mean",
    };
    let over_seeds = match options.spread {
        IntervalKind::Bootstrap => "a seeded percentile bootstrap alone".to_string(),
        IntervalKind::Widened | IntervalKind::Episodes => format!(
            "a seeded percentile bootstrap, widened to hold {parametric_interval}, since a bootstrap of a \
             few seeds is far too narrow"
        ),
    };
    format!(
        "A run's metric is its mean over evaluation episodes that it never trained on{unless}. \
         A 95% interval over seeds is {over_seeds}. An interval of paired differences always holds \
         Student's, and is not corrected for the number of comparisons. A band or whisker that \
         leaves its chart is cut at the edge; the CSV files have its ends."
    )
}
