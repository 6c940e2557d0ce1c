//! The picture of one episode: its map, who did what in each slot, and the scenario's gauges.

use brink_common::counted;
use brink_common::picture::{Gauge, Picture};

use super::axis::{Axis, Frame, PlotArea, Tick, X_AXIS_HEIGHT, extent, padded};
use super::legend::LegendEntry;
use super::style::{Colour, GREY, INK, PALETTE, PAPER, Style};
use super::{Anchor, Canvas, MARGIN, Pen, Xy, font};
use crate::text::capitalised;

const WIDTH: f64 = 420.0;
const LEFT: f64 = 44.0;
const RIGHT: f64 = WIDTH - 10.0;
const MAP_SIZE: f64 = 250.0;
const GAUGE_HEIGHT: f64 = 52.0;
/// The timeline shows at most this many agents. If there are more, the map numbers none of them.
const MAX_LANES: usize = 60;
const FAINT: Colour = 0xc4c4c4;

/// Returns a choice's colour. The first choice, which involves no server, is grey.
fn choice_colour(choice: usize) -> Colour {
    choice.checked_sub(1).map_or(0xb0b0b0, |index| PALETTE[index % PALETTE.len()])
}

/// A line of the map's legend.
struct MapLegendEntry {
    label: String,
    style: Style,
    /// The width of a link's line. An entry without one shows the style's marker.
    line_width: Option<f64>,
}

impl MapLegendEntry {
    fn marker(label: String, style: Style) -> Self {
        Self { label, style, line_width: None }
    }

    fn line(label: String, colour: Colour, width: f64) -> Self {
        Self { label, style: Style::dot(colour, false), line_width: Some(width) }
    }
}

/// Returns the picture as an SVG file.
pub fn picture_svg(picture: &Picture, title: &str) -> String {
    let mut canvas = Canvas::new(WIDTH);
    canvas.text([WIDTH / 2.0, 10.0], &font::elide(title, WIDTH - 2.0 * MARGIN), Anchor::Middle);
    let mut top = draw_map(&mut canvas, picture, 22.0);
    top = draw_timeline(&mut canvas, picture, top + 6.0);
    for gauge in &picture.gauges {
        top = draw_gauge(&mut canvas, gauge, picture.timeline.len(), top + 6.0);
    }
    canvas.height = top + MARGIN;
    canvas.to_svg(title)
}

/// Draws the map downwards from `top`, and returns where it ends.
fn draw_map(canvas: &mut Canvas, picture: &Picture, top: f64) -> f64 {
    let Picture { agent, agent_xy_m, servers, relays, timeline, .. } = picture;
    let relay_xy_m = relays.iter().flat_map(|relays| &relays.xy_m);
    let sites = agent_xy_m
        .iter()
        .chain(relay_xy_m.clone())
        .chain(servers.iter().map(|server| &server.xy_m));
    let site_range = |dimension: usize| padded(extent(sites.clone().map(|xy| xy[dimension])), 0.07);
    let x_range = site_range(0);
    let y_range = site_range(1);
    // Both axes cover the same distance, so that the map is to scale.
    let half_side = (x_range[1] - x_range[0]).max(y_range[1] - y_range[0]) / 2.0;
    let axis = |title, [low, high]: [f64; 2]| {
        Axis::new(title, [-half_side, half_side].map(|offset| f64::midpoint(low, high) + offset), 7)
    };
    let area = PlotArea { left: LEFT, right: LEFT + MAP_SIZE, top, bottom: top + MAP_SIZE };
    let frame = Frame::draw(canvas, axis("x (m)", x_range), axis("y (m)", y_range), area);

    let agent_style = Style::dot(INK, false);
    let mut legend = vec![MapLegendEntry::marker(agent.to_string(), agent_style)];
    if let Some(relays) = relays {
        for (&from, serving) in agent_xy_m.iter().zip(&relays.serving).take(MAX_LANES) {
            for &relay in serving {
                let ends = [from, relays.xy_m[relay]].map(|xy| frame.project(xy));
                canvas.line(ends, Pen::solid(FAINT, 0.5));
            }
        }
        relay_xy_m.for_each(|&xy| canvas.marker(frame.project(xy), Style::triangle(GREY)));
        legend.push(MapLegendEntry::marker(relays.name.to_string(), Style::triangle(GREY)));
        legend.push(MapLegendEntry::line(format!("serves the {agent}"), FAINT, 0.5));
    }
    for (index, &from) in agent_xy_m.iter().enumerate() {
        let choices = timeline.iter().filter_map(|slot| *slot.get(index)?);
        for server in servers {
            let offloads = choices.clone().filter(|&choice| choice == server.choice).count();
            if offloads > 0 {
                let fraction = offloads as f64 / choices.clone().count() as f64;
                let pen = Pen::solid(choice_colour(server.choice), link_width(fraction));
                canvas.line([from, server.xy_m].map(|xy| frame.project(xy)), pen);
            }
        }
    }
    for server in servers {
        let at = frame.project(server.xy_m);
        let style = Style::square(choice_colour(server.choice));
        canvas.sized_marker(at, Style::square(PAPER), 5.7);
        canvas.sized_marker(at, style, 4.5);
        legend.push(MapLegendEntry::marker(server.name.clone(), style));
    }
    let agents: Vec<Xy> = agent_xy_m.iter().map(|&xy| frame.project(xy)).collect();
    agents.iter().for_each(|&at| canvas.marker(at, agent_style));
    if agents.len() <= MAX_LANES {
        draw_agent_numbers(
            canvas,
            &agents,
            servers.iter().map(|server| frame.project(server.xy_m)).collect(),
        );
    }
    legend.truncate(18);
    for (fraction, label) in [(1.0, "offloads in every busy slot"), (0.25, "in a quarter of them")]
    {
        let colour = servers.first().map_or(GREY, |server| choice_colour(server.choice));
        legend.push(MapLegendEntry::line(label.to_string(), colour, link_width(fraction)));
    }
    for (line, MapLegendEntry { label, style, line_width }) in legend.into_iter().enumerate() {
        let x = LEFT + MAP_SIZE + 16.0;
        let y = top + 6.0 + 12.0 * line as f64;
        match line_width {
            Some(width) => {
                canvas.line([[x - 6.0, y], [x + 6.0, y]], Pen::solid(style.colour, width))
            }
            None => canvas.sized_marker([x, y], style, 2.6),
        }
        canvas.text([x + 10.0, y], &label, Anchor::Start);
    }
    top + MAP_SIZE + X_AXIS_HEIGHT
}

