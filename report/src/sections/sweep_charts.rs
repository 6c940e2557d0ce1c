//! A sweep's figures: lines along a numeric key, or else a row for each setting.

use std::collections::HashSet;

use super::sweeps::{Stop, Sweep, Track};
use super::{Body, Exhibit, MOST_METHODS, Section, basis, digits_for};
use crate::draw::lines::{self, Across, Series};
use crate::draw::rows::{Mark, Row, Rows};
use crate::sheet::{Sheet, numbers};
use crate::words::{phrase, title};

/// Settings of the other keys at which lines are drawn.
const MOST_PANELS: usize = 4;
const MOST_ROWS: usize = 48;
const MOST_POINTS: usize = 500;

pub fn add(sweep: &Sweep<'_>, section: &mut Section) {
    let tracks = &sweep.tracks[..sweep.tracks.len().min(MOST_METHODS)];
    let Some(lead) = tracks.iter().rev().max_by_key(|track| track.stops.len()) else { return };
    let values =
        |key: &&str| lead.stops.iter().map(|s| s.cell.text(key)).collect::<HashSet<_>>().len();
    let is_numeric = |key: &&str| lead.stops.iter().all(|stop| stop.cell.number(key).is_some());
    let along = lead.varied.iter().copied().filter(is_numeric).rev().max_by_key(values);
    // A search over one method's keys reads best as one list.
    let is_search = tracks.len() == 1 && lead.varied.len() > 1 && lead.stops.len() <= MOST_ROWS;
    let columns = 0..sweep.figures.len();
    let Some(along) = along.filter(|_| !is_search) else {
        let most = (MOST_ROWS / tracks.len()).max(2);
        let settings = spaced(lead.stops.iter().collect(), most, &mut section.paragraphs);
        return section
            .exhibits
            .extend(columns.map(|column| dots(sweep, tracks, &settings, column)));
    };
    let others: Vec<&str> = lead.varied.iter().copied().filter(|key| *key != along).collect();
    let mut seen = HashSet::new();
    let panels = lead.stops.iter().filter(|stop| seen.insert(stop.texts(&others))).collect();
    let panels = spaced(panels, MOST_PANELS, &mut section.paragraphs);
    for column in columns {
        let exhibit = |at: &&Stop<'_>| line_chart(sweep, tracks, along, (&others, at), column);
        section.exhibits.extend(panels.iter().map(exhibit));
    }
}

/// At most `most` of the items, evenly spaced from the first to the last.
fn spaced<T: Copy>(items: Vec<T>, most: usize, notes: &mut Vec<String>) -> Vec<T> {
    let count = items.len();
    if count <= most {
        return items;
    }
    notes.push(format!("Drawn at {most} of {count} settings; the table's CSV file has them all."));
    (0..most).map(|index| items[index * (count - 1) / (most - 1)]).collect()
}

impl<'s> Track<'s> {
    /// Its stops that agree with `at` on those of `keys` that it follows.
    fn stops_at(&self, keys: &[&str], at: &Stop<'_>) -> Vec<&Stop<'s>> {
        let followed: Vec<&str> =
            keys.iter().copied().filter(|k| self.varied.contains(k)).collect();
        let wanted = at.texts(&followed);
        self.stops.iter().filter(|stop| stop.texts(&followed) == wanted).collect()
    }

    /// With the values at which it holds keys that other methods follow.
    fn label(&self, sweep: &Sweep<'_>) -> String {
        let is_followed = |key: &&str| sweep.tracks.iter().any(|track| track.varied.contains(key));
        let held =
            sweep.keys.iter().copied().filter(is_followed).filter(|k| !self.varied.contains(k));
        match self.stops[0].cell.describe(held) {
            held if held.is_empty() => self.method.label.clone(),
            held => format!("{} ({held})", self.method.label),
        }
    }
}

fn line_chart(
    sweep: &Sweep<'_>,
    tracks: &[Track<'_>],
    along: &str,
    (others, at): (&[&str], &Stop<'_>),
    column: usize,
) -> Exhibit {
    let (mut series, mut data) = (Vec::new(), Sheet::of_intervals(["method", along]));
    for track in tracks {
        let follows = track.varied.contains(&along);
        let x = |stop: &Stop<'_>| stop.cell.number(along).filter(|_| follows);
        let stops = track.stops_at(others, at).into_iter();
        let mut points: Vec<_> = stops.filter_map(|s| Some((x(s), s.intervals[column]?))).collect();
        points.sort_by(|a, b| a.0.unwrap_or(0.0).total_cmp(&b.0.unwrap_or(0.0)));
        data.rows.extend(points.iter().map(|(x, interval)| {
            let x = x.map(|x| x.to_string()).unwrap_or_default();
            numbers([track.method.label.clone(), x], interval)
        }));
        if !points.is_empty() {
            let points = spaced(points, MOST_POINTS, &mut Vec::new());
            series.push(Series { label: track.label(sweep), style: track.method.style, points });
        }
    }
    let (figure, setting) = (sweep.figures[column], at.cell.describe(others.iter().copied()));
    let suffix = if setting.is_empty() { setting } else { format!(", at {setting}") };
    let intervals = series.iter().flat_map(|series| &series.points).map(|(_, interval)| interval);
    let across = title(along) + &suffix;
    Exhibit {
        name: format!("{}-{figure}-{}", sweep.name, at.texts(others).join("-")),
        title: format!("{} against {}{suffix}", title(figure), phrase(along)),
        caption: basis(sweep.study.options, sweep.over(column), intervals),
        body: Body::Figure(lines::chart(&series, &Across::Key(&across), &title(figure))),
        data,
    }
}

fn dots(sweep: &Sweep<'_>, tracks: &[Track<'_>], settings: &[&Stop<'_>], column: usize) -> Exhibit {
    let (figure, keys) = (sweep.figures[column], &sweep.keys);
    let all = || tracks.iter().flat_map(|t| &t.stops).filter_map(|s| s.intervals[column].as_ref());
    let digits = digits_for(all());
    let mut data = Sheet::of_intervals(["method"].into_iter().chain(keys.iter().copied()));
    let mut chart = Rows { title: title(figure), ..Rows::default() };
    let heading = |label| Row { label, mark: Mark::Heading, value: String::new() };
    let phrases: Vec<_> = keys.iter().map(|key| phrase(key)).collect();
    if let [only] = tracks {
        chart.rows.push(heading(format!("{}: {}", only.method.label, phrases.join(" / "))));
    }
    for at in settings {
        let mut head = (tracks.len() > 1).then(|| heading(at.cell.describe(keys.iter().copied())));
        for track in tracks {
            let stop = track.stops_at(keys, at).into_iter().next();
            let Some((stop, interval)) = stop.zip(stop.and_then(|s| s.intervals[column])) else {
                continue;
            };
            let texts = stop.texts(keys);
            let label = match tracks {
                [_] => texts.join(" / ").replace('"', ""),
                _ => track.label(sweep),
            };
            let (mark, value) =
                (Mark::Dot(interval, track.method.style), digits.show(interval.centre));
            chart.rows.extend(head.take().into_iter().chain([Row { label, mark, value }]));
            data.rows.push(numbers([&track.method.label].into_iter().chain(&texts), &interval));
        }
    }
    Exhibit {
        name: format!("{}-{figure}", sweep.name),
        title: format!("{} by {}", title(figure), phrases.join(" and ")),
        caption: basis(sweep.study.options, sweep.over(column), all()),
        body: Body::Figure(chart.chart()),
        data,
    }
}
