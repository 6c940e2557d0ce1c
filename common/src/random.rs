//! Random numbers that are the same on every machine.

use rand::{Rng as _, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

/// Hashes a sequence of numbers, such as (seed, purpose, episode), into one seed.
pub fn derive_seed(words: &[u64]) -> u64 {
    let mix = |word| SplitMix64::seed_from_u64(word).next_u64();
    words.iter().fold(0, |seed, &word| mix(mix(seed) ^ word))
}

/// A xoshiro256++ generator. The samplers are written out so that they use `libm`, whatever
/// features other crates enable.
#[derive(Clone, Debug)]
pub struct Rng {
    generator: Xoshiro256PlusPlus,
    cached_normal: Option<f64>,
}

impl Rng {
    /// Creates the stream that `words` name. Different sequences give independent streams.
    pub fn new(words: &[u64]) -> Self {
        Self {
            generator: Xoshiro256PlusPlus::seed_from_u64(derive_seed(words)),
            cached_normal: None,
        }
    }

    /// Draws uniformly from [0, 1).
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.generator.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Draws uniformly from a range.
    #[inline]
    pub fn between(&mut self, [low, high]: [f64; 2]) -> f64 {
        low + (high - low) * self.unit()
    }

    /// Draws uniformly from `0..count`.
    #[inline]
    pub fn below(&mut self, count: usize) -> usize {
        ((u128::from(self.generator.next_u64()) * count as u128) >> 64) as usize
    }

    /// Draws from the standard normal distribution, by Marsaglia's polar method.
    pub fn normal(&mut self) -> f64 {
        if let Some(cached) = self.cached_normal.take() {
            return cached;
        }
        loop {
            let x = self.between([-1.0, 1.0]);
            let y = self.between([-1.0, 1.0]);
            let radius_squared = x * x + y * y;
            if radius_squared > 0.0 && radius_squared < 1.0 {
                let scale = (-2.0 * libm::log(radius_squared) / radius_squared).sqrt();
                self.cached_normal = Some(y * scale);
                return x * scale;
            }
        }
    }

    /// Shuffles `items` by the Fisher-Yates method.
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
    fn sequences_that_differ_give_different_seeds() {
        let sequences: [&[u64]; 6] = [&[0], &[0, 0], &[1, 2], &[2, 1], &[1, 2, 0], &[3]];
        let seeds: std::collections::BTreeSet<_> = sequences.map(derive_seed).into();
        assert_eq!(seeds.len(), sequences.len());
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
