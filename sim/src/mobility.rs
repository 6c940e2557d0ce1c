//! Random-direction mobility: straight walks that reflect off the walls of a square, which keeps a
//! uniform distribution of walkers uniform.

use std::f64::consts::TAU;

use crate::random::Rng;

/// The square in which walkers stay.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Area {
    /// The corner with the lowest coordinates.
    pub corner_m: [f64; 2],
    pub side_m: f64,
}

#[derive(Debug)]
struct Walk {
    start_m: [f64; 2],
    /// The displacement in one slot.
    step_m: [f64; 2],
}

#[derive(Debug, Default)]
pub(crate) struct Mobility {
    /// Each walker's walk. The list is empty if nobody moves.
    walks: Vec<Walk>,
    area: Area,
}

impl Mobility {
    /// Draws a speed and a direction for each walker. `step_m` is the uniform range of the distance
    /// that a walker covers in a slot.
    pub fn draw(
        starts: impl Iterator<Item = [f64; 2]>,
        step_m: [f64; 2],
        area: Area,
        mut rng: Rng,
    ) -> Self {
        let draw_walk = |start_m| {
            let length = rng.between(step_m);
            let (sin, cos) = libm::sincos(TAU * rng.unit());
            Walk { start_m, step_m: [length * cos, length * sin] }
        };
        let walks = if step_m[1] > 0.0 { starts.map(draw_walk).collect() } else { Vec::new() };
        Self { walks, area }
    }

    pub fn is_static(&self) -> bool {
        self.walks.is_empty()
    }

    pub fn positions(&self, slot: usize) -> impl Iterator<Item = [f64; 2]> {
        let Area { corner_m, side_m } = self.area;
        self.walks.iter().map(move |walk| {
            [0, 1].map(|axis| {
                // Reflection folds the straight line into a triangle wave with a period of two sides.
                let unfolded =
                    walk.start_m[axis] - corner_m[axis] + slot as f64 * walk.step_m[axis];
                let phase = unfolded.rem_euclid(2.0 * side_m);
                corner_m[axis] + side_m - (phase - side_m).abs()
            })
        })
    }
}

pub(crate) fn distance_m(from: [f64; 2], to: [f64; 2]) -> f64 {
    let x = from[0] - to[0];
    let y = from[1] - to[1];
    (x * x + y * y).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walker_bounces_off_each_wall() {
        let mobility = Mobility {
            walks: vec![Walk { start_m: [3.0, 0.0], step_m: [4.0, -3.0] }],
            area: Area { corner_m: [-5.0; 2], side_m: 10.0 },
        };
        let positions: Vec<_> = (0..5).flat_map(|slot| mobility.positions(slot)).collect();
        assert_eq!(positions, [[3.0, 0.0], [3.0, -3.0], [-1.0, -4.0], [-5.0, -1.0], [-1.0, 2.0]]);
    }

    #[test]
    fn a_uniform_distribution_stays_uniform() {
        let mut rng = Rng::new(&[1]);
        let starts = (0..100_000).map(|_| [rng.unit(), rng.unit()]);
        let area = Area { corner_m: [0.0; 2], side_m: 1.0 };
        let mobility = Mobility::draw(starts, [0.0, 0.3], area, Rng::new(&[2]));
        // The mean distance from a square's centre is (√2 + asinh 1) / 6 of its side.
        for slot in [1, 7, 1000] {
            let total: f64 = mobility.positions(slot).map(|xy| distance_m(xy, [0.5; 2])).sum();
            assert!((total / 1e5 - 0.3826).abs() < 0.002, "{total}");
        }
    }
}
