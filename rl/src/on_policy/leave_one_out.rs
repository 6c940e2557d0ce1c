//! A leave-one-out baseline (Kool et al. 2019) from episodes that were played in the same world.
//!
//! Luck that they share, such as a burst of arrivals, then drops out of the advantages. No episode's
//! own actions enter its baseline, so the gradient stays unbiased.

use brink_nn::{Array, Backend};

/// Subtracts from each row of `advantages` the mean of the other rows of its world. Rows run over
/// the `episodes` of an update, once for each agent, and `per_world` consecutive ones share a world.
pub(super) fn subtract_baseline<B: Backend>(
    backend: &B,
    advantages: &Array<B>,
    episodes: usize,
    per_world: usize,
) -> Array<B> {
    let rows = advantages.row_count();
    (1..per_world.min(episodes)).fold(advantages.clone(), |remainder, shift| {
        let other_and_weight = |row: usize| {
            let episode = row % episodes;
            let index_in_world = episode % per_world;
            // The update's last world may have fewer episodes.
            let world_size = per_world.min(episodes - (episode - index_in_world));
            let weight = if shift < world_size { 1.0 / (world_size - 1) as f32 } else { 0.0 };
            ((row - index_in_world + (index_in_world + shift) % world_size) as u32, weight)
        };
        let (others, weights) = (0..rows).map(other_and_weight).unzip();
        let others = advantages.gather(&backend.upload_indices(others), 0..rows);
        remainder - &(others * &backend.upload(weights, 1))
    })
}

#[cfg(test)]
mod tests {
    use brink_nn::Native;

    use super::*;

    #[test]
    fn each_episode_is_measured_against_the_others_of_its_world() {
        let less = |values: &[f32], episodes, per_world| {
            let advantages = Native.upload(values.into(), 1);
            subtract_baseline(&Native, &advantages, episodes, per_world).download()
        };
        assert_eq!(less(&[1.0, 2.0, 6.0, 10.0, 14.0], 5, 3), [-3.0, -1.5, 4.5, -4.0, 4.0]);
        // Two agents have three episodes, the last of which is alone in its world.
        assert_eq!(less(&[1.0, 2.0, 6.0, 10.0, 14.0, 7.0], 3, 2), [-1.0, 1.0, 6.0, -4.0, 4.0, 7.0]);
        assert_eq!(less(&[1.0, 2.0], 2, 1), [1.0, 2.0]);
    }
}
