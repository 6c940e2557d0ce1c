//! A policy's distribution over actions, which every algorithm and the rollouts share.
//!
//! A continuous head is a Gaussian around the tanh of its outputs. A categorical head is the softmax
//! of its outputs over the choices that the action mask allows.

mod actions;
mod sampler;
mod squashed;

use std::cell::OnceCell;

use brink_common::random::Rng;
use brink_nn::{Array, Backend, Var};

use crate::{ActorLayout, HeadColumns, OutputForm};
pub(crate) use actions::encode;
pub use actions::{Actions, HeadActions};
pub use sampler::Sampler;
pub use squashed::SoftSample;

/// The constant ½·ln 2π in a Gaussian's log-density.
const HALF_LN_2PI: f32 = 0.918_938_5;
/// What a mask adds to the logit of a forbidden choice. Its probability is then exactly 0, and
/// unlike with −∞, so is its term p·log p in the entropy.
pub const FORBIDDEN_LOGIT: f32 = -1e9;

/// The distributions of a batch of decisions. Methods that return a column sum over the heads.
pub struct ActionDistribution<'n, B: Backend> {
    heads: Vec<HeadDistribution<'n, B>>,
}

enum HeadDistribution<'n, B: Backend> {
    /// A deterministic policy has no `log_std`.
    Gaussian {
        mean: Var<'n, B>,
        before_tanh: Var<'n, B>,
        log_std: Option<Var<'n, B>>,
    },
    Categorical(Categorical<'n, B>),
}

struct Categorical<'n, B: Backend> {
    logits: Var<'n, B>,
    log_probs: OnceCell<Var<'n, B>>,
}

/// TD3's noise on the continuous actions of a target policy.
#[derive(Clone, Copy, Debug)]
pub struct Smoothing {
    pub std: f32,
    pub clip: f32,
}

impl<'n, B: Backend> Categorical<'n, B> {
    fn log_probs(&self) -> &Var<'n, B> {
        self.log_probs.get_or_init(|| self.logits.log_softmax())
    }

    /// Returns each choice's term of the entropy.
    fn entropy_terms(&self) -> Var<'n, B> {
        -(self.log_probs().exp() * self.log_probs())
    }

    /// Returns a one-hot sample that has the gradient of the Gumbel-softmax (Jang et al. 2017).
    fn straight_through_sample(&self, backend: &B, temperature: f32, rng: &mut Rng) -> Var<'n, B> {
        let logits = self.perturbed_logits(backend, rng);
        let one_hot = logits.detach().argmax_one_hot();
        (temperature.recip() * logits).log_softmax().exp().straight_through(one_hot)
    }

    /// Adds Gumbel noise, after which the largest logit is a sample.
    fn perturbed_logits(&self, backend: &B, rng: &mut Rng) -> Var<'n, B> {
        // Single precision would round some draws to 0 or 1, where a Gumbel is infinite.
        let uniform = |rng: &mut Rng| (rng.unit() as f32).clamp(1e-30, 1.0 - f32::EPSILON);
        &self.logits + noise(backend, &self.logits, || -libm::logf(-libm::logf(uniform(rng))))
    }
}

impl<'n, B: Backend> ActionDistribution<'n, B> {
    /// `outputs` has a network's row for each decision, and `masks` 1 for each allowed choice.
    pub fn new(layout: &ActorLayout, outputs: &Var<'n, B>, masks: Option<&Array<B>>) -> Self {
        let heads = layout.head_columns();
        let output_widths = heads.iter().map(|columns| columns.output.len());
        let log_std_widths = heads.iter().map(|columns| columns.log_std.len());
        let is_dueling = layout.form == OutputForm::Dueling;
        let widths = output_widths.chain(log_std_widths).chain([usize::from(is_dueling)]);
        let mut parts = outputs.split(&widths.filter(|&width| width > 0).collect::<Vec<_>>());
        if let Some(state_values) = parts.pop_if(|_| is_dueling) {
            let mean_advantages = (heads[0].output.len() as f32).recip() * parts[0].row_sums();
            parts[0] = &parts[0] + (state_values - mean_advantages);
        }
        let mut log_stds = parts.split_off(heads.len()).into_iter();
        let distribution = |(columns, outputs): (&HeadColumns, Var<'n, B>)| {
            if columns.head.is_continuous() {
                return HeadDistribution::Gaussian {
                    mean: outputs.tanh(),
                    before_tanh: outputs,
                    log_std: log_stds.next(),
                };
            }
            let logits = masks.iter().fold(outputs, |logits, masks| {
                let is_allowed = masks.columns(columns.mask.clone());
                logits + is_allowed.affine(-FORBIDDEN_LOGIT, FORBIDDEN_LOGIT)
            });
            HeadDistribution::Categorical(Categorical { logits, log_probs: OnceCell::new() })
        };
        Self { heads: heads.iter().zip(parts).map(distribution).collect() }
    }