/// Writes each agent's number on the side of it that is furthest from all else.
fn draw_agent_numbers(canvas: &mut Canvas, agents: &[Xy], mut occupied: Vec<Xy>) {
    const OFFSETS: [Xy; 8] =
        [[8., 0.], [-8., 0.], [0., 7.], [0., -7.], [6., 6.], [6., -6.], [-6., 6.], [-6., -6.]];
    occupied.extend(agents);
    for (index, &agent @ [x, y]) in agents.iter().enumerate() {
        let clearance = |[x, y]: Xy| {
            let others = occupied.iter().filter(|&&other| other != agent);
            others.map(|other| libm::hypot(other[0] - x, other[1] - y)).fold(f64::MAX, f64::min)
        };
        let sides = OFFSETS.iter().map(|[dx, dy]| [x + dx, y + dy]);
        let at = sides.max_by(|&a, &b| clearance(a).total_cmp(&clearance(b))).unwrap_or(agent);
        canvas.text(at, &index.to_string(), Anchor::Middle);
        occupied.push(at);
    }
}

/// Returns the width of the line to a server that gets this fraction of an agent's busy slots.
fn link_width(fraction: f64) -> f64 {
    0.15 + 2.0 * fraction
}

fn slot_axis(title: &str, slots: usize) -> Axis {
    Axis::new(title, [-0.5, slots as f64 - 0.5], 11).with_integer_ticks()
}

/// Draws a lane of choices for each agent, downwards from `top`, and returns where it ends.
fn draw_timeline(canvas: &mut Canvas, picture: &Picture, top: f64) -> f64 {
    let agents = picture.agent_xy_m.len();
    let slots = picture.timeline.len();
    let choices = picture.choices.iter().enumerate();
    let entries: Vec<_> = choices
        .map(|(choice, name)| LegendEntry::marker(name, Style::square(choice_colour(choice))))
        .collect();
    let top = canvas.legend(&entries, top) + 2.0;
    let lanes = agents.min(MAX_LANES);
    let bottom = top + (5.0 * lanes as f64).max(90.0);
    let title = match lanes < agents {
        true => format!("The first {lanes} of {}", counted(agents, picture.agent)),
        false => capitalised(picture.agent),
    };
    // Agent 0 is at the top.
    let step = lanes.div_ceil(12).max(1);
    let tick = |lane: usize| Tick { value: -(lane as f64), label: lane.to_string() };
    let ticks = (0..lanes).step_by(step).map(tick).collect();
    let y = Axis::new(&title, [0.5 - lanes as f64, 0.5], 2).with_ticks(ticks);
    let area = PlotArea { left: LEFT, right: RIGHT, top, bottom };
    let frame = Frame::draw(canvas, slot_axis("Slot", slots), y, area);
    for lane in 0..lanes {
        let history: Vec<_> = picture.timeline.iter().map(|slot| *slot.get(lane)?).collect();
        let lane_edges = [0.4, -0.4].map(|edge| frame.y.project(edge - lane as f64));
        let mut start = -0.5;
        for streak in history.chunk_by(|a, b| a == b) {
            let end = start + streak.len() as f64;
            if let Some(choice) = streak[0] {
                canvas.rectangle(
                    [start, end].map(|x| frame.x.project(x)),
                    lane_edges,
                    choice_colour(choice),
                );
            }
            start = end;
        }
    }
    bottom + X_AXIS_HEIGHT
}

/// Draws a gauge's readings as steps, downwards from `top`, and returns where it ends.
fn draw_gauge(canvas: &mut Canvas, gauge: &Gauge, slots: usize, top: f64) -> f64 {
    let style = |choice: Option<usize>| Style::dot(choice.map_or(INK, choice_colour), false);
    let entries = gauge
        .readings
        .iter()
        .map(|reading| LegendEntry::line(&reading.name, style(reading.choice)));
    let top = canvas.legend(&entries.collect::<Vec<_>>(), top) + 2.0;
    let values = gauge.readings.iter().flat_map(|reading| reading.by_slot.iter().copied());
    let [low, high] = extent(values.chain([0.0]));
    let y = Axis::new(gauge.name, [low, padded([low, high], 0.08)[1]], 5);
    let area = PlotArea { left: LEFT, right: RIGHT, top, bottom: top + GAUGE_HEIGHT };
    let frame = Frame::draw(canvas, slot_axis("", slots), y, area);
    for reading in &gauge.readings {
        let steps = reading.by_slot.iter().enumerate().flat_map(|(slot, &value)| {
            [-0.5, 0.5].map(|edge| frame.project([slot as f64 + edge, value]))
        });
        let width = if slots > 100 { 0.5 } else { 1.1 };
        canvas.line(steps.collect::<Vec<_>>(), Pen::solid(style(reading.choice).colour, width));
    }
    top + GAUGE_HEIGHT + 12.0
}
