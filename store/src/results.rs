//! `results.csv`, derived from the runs' own results.

use brink_common::experiment::{Experiment, Row};

use crate::{RunResult, Store, StoreError, Survey, tables};

pub(crate) const RESULTS: &str = "results.csv";
const MOST_WRITES: usize = 3;

impl Store {
    /// Brings `results.csv` up to date. It looks again after writing, in case it has overwritten
    /// a newer table, but not for ever: whoever keeps finishing runs will write after it.
    /// Returns what it saw last.
    pub fn refresh_results(&self) -> Result<Survey<'_>, StoreError> {
        let mut writes = 0;
        loop {
            let (experiment, survey) = (self.revision()?.experiment, self.survey()?);
            let table = survey.results_table(&experiment)?;
            if self.get(RESULTS)?.is_some_and(|stored| stored == table) {
                return Ok(survey);
            }
            self.put(RESULTS, table)?;
            writes += 1;
            if writes == MOST_WRITES {
                return Ok(survey);
            }
        }
    }
}

impl Survey<'_> {
    fn results_table(&self, experiment: &Experiment) -> Result<Vec<u8>, StoreError> {
        let swept = experiment.swept_keys();
        let cells = |row: Row<'_>, result: RunResult| {
            let settings = swept.iter().map(|key| row.method.text_at(row.point, key));
            let figures = experiment.figures.iter().map(|name| result.figures.get(name).copied());
            (
                (row.method.name.clone(), row.seed, settings.collect::<Vec<_>>()),
                (figures.collect::<Vec<_>>(), (result.train_s * 1e3).round() / 1e3),
                (
                    result.policy.clone(),
                    result.weights_sha256.clone(),
                    row.id.clone(),
                    result.is_mixed(),
                    result.devices.join("+"),
                ),
            )
        };
        let mut failure = Ok(());
        let results = experiment.rows().map_while(|row| match self.result(row.id) {
            Ok(result) => Some(result.map(|result| cells(row, result))),
            // `status` names a damaged result; it must not keep the others out of the table.
            Err(StoreError::Refused(_)) => Some(None),
            Err(error) => {
                failure = Err(error);
                None
            }
        });
        let header = (["method", "seed"].into_iter().chain(swept.iter().copied()))
            .chain(experiment.figures.iter().map(String::as_str))
            .chain(["train_s", "policy", "weights_sha256", "run", "mixed", "device"]);
        let table = tables::csv(header, results.flatten());
        failure.map(|()| table)
    }
}