    /// Returns log π(a | o), over the heads that each action uses.
    pub fn log_prob(&self, actions: &Actions<B>) -> Var<'n, B> {
        self.sum_over_heads(actions, |head, action| match head {
            HeadDistribution::Gaussian { mean, log_std, .. } => {
                let log_std = learned(log_std);
                let z = (mean - action) * (-log_std.clone()).exp();
                z.square().affine(-0.5, -HALF_LN_2PI) - log_std
            }
            HeadDistribution::Categorical(categorical) => categorical.log_probs() * action,
        })
    }

    /// Returns the entropy of the heads that each of `actions` uses.
    pub fn entropy(&self, actions: &Actions<B>) -> Var<'n, B> {
        self.sum_over_heads(actions, |head, _| match head {
            HeadDistribution::Gaussian { log_std, .. } => {
                learned(log_std).affine(1.0, HALF_LN_2PI + 0.5)
            }
            HeadDistribution::Categorical(categorical) => categorical.entropy_terms(),
        })
    }

    /// Returns ‖mean − clamp(teacher)‖² for a Gaussian, and the cross-entropy for a category.
    pub fn cloning_loss(&self, teacher_actions: &Actions<B>) -> Var<'n, B> {
        self.sum_over_heads(teacher_actions, |head, action| match head {
            HeadDistribution::Gaussian { mean, .. } => {
                (mean - action.clone().clamp(-1.0, 1.0)).square()
            }
            HeadDistribution::Categorical(categorical) => -(categorical.log_probs() * action),
        })
    }

    /// Returns a categorical head's outputs, in which a forbidden choice has [`FORBIDDEN_LOGIT`].
    pub fn logits(&self, head: usize) -> &Var<'n, B> {
        match &self.heads[head] {
            HeadDistribution::Categorical(categorical) => &categorical.logits,
            HeadDistribution::Gaussian { .. } => panic!("head {head} is continuous"),
        }
    }

    /// Returns the likeliest actions. Here and below an action is encoded like the outputs, with
    /// each choice one-hot.
    pub fn mode(&self) -> Array<B> {
        let modes = self.heads.iter().map(|head| match head {
            HeadDistribution::Gaussian { mean, .. } => mean.detach(),
            HeadDistribution::Categorical(it) => it.logits.detach().argmax_one_hot(),
        });
        Array::concat(&modes.collect::<Vec<_>>())
    }

    /// Returns the likeliest continuous actions with clipped noise, and a sample of each choice.
    pub fn smoothed_mode(&self, backend: &B, smoothing: Smoothing, rng: &mut Rng) -> Array<B> {
        let Smoothing { std, clip } = smoothing;
        let actions = self.heads.iter().map(|head| match head {
            HeadDistribution::Gaussian { mean, .. } => {
                let shift = (noise(backend, mean, || rng.normal() as f32) * std).clamp(-clip, clip);
                (shift + mean.value()).clamp(-1.0, 1.0)
            }
            HeadDistribution::Categorical(categorical) => {
                categorical.perturbed_logits(backend, rng).detach().argmax_one_hot()
            }
        });
        Array::concat(&actions.collect::<Vec<_>>())
    }

    /// Returns a deterministic policy's actions such that a gradient passes through them. A choice
    /// is a straight-through sample.
    pub fn rsample(&self, backend: &B, temperature: f32, rng: &mut Rng) -> Var<'n, B> {
        let actions = self.heads.iter().map(|head| match head {
            HeadDistribution::Gaussian { mean, .. } => mean.clone(),
            HeadDistribution::Categorical(categorical) => {
                categorical.straight_through_sample(backend, temperature, rng)
            }
        });
        Var::concat(&actions.collect::<Vec<_>>())
    }

    /// `terms` gives a head's terms, of which each row's sum counts where the head is used.
    fn sum_over_heads(
        &self,
        actions: &Actions<B>,
        terms: impl Fn(&HeadDistribution<'n, B>, &Array<B>) -> Var<'n, B>,
    ) -> Var<'n, B> {
        let heads = self.heads.iter().zip(&actions.heads);
        let sums = heads.map(|(head, it)| it.where_used(terms(head, &it.values).row_sums()));
        sums.reduce(|total, sum| total + sum).expect("an action has at least one head")
    }
}

fn learned<T>(log_std: &Option<T>) -> &T {
    log_std.as_ref().expect("only a stochastic policy has a density")
}

/// Makes an array of draws in the shape of `like`.
fn noise<B: Backend>(backend: &B, like: &Var<'_, B>, draw: impl FnMut() -> f32) -> Array<B> {
    let columns = like.value().column_count();
    let count = like.value().row_count() * columns;
    backend.upload(std::iter::repeat_with(draw).take(count).collect(), columns)
}
