//! A baseline from episodes that were played in the same world. Luck that they share, such as a
//! burst of arrivals, then drops out of the advantages. No episode's own actions enter its
//! baseline, so the gradient stays unbiased.

use brink_nn::{Array, Backend};

/// Each row of `advantages` less the mean of its siblings'. Rows run over the `episodes` of an
/// update, once for each judge, and every `per_world` in a row are siblings.
pub(super) fn less_siblings<B: Backend>(
    backend: &B,
    advantages: &Array<B>,
    episodes: usize,
    per_world: usize,
) -> Array<B> {
    let rows = advantages.row_count();
    (1..per_world.min(episodes)).fold(advantages.clone(), |rest, shift| {
        let sibling = |row: usize| {
            let (episode, place) = (row % episodes, row % episodes % per_world);
            let family = per_world.min(episodes - (episode - place));
            let share = if shift < family { 1.0 / (family - 1) as f32 } else { 0.0 };
            ((row - place + (place + shift) % family) as u32, share)
        };
        let (siblings, shares) = (0..rows).map(sibling).unzip();
        let theirs = advantages.gather(&backend.upload_indices(siblings), 0..rows);
        rest - &(theirs * &backend.upload(shares, 1))
    })
}

#[cfg(test)]
mod tests {
    use brink_nn::Native;

    use super::*;

    #[test]
    fn each_episode_is_measured_against_the_others_of_its_world() {
        let less = |values: &[f32], episodes, per_world| {
            less_siblings(&Native, &Native.upload(values.into(), 1), episodes, per_world).download()
        };
        assert_eq!(less(&[1.0, 2.0, 6.0, 10.0, 14.0], 5, 3), [-3.0, -1.5, 4.5, -4.0, 4.0]);
        // Two judges of three episodes, the last of which has no sibling.
        assert_eq!(less(&[1.0, 2.0, 6.0, 10.0, 14.0, 7.0], 3, 2), [-1.0, 1.0, 6.0, -4.0, 4.0, 7.0]);
        assert_eq!(less(&[1.0, 2.0], 2, 1), [1.0, 2.0]);
    }
}
