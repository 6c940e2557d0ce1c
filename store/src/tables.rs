//! A run's CSV files.

use brink_common::{LearningCurve, TaskLatencies};
use serde::Serialize;

pub(crate) fn csv<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = impl Serialize>,
) -> Vec<u8> {
    let write = || -> Result<_, Box<dyn std::error::Error>> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        writer.write_record(header)?;
        rows.into_iter().try_for_each(|row| writer.serialize(row))?;
        Ok(writer.into_inner()?)
    };
    write().expect("rows as long as the header, written to memory")
}

pub(crate) fn curve(curve: &LearningCurve) -> Vec<u8> {
    let names = curve.names.iter().map(String::as_str);
    csv(["updates", "episodes"].into_iter().chain(names), curve.rows())
}

pub(crate) fn episode_metrics(names: &[&str], metrics: &[f64]) -> Vec<u8> {
    csv(["episode"].iter().chain(names).copied(), metrics.chunks(names.len()).enumerate())
}

pub(crate) fn task_latencies(latencies: &TaskLatencies) -> Vec<u8> {
    let TaskLatencies { slot_s, finished, unfinished } = latencies;
    let row = |(slots, survival): (usize, f64)| {
        (slots as f64 * slot_s, finished[slots], unfinished[slots], 1.0 - survival)
    };
    let rows = latencies.survival().into_iter().enumerate().map(row);
    csv(["latency_s", "finished", "unfinished", "cdf"], rows)
}
