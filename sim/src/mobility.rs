//! Straight walks that bounce off the walls of a square, which keeps an even spread even.

use std::f64::consts::TAU;

use crate::random::Rng;

#[derive(Debug, Default)]
pub(crate) struct Walks {
    /// Each walker's start and its step in a slot, in metres. Empty if nobody moves.
    courses: Vec<[[f64; 2]; 2]>,
    /// The square's low corner and its side.
    corner_m: [f64; 2],
    side_m: f64,
}

impl Walks {
    /// `step_m` is the uniform range of the way that a walker covers in a slot.
    pub fn draw(
        starts: impl Iterator<Item = [f64; 2]>,
        step_m: [f64; 2],
        (corner_m, side_m): ([f64; 2], f64),
        mut rng: Rng,
    ) -> Self {
        let course = |start| {
            let (length, (sin, cos)) = (rng.between(step_m), libm::sincos(TAU * rng.unit()));
            [start, [length * cos, length * sin]]
        };
        let courses = if step_m[1] > 0.0 { starts.map(course).collect() } else { Vec::new() };
        Self { courses, corner_m, side_m }
    }

    pub fn are_still(&self) -> bool {
        self.courses.is_empty()
    }

    pub fn positions(&self, slot: usize) -> impl Iterator<Item = [f64; 2]> {
        self.courses.iter().map(move |[start, step]| {
            [0, 1].map(|axis| {
                let unfolded = start[axis] - self.corner_m[axis] + slot as f64 * step[axis];
                let lap = unfolded.rem_euclid(2.0 * self.side_m);
                self.corner_m[axis] + self.side_m - (lap - self.side_m).abs()
            })
        })
    }
}

pub(crate) fn distance_m(from: [f64; 2], to: [f64; 2]) -> f64 {
    let (x, y) = (from[0] - to[0], from[1] - to[1]);
    (x * x + y * y).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walker_bounces_off_each_wall() {
        let walks =
            Walks { courses: vec![[[3.0, 0.0], [4.0, -3.0]]], corner_m: [-5.0; 2], side_m: 10.0 };
        let path: Vec<_> = (0..5).flat_map(|slot| walks.positions(slot)).collect();
        assert_eq!(path, [[3.0, 0.0], [3.0, -3.0], [-1.0, -4.0], [-5.0, -1.0], [-1.0, 2.0]]);
    }

    #[test]
    fn an_even_spread_stays_even() {
        let mut rng = Rng::new(&[1]);
        let starts = (0..100_000).map(|_| [rng.unit(), rng.unit()]);
        let walks = Walks::draw(starts, [0.0, 0.3], ([0.0; 2], 1.0), Rng::new(&[2]));
        // The mean distance from a square's centre is (√2 + asinh 1) / 6 of its side.
        for slot in [1, 7, 1000] {
            let total: f64 = walks.positions(slot).map(|xy| distance_m(xy, [0.5; 2])).sum();
            assert!((total / 1e5 - 0.3826).abs() < 0.002, "{total}");
        }
    }
}
