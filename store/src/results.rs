//! Writes `results.csv`, which is derived from the runs' own results.

use std::collections::BTreeSet;

use brink_experiment::{Experiment, Point, Row};

use crate::{RunIndex, RunResult, Store, StoreError, tables};

pub(crate) const RESULTS: &str = "results.csv";
const MAX_WRITES: usize = 3;

impl Store {
    /// Brings `results.csv` up to date. It looks again after writing, in case it has overwritten
    /// a newer table, but not for ever: whoever keeps finishing runs will write after it.
    /// It returns its last survey.
    pub fn refresh_results(&self) -> Result<RunIndex<'_>, StoreError> {
        let mut writes = 0;
        loop {
            let stored = self.revision()?.stored;
            let run_index = self.run_index()?;
            let table = run_index.results_table(&run_index.shown(&stored))?;
            if self.get(RESULTS)?.is_some_and(|stored| stored == table) {
                return Ok(run_index);
            }
            self.put(RESULTS, table)?;
            writes += 1;
            if writes == MAX_WRITES {
                return Ok(run_index);
            }
        }
    }
}

impl RunIndex<'_> {
    /// Returns how many of the point's seeds have failed.
    pub fn failed_seeds(&self, point: &Point) -> usize {
        point.runs.iter().filter(|(_, id)| self.has_failed(id)).count()
    }

    /// Columns that only some experiments have come last, so that the others keep their places.
    fn results_table(&self, experiment: &Experiment) -> Result<Vec<u8>, StoreError> {
        let swept = experiment.swept_keys();
        let mut unswept = experiment.differing_keys();
        unswept.retain(|key| !swept.contains(key));
        let has_failures = experiment.rows().any(|row| self.has_failed(row.id));
        let headline = experiment.headline();
        let validation_column = format!("validation_{headline}");
        let constraints =
            experiment.points().flat_map(|(method, point)| method.constraints_at(point));
        let limit_names: BTreeSet<String> =
            constraints.map(|constraint| constraint.name()).collect();
        let limit_columns: Vec<_> =
            limit_names.iter().flat_map(|name| [name.clone(), format!("{name}_held")]).collect();
        let header = (["method", "seed"].into_iter().chain(swept.iter().copied()))
            .chain(experiment.metrics.iter().map(String::as_str))
            .chain(["train_s", "policy", "weights_sha256", "run", "mixed", "device"])
            .chain([validation_column.as_str()])
            .chain(unswept.iter().copied())
            .chain(has_failures.then_some("failed_seeds"))
            .chain(limit_columns.iter().map(String::as_str));

        let cells = |row: Row<'_>, result: RunResult, failed_seeds: usize| {
            let texts = |keys: &[&str]| {
                Vec::from_iter(keys.iter().map(|key| row.method.text_at(row.point, key)))
            };
            let metrics = experiment.metrics.iter().map(|name| result.metrics.get(name).copied());
            let constraints = row.method.constraints_at(row.point);
            let limit_and_whether_held = |name: &String| {
                let constraint = constraints.iter().find(|constraint| constraint.name() == *name);
                let verdict = constraint.and_then(|constraint| result.verdict_on(constraint));
                verdict.map(|verdict| (verdict.limit, verdict.holds())).unzip()
            };
            // The CSV writer flattens these tuples, so their nesting only groups related columns.
            (
                (row.method.name.clone(), row.seed, texts(&swept)),
                (Vec::from_iter(metrics), (result.train_s * 1e3).round() / 1e3),
                (result.policy.clone(), result.weights_sha256.clone(), row.id.clone()),
                (
                    result.is_mixed(),
                    result.devices.join("+"),
                    result.validation.get(headline).copied(),
                ),
                (texts(&unswept), Vec::from_iter(has_failures.then_some(failed_seeds))),
                Vec::from_iter(limit_names.iter().map(limit_and_whether_held)),
            )
        };
        let rows = experiment.points().flat_map(|(method, point)| {
            let failed_seeds = self.failed_seeds(point);
            method.rows(point).map(move |row| (row, failed_seeds))
        });
        let mut failure = Ok(());
        let results = rows.map_while(|(row, failed_seeds)| match self.result(row.id) {
            Ok(result) => Some(result.map(|result| cells(row, result, failed_seeds))),
            Err(error) => {
                failure = Err(error);
                None
            }
        });
        let table = tables::csv(header, results.flatten());
        failure.map(|()| table)
    }
}
