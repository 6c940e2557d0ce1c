//! How a sweep trades one figure against another, such as latency against energy.

use super::sweeps::{Stop, Sweep};
use super::{Body, Exhibit, MOST_METHODS, Over, basis};
use crate::draw::paths::{self, Path};
use crate::sheet::{Sheet, numbers};
use crate::words::{phrase, title};

/// A path through more points than this says nothing.
const MOST_POINTS: usize = 40;

pub fn exhibit(sweep: &Sweep<'_>) -> Option<Exhibit> {
    let (figures @ [across, upright], &[key]) = (sweep.study.trade?, &sweep.keys[..]) else {
        return None;
    };
    let (mut data, mut drawn) = (Sheet::of_intervals(["method", key, "figure"]), Vec::new());
    for track in sweep.tracks.iter().take(MOST_METHODS).filter(|t| t.stops.len() <= MOST_POINTS) {
        let mut stops: Vec<_> = track.stops.iter().collect();
        let order = |stop: &Stop<'_>| stop.cell.number(key).unwrap_or(0.0);
        stops.sort_by(|a, b| order(a).total_cmp(&order(b)));
        let mut path =
            Path { label: track.method.label.clone(), style: track.method.style, points: vec![] };
        for cell in stops.into_iter().map(|stop| stop.cell) {
            let [Some(x), Some(y)] = figures.map(|figure| cell.interval(figure)) else { continue };
            for (figure, interval) in figures.into_iter().zip([x, y]) {
                data.rows.push(numbers([&path.label, &cell.text(key), figure], &interval));
            }
            path.points.push([x, y]);
        }
        drawn.extend((!path.points.is_empty()).then_some(path));
    }
    let intervals = drawn.iter().flat_map(|path| path.points.iter().flatten());
    (!drawn.is_empty()).then(|| Exhibit {
        name: format!("{}-trade", sweep.name),
        title: format!("{} against {}, as {} changes", title(upright), phrase(across), phrase(key)),
        caption: basis(sweep.study.options, Over::Chosen, intervals),
        body: Body::Figure(paths::chart(&drawn, [&title(across), &title(upright)])),
        data,
    })
}
