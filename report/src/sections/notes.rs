//! What a reader must know before trusting the figures.

use std::collections::{BTreeMap, HashSet};

use brink_common::{RunId, counted};
use rayon::prelude::*;

use super::{MOST_METHODS, MOST_SWEEPS};
use crate::interval::Centre;
use crate::options::Spread;
use crate::study::{MIXED_MARK, Study, disagree, has_failed};

/// Below this many seeds a bare bootstrap is far from its stated coverage.
const FEW_SEEDS: usize = 10;

pub fn warnings(study: &Study<'_>) -> Vec<String> {
    let cells = || study.methods.iter().flat_map(|method| &method.cells);
    let runs: HashSet<_> = cells().flat_map(|cell| &cell.point.runs).map(|(_, id)| id).collect();
    let unfinished = runs.iter().filter(|id| !study.surveys.iter().any(|s| s.has_finished(id)));
    let failed = unfinished.clone().filter(|id| has_failed(study.surveys, id));
    let (unfinished, failed) = (unfinished.count(), failed.count());
    let seeds = || cells().map(|cell| cell.runs.len()).filter(|&seeds| seeds > 0);
    let (least, most) = (seeds().min().unwrap_or(usize::MAX), seeds().max().unwrap_or(0));
    let (options, all) = (study.options, counted(runs.len(), "run"));

    let mut builds: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    let mut distinct = Vec::new();
    for method in &study.methods {
        for build in method.builds() {
            builds.entry((&build.version, &build.fingerprint)).or_default().push(&method.label);
            distinct.extend(Some(build).filter(|build| !distinct.contains(build)));
        }
    }
    let made = builds.iter().map(|((version, fingerprint), labels)| {
        format!(
            "{version} ({fingerprint}): {}",
            labels[..labels.len().min(MOST_METHODS)].join(", ")
        )
    });
    let made = made.collect::<Vec<_>>().join("; ");

    let baseline = study.baseline();
    let unpaired =
        study.methods.iter().filter(|it| !it.reference().pairs_with(baseline.reference()));
    let unpaired: Vec<&str> =
        unpaired.map(|method| method.label.as_str()).take(MOST_METHODS).collect();
    let damage = damage(study, &runs);

    let notes = [
        (
            !damage.is_empty(),
            format!(
                "Damaged: {} of {all}, such as this: {}. `brink status` names them all, and `brink \
                 resume` trains the listed ones again.",
                damage.len(),
                damage.first().map_or("", String::as_str)
            ),
        ),
        (
            !unpaired.is_empty(),
            format!(
                "Other episodes: {} did not meet the episodes that {} did, so no paired difference \
                 is given between them.",
                unpaired.join(", "),
                baseline.label
            ),
        ),
        (
            unfinished > failed,
            format!(
                "Unfinished: {} of {all}. Only the learning curves include those, as far as they \
                 have come.",
                unfinished - failed
            ),
        ),
        (
            failed > 0,
            format!(
                "Failed: {failed} of {all}. Leaving them out may flatter their methods: {}.",
                failures(study)
            ),
        ),
        (
            most == 1,
            "One seed: there is no interval over seeds, and no difference is shown to be real."
                .into(),
        ),
        (
            options.spread == Spread::Bootstrap && (2..FEW_SEEDS).contains(&least.max(2)),
            format!(
                "A bare percentile bootstrap over fewer than {FEW_SEEDS} seeds is too narrow: over \
                 3, its \"95%\" interval holds the truth about 75% of the time. Paired differences \
                 keep the wider interval."
            ),
        ),
        (
            options.centre == Centre::InterquartileMean && least < 4,
            "The interquartile mean of fewer than 4 seeds is their plain mean.".into(),
        ),
        (
            disagree(&distinct),
            format!(
                "Mixed builds: these runs were not all made by one build of Brink. {MIXED_MARK} \
                 marks a method whose own runs mix them. {made}."
            ),
        ),
        (
            study.methods.len() > MOST_METHODS,
            format!("Only the first {MOST_METHODS} methods are drawn; pick others with --method."),
        ),
        (
            study.experiment.sweeps.len() > MOST_SWEEPS,
            format!("Only the first {MOST_SWEEPS} sweeps are shown; results.csv has every run."),
        ),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
}

/// The points at which seeds have failed, each with how many.
fn failures(study: &Study<'_>) -> String {
    let cells =
        study.methods.iter().flat_map(|method| method.cells.iter().map(move |cell| (method, cell)));
    let failures = cells.filter(|(_, cell)| cell.failed_seeds > 0).map(|(method, cell)| {
        let settings = cell.describe(study.keys.iter().copied());
        let place = if settings.is_empty() { settings } else { format!(" at {settings}") };
        let seeds = counted(cell.point.runs.len(), "seed");
        format!("{} of {seeds} of {}{place}", cell.failed_seeds, method.label)
    });
    failures.take(MOST_METHODS).collect::<Vec<_>>().join("; ")
}

/// What is wrong with each finished run that is not as it was stored, in alphabetical order.
fn damage(study: &Study<'_>, runs: &HashSet<&RunId>) -> Vec<String> {
    let of_run = |id: &&RunId| {
        let survey = study.surveys.iter().find(|survey| survey.has_finished(id))?;
        survey.damage(id).unwrap_or_else(|error| Some(error.to_string()))
    };
    let mut damage: Vec<String> = runs.par_iter().filter_map(of_run).collect();
    damage.sort();
    damage
}

/// How the intervals are made.
pub fn method_note(study: &Study<'_>) -> String {
    let options = study.options;
    let unless = match study.experiment.notes.is_empty() {
        true => "",
        false => ", unless a note at the top says otherwise",
    };
    let classical = match options.centre {
        Centre::Mean => "Student's interval",
        Centre::InterquartileMean => "Yuen's interval for a trimmed mean",
    };
    let over_seeds = match options.spread {
        Spread::Bootstrap => "a seeded percentile bootstrap alone".to_string(),
        Spread::Widened | Spread::Episodes => format!(
            "a seeded percentile bootstrap, widened to hold {classical}, since a bootstrap of a \
             few seeds is far too narrow"
        ),
    };
    format!(
        "A run's figure is its mean over evaluation episodes that it never trained on{unless}. \
         A 95% interval over seeds is {over_seeds}. An interval of paired differences always holds \
         Student's, and is not corrected for the number of comparisons. A band or whisker that \
         leaves its chart is cut at the edge; the CSV files have its ends."
    )
}
