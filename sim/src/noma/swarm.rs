//! Particle swarm optimisation over a box.

use crate::random::Rng;

const PARTICLES: usize = 20;
const ITERATIONS: usize = 30;
/// In the first and the last iteration.
const INERTIA: [f32; 2] = [0.9, 0.4];
/// Towards a particle's own best position, and towards the swarm's.
const PULL: f32 = 1.5;

#[derive(Debug, Default)]
struct Particle {
    position: Vec<f32>,
    velocity: Vec<f32>,
    best: Vec<f32>,
    least_cost: f64,
}

#[derive(Debug, Default)]
pub struct Swarm {
    particles: [Particle; PARTICLES],
    best: Vec<f32>,
}

impl Swarm {
    /// The cheapest point of [-1, 1]^`dimensions` that the swarm finds.
    pub fn minimise(
        &mut self,
        dimensions: usize,
        rng: &mut Rng,
        mut cost_of: impl FnMut(&[f32]) -> f64,
    ) -> &[f32] {
        for particle in &mut self.particles {
            particle.position.clear();
            particle.position.resize_with(dimensions, || rng.between([-1.0, 1.0]) as f32);
            particle.velocity.clear();
            particle.velocity.resize(dimensions, 0.0);
            particle.best.clone_from(&particle.position);
            particle.least_cost = cost_of(&particle.position);
        }
        self.share_best();
        for iteration in 0..ITERATIONS {
            let progress = iteration as f32 / (ITERATIONS - 1) as f32;
            let inertia = INERTIA[0] + (INERTIA[1] - INERTIA[0]) * progress;
            for particle in &mut self.particles {
                particle.fly(inertia, &self.best, rng);
                let cost = cost_of(&particle.position);
                if cost < particle.least_cost {
                    particle.least_cost = cost;
                    particle.best.clone_from(&particle.position);
                }
            }
            self.share_best();
        }
        &self.best
    }

    fn share_best(&mut self) {
        let leader = self.particles.iter().min_by(|a, b| a.least_cost.total_cmp(&b.least_cost));
        self.best.clone_from(&leader.expect("a swarm has particles").best);
    }
}

impl Particle {
    fn fly(&mut self, inertia: f32, swarm_best: &[f32], rng: &mut Rng) {
        let motion = self.position.iter_mut().zip(&mut self.velocity);
        for ((position, velocity), (own, swarm)) in motion.zip(self.best.iter().zip(swarm_best)) {
            let pull =
                rng.unit() as f32 * (own - *position) + rng.unit() as f32 * (swarm - *position);
            *velocity = inertia * *velocity + PULL * pull;
            *position = (*position + *velocity).clamp(-1.0, 1.0);
        }
    }
}
