//! One episode: its map, who did what in each slot, and the scenario's gauges.

use brink_common::counted;
use brink_common::picture::{Gauge, Picture};

use super::axis::{Axis, FOOT, Frame, extent, padded};
use super::legend::Sample;
use super::style::{Colour, GREY, INK, PALETTE, PAPER, Style};
use super::{Anchor, Canvas, MARGIN, Pen, Xy, font};
use crate::words::capitalised;

const WIDTH: f64 = 420.0;
const SIDES: [f64; 2] = [44.0, WIDTH - 10.0];
const MAP: f64 = 250.0;
const GAUGE: f64 = 52.0;
/// Agents beyond these are on the map, unnumbered, but not in the timeline.
const MOST_LANES: usize = 60;
const FAINT: Colour = 0xc4c4c4;

/// The first choice is the one that involves nobody else.
fn colour(choice: usize) -> Colour {
    choice.checked_sub(1).map_or(0xb0b0b0, |index| PALETTE[index % PALETTE.len()])
}

/// The picture as an SVG file.
pub fn picture_svg(picture: &Picture, title: &str) -> String {
    let mut canvas = Canvas::new(WIDTH);
    canvas.text([WIDTH / 2.0, 10.0], &font::fitted(title, WIDTH - 2.0 * MARGIN), Anchor::Middle);
    let mut top = map(&mut canvas, picture, 22.0);
    top = timeline(&mut canvas, picture, top + 6.0);
    for gauge in &picture.gauges {
        top = readings(&mut canvas, gauge, picture.timeline.len(), top + 6.0);
    }
    canvas.height = top + MARGIN;
    canvas.to_svg(title)
}

/// Each of these draws downwards from `top`, and returns where it ends.
fn map(canvas: &mut Canvas, picture: &Picture, top: f64) -> f64 {
    let Picture { agent, agent_xy_m, servers, relays, timeline, .. } = picture;
    let relay_xy_m = relays.iter().flat_map(|relays| &relays.xy_m);
    let sites = agent_xy_m.iter().chain(relay_xy_m.clone()).chain(servers.iter().map(|s| &s.xy_m));
    let [across, up] = [0, 1].map(|axis| padded(extent(sites.clone().map(|xy| xy[axis])), 0.07));
    let half = (across[1] - across[0]).max(up[1] - up[0]) / 2.0;
    let axis = |title, [low, high]: [f64; 2]| {
        Axis::new(title, [-half, half].map(|reach| f64::midpoint(low, high) + reach), 7)
    };
    let x = (axis("x (m)", across), [SIDES[0], SIDES[0] + MAP]);
    let frame = Frame::draw(canvas, x, (axis("y (m)", up), [top, top + MAP]));

    let mut keys = vec![(agent.to_string(), Style::dot(INK, false), None)];
    if let Some(relays) = relays {
        for (&from, serving) in agent_xy_m.iter().zip(&relays.serving).take(MOST_LANES) {
            for &relay in serving {
                let ends = [from, relays.xy_m[relay]].map(|xy| frame.place(xy));
                canvas.line(ends, Pen::solid(FAINT, 0.5));
            }
        }
        relay_xy_m.for_each(|&xy| canvas.marker(frame.place(xy), Style::triangle(GREY)));
        keys.push((relays.name.to_string(), Style::triangle(GREY), None));
        keys.push((format!("serves the {agent}"), Style::dot(FAINT, false), Some(0.5)));
    }
    for (index, &from) in agent_xy_m.iter().enumerate() {
        let busy = timeline.iter().filter_map(|slot| *slot.get(index)?);
        for server in servers {
            let sent = busy.clone().filter(|&choice| choice == server.choice).count();
            if sent > 0 {
                let share = sent as f64 / busy.clone().count() as f64;
                let pen = Pen::solid(colour(server.choice), link_width(share));
                canvas.line([from, server.xy_m].map(|xy| frame.place(xy)), pen);
            }
        }
    }
    for server in servers {
        let (at, style) = (frame.place(server.xy_m), Style::square(colour(server.choice)));
        canvas.sized_marker(at, Style::square(PAPER), 5.7);
        canvas.sized_marker(at, style, 4.5);
        keys.push((server.name.clone(), style, None));
    }
    let agents: Vec<Xy> = agent_xy_m.iter().map(|&xy| frame.place(xy)).collect();
    agents.iter().for_each(|&at| canvas.marker(at, keys[0].1));
    if agents.len() <= MOST_LANES {
        number(canvas, &agents, servers.iter().map(|server| frame.place(server.xy_m)).collect());
    }
    keys.truncate(18);
    for (share, label) in [(1.0, "offloads in every busy slot"), (0.25, "in a quarter of them")] {
        let colour = servers.first().map_or(GREY, |server| colour(server.choice));
        keys.push((label.to_string(), Style::dot(colour, false), Some(link_width(share))));
    }
    for (line, (label, style, width)) in keys.into_iter().enumerate() {
        let [x, y] = [SIDES[0] + MAP + 16.0, top + 6.0 + 12.0 * line as f64];
        match width {
            Some(width) => {
                canvas.line([[x - 6.0, y], [x + 6.0, y]], Pen::solid(style.colour, width))
            }
            None => canvas.sized_marker([x, y], style, 2.6),
        }
        canvas.text([x + 10.0, y], &label, Anchor::Start);
    }
    top + MAP + FOOT
}

