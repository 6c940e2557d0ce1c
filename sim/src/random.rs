//! Random numbers that are the same on every machine.

use rand::{Rng as _, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

/// Hashes a path of numbers, such as (seed, purpose, episode), into one seed.
pub fn derive_seed(path: &[u64]) -> u64 {
    let mix = |word| SplitMix64::seed_from_u64(word).next_u64();
    path.iter().fold(0, |seed, &word| mix(mix(seed) ^ word))
}

/// The samplers are written out so that they use `libm`, whatever features other crates enable.
#[derive(Clone, Debug)]
pub struct Rng {
    bits: Xoshiro256PlusPlus,
    spare_normal: Option<f64>,
}

impl Rng {
    /// The stream named by `path`; different paths give independent streams.
    pub fn new(path: &[u64]) -> Self {
        Self { bits: Xoshiro256PlusPlus::seed_from_u64(derive_seed(path)), spare_normal: None }
    }

    /// Uniform in [0, 1).
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.bits.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    #[inline]
    pub fn between(&mut self, [low, high]: [f64; 2]) -> f64 {
        low + (high - low) * self.unit()
    }

    /// Uniform in `0..count`.
    #[inline]
    pub fn below(&mut self, count: usize) -> usize {
        ((u128::from(self.bits.next_u64()) * count as u128) >> 64) as usize
    }

    /// Standard normal, by Marsaglia's polar method.
    pub fn normal(&mut self) -> f64 {
        if let Some(spare) = self.spare_normal.take() {
            return spare;
        }
        loop {
            let (x, y) = (self.between([-1.0, 1.0]), self.between([-1.0, 1.0]));
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                let scale = (-2.0 * libm::log(square) / square).sqrt();
                self.spare_normal = Some(y * scale);
                return x * scale;
            }
        }
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_that_differ_give_different_seeds() {
        let paths: [&[u64]; 6] = [&[0], &[0, 0], &[1, 2], &[2, 1], &[1, 2, 0], &[3]];
        let seeds: std::collections::BTreeSet<_> = paths.map(derive_seed).into();
        assert_eq!(seeds.len(), paths.len());
    }

    #[test]
    fn normals_have_the_standard_moments() {
        let mut rng = Rng::new(&[1]);
        let draws: Vec<f64> = (0..200_000).map(|_| rng.normal()).collect();
        let moment = |power| draws.iter().map(|&x| libm::pow(x, power)).sum::<f64>() / 2e5;
        assert!(moment(1.0).abs() < 0.01);
        assert!((moment(2.0) - 1.0).abs() < 0.01);
        assert!((moment(4.0) - 3.0).abs() < 0.1);
    }

    #[test]
    fn every_order_of_a_shuffle_is_equally_likely() {
        let mut rng = Rng::new(&[2]);
        let mut counts = std::collections::BTreeMap::new();
        for _ in 0..60_000 {
            let mut items = [0, 1, 2];
            rng.shuffle(&mut items);
            *counts.entry(items).or_insert(0) += 1;
        }
        assert_eq!(counts.len(), 6);
        assert!(counts.values().all(|count| (9_600..10_400).contains(count)), "{counts:?}");
    }
}
