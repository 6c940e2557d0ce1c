//! Particle swarm optimisation over a box (Kennedy and Eberhart 1995), with a linearly falling
//! inertia weight (Shi and Eberhart 1998).

use crate::random::Rng;

const PARTICLES: usize = 20;
const ITERATIONS: usize = 30;
/// The inertia weight in the first and the last iteration.
const INERTIA: [f32; 2] = [0.9, 0.4];
/// The acceleration coefficient, both towards a particle's own best position and towards the
/// swarm's.
const ACCELERATION: f32 = 1.5;

#[derive(Debug, Default)]
struct Particle {
    position: Vec<f32>,
    velocity: Vec<f32>,
    best_position: Vec<f32>,
    best_cost: f64,
}

#[derive(Debug, Default)]
pub struct ParticleSwarm {
    particles: [Particle; PARTICLES],
    best_position: Vec<f32>,
}

impl ParticleSwarm {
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
            particle.best_position.clone_from(&particle.position);
            particle.best_cost = cost_of(&particle.position);
        }
        self.update_global_best();
        for iteration in 0..ITERATIONS {
            let progress = iteration as f32 / (ITERATIONS - 1) as f32;
            let inertia = INERTIA[0] + (INERTIA[1] - INERTIA[0]) * progress;
            for particle in &mut self.particles {
                particle.step(inertia, &self.best_position, rng);
                let cost = cost_of(&particle.position);
                if cost < particle.best_cost {
                    particle.best_cost = cost;
                    particle.best_position.clone_from(&particle.position);
                }
            }
            self.update_global_best();
        }
        &self.best_position
    }

    fn update_global_best(&mut self) {
        let leader = self.particles.iter().min_by(|a, b| a.best_cost.total_cmp(&b.best_cost));
        self.best_position.clone_from(&leader.expect("a swarm has particles").best_position);
    }
}

impl Particle {
    fn step(&mut self, inertia: f32, global_best: &[f32], rng: &mut Rng) {
        let motion = self.position.iter_mut().zip(&mut self.velocity);
        for ((position, velocity), (personal, global)) in
            motion.zip(self.best_position.iter().zip(global_best))
        {
            let attraction = rng.unit() as f32 * (personal - *position)
                + rng.unit() as f32 * (global - *position);
            *velocity = inertia * *velocity + ACCELERATION * attraction;
            *position = (*position + *velocity).clamp(-1.0, 1.0);
        }
    }
}
