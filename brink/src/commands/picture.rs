//! `brink simulate --picture`, which draws one episode.

use std::path::Path;

use brink_actor::{Player, render_batch};
use brink_common::{BadInput, counted};
use brink_rl::Assignment;

/// More slots than this are too thin to see.
const MAX_SLOTS: usize = 300;
/// A trace of more agents × slots than this takes too much memory.
const MAX_DECISIONS: usize = 200_000;

/// Plays the assignment's first episode and writes its picture.
pub fn draw(assignment: &Assignment, path: &Path) -> anyhow::Result<()> {
    if path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
        return Err(BadInput(format!("--picture writes SVG, not {}", path.display())).into());
    }
    let no_picture =
        || BadInput(format!("the {} scenario draws no picture", assignment.job.kind.name));
    let svg = match assignment.job.scenario.batching() {
        Some(_) => render_batch(assignment),
        None => draw_episode(assignment)?,
    };
    std::fs::write(path, svg.ok_or_else(no_picture)?)
        .map_err(|why| BadInput(format!("cannot write {}: {why}", path.display())).into())
}

fn draw_episode(assignment: &Assignment) -> anyhow::Result<Option<String>> {
    let job = &assignment.job;
    let max_slots = (MAX_DECISIONS / job.env_spec.agents()).clamp(1, MAX_SLOTS);
    let mut player = Player::new(assignment);
    let mut trace = Vec::new();
    let mut slots = 0;
    let mut record_slot = |slot, record| {
        slots += 1;
        trace.extend((slot < max_slots).then_some(record));
    };
    let episode = player.play(assignment.episodes.start, Some(&mut record_slot));
    job.check_episode(&episode, assignment.purpose).map_err(anyhow::Error::msg)?;
    let Some(picture) = player.picture(&trace) else { return Ok(player.render()) };
    let first =
        if slots > max_slots { format!("the first {max_slots} of ") } else { String::new() };
    let title = format!(
        "{} in {}, seed {}: {first}{} of episode {}",
        job.spec.text("method.algorithm").unwrap_or_default(),
        job.kind.name,
        job.spec.seed,
        counted(slots, "slot"),
        assignment.episodes.start,
    );
    Ok(Some(brink_report::picture_svg(&picture, &title)))
}