/// Writes each agent's number on the side of it that is furthest from all else.
fn number(canvas: &mut Canvas, agents: &[Xy], mut taken: Vec<Xy>) {
    const AROUND: [Xy; 8] =
        [[8., 0.], [-8., 0.], [0., 7.], [0., -7.], [6., 6.], [6., -6.], [-6., 6.], [-6., -6.]];
    taken.extend(agents);
    for (index, &agent @ [x, y]) in agents.iter().enumerate() {
        let room = |[x, y]: Xy| {
            let others = taken.iter().filter(|&&other| other != agent);
            others.map(|other| libm::hypot(other[0] - x, other[1] - y)).fold(f64::MAX, f64::min)
        };
        let sides = AROUND.iter().map(|[dx, dy]| [x + dx, y + dy]);
        let at = sides.max_by(|&a, &b| room(a).total_cmp(&room(b))).unwrap_or(agent);
        canvas.text(at, &index.to_string(), Anchor::Middle);
        taken.push(at);
    }
}

fn link_width(share: f64) -> f64 {
    0.15 + 2.0 * share
}

fn slot_axis(title: &str, slots: usize) -> (Axis, [f64; 2]) {
    (Axis::new(title, [-0.5, slots as f64 - 0.5], 11).whole(), SIDES)
}

fn timeline(canvas: &mut Canvas, picture: &Picture, top: f64) -> f64 {
    let (agents, slots) = (picture.agent_xy_m.len(), picture.timeline.len());
    let choices = picture.choices.iter().enumerate();
    let entries: Vec<_> =
        choices.map(|(i, name)| (&**name, Sample::Marker(Style::square(colour(i))))).collect();
    let (top, lanes) = (canvas.legend(&entries, top) + 2.0, agents.min(MOST_LANES));
    let bottom = top + (5.0 * lanes as f64).max(90.0);
    let title = match lanes < agents {
        true => format!("The first {lanes} of {}", counted(agents, picture.agent)),
        false => capitalised(picture.agent),
    };
    // Agent 0 is at the top.
    let step = lanes.div_ceil(12).max(1);
    let ticks = (0..lanes).step_by(step).map(|lane| (-(lane as f64), lane.to_string())).collect();
    let y = Axis::new(&title, [0.5 - lanes as f64, 0.5], 2).with_ticks(ticks);
    let frame = Frame::draw(canvas, slot_axis("Slot", slots), (y, [top, bottom]));
    for lane in 0..lanes {
        let history: Vec<_> = picture.timeline.iter().map(|slot| *slot.get(lane)?).collect();
        let down = [0.4, -0.4].map(|edge| frame.y.place(edge - lane as f64));
        let mut start = -0.5;
        for stretch in history.chunk_by(|a, b| a == b) {
            let end = start + stretch.len() as f64;
            if let Some(choice) = stretch[0] {
                canvas.rectangle([start, end].map(|x| frame.x.place(x)), down, colour(choice));
            }
            start = end;
        }
    }
    bottom + FOOT
}

fn readings(canvas: &mut Canvas, gauge: &Gauge, slots: usize, top: f64) -> f64 {
    let style = |choice: Option<usize>| Style::dot(choice.map_or(INK, colour), false);
    let entries = gauge.readings.iter().map(|r| (&*r.name, Sample::Line(style(r.choice))));
    let top = canvas.legend(&entries.collect::<Vec<_>>(), top) + 2.0;
    let values = gauge.readings.iter().flat_map(|reading| reading.by_slot.iter().copied());
    let [low, high] = extent(values.chain([0.0]));
    let y = Axis::new(gauge.name, [low, padded([low, high], 0.08)[1]], 5);
    let frame = Frame::draw(canvas, slot_axis("", slots), (y, [top, top + GAUGE]));
    for reading in &gauge.readings {
        let steps = reading.by_slot.iter().enumerate().flat_map(|(slot, &value)| {
            [-0.5, 0.5].map(|edge| frame.place([slot as f64 + edge, value]))
        });
        let width = if slots > 100 { 0.5 } else { 1.1 };
        canvas.line(steps.collect::<Vec<_>>(), Pen::solid(style(reading.choice).colour, width));
    }
    top + GAUGE + 12.0
}
