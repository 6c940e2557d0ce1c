//! `simulate --picture`.

use std::path::Path;

use brink_actor::Player;
use brink_common::{Assignment, BadInput, counted};

/// More slots are too thin to see, and more agent-slots of trace take too much memory.
const MOST_SLOTS: usize = 300;
const MOST_DECISIONS: usize = 200_000;

/// Plays the assignment's first episode and writes its picture.
pub fn draw(assignment: &Assignment, path: &Path) -> anyhow::Result<()> {
    if path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
        return Err(BadInput(format!("--picture writes SVG, not {}", path.display())).into());
    }
    let job = &assignment.job;
    let most = (MOST_DECISIONS / job.shapes.agents).clamp(1, MOST_SLOTS);
    let (mut player, mut trace, mut slots) = (Player::new(assignment), Vec::new(), 0);
    let mut keep = |slot, record| {
        slots += 1;
        trace.extend((slot < most).then_some(record));
    };
    let played = player.play(assignment.episodes.start, Some(&mut keep));
    played.check(job, assignment.purpose).map_err(anyhow::Error::msg)?;
    let none = || BadInput(format!("the {} scenario draws no picture", job.kind.name));
    let picture = player.picture(&trace).ok_or_else(none)?;
    let first = if slots > most { format!("the first {most} of ") } else { String::new() };
    let title = format!(
        "{} in {}, seed {}: {first}{} of episode {}",
        job.spec.text("method.algorithm").unwrap_or_default(),
        job.kind.name,
        job.spec.seed,
        counted(slots, "slot"),
        assignment.episodes.start,
    );
    std::fs::write(path, brink_report::picture_svg(&picture, &title))
        .map_err(|why| BadInput(format!("cannot write {}: {why}", path.display())).into())
}
