//! Action heads: log-probability, entropy and cloning loss, and their gradients by the outputs.

use brink_common::Distribution;
use brink_nn::{Array, Backend};
use brink_rl::{GAUSSIAN_CONSTANT, HeadPlace};

use super::decisions::{Decision, Decisions};
use super::minibatches::Minibatch;

/// Actions in the form that losses use, head by head.
pub(super) struct Choices<B: Backend>(Vec<HeadChoices<B>>);

struct HeadChoices<B: Backend> {
    place: HeadPlace,
    /// A Gaussian's numbers, or a category one-hot.
    values: Array<B>,
    /// 1 where the head counts; `None` if it always does.
    mask: Option<Array<B>>,
}

impl<B: Backend> Choices<B> {
    /// `action_of` gives the action of each decision.
    pub fn new<'a>(
        backend: &B,
        places: &[HeadPlace],
        decisions: &'a Decisions<'_>,
        action_of: impl Fn(Decision<'a>) -> &'a [f32] + Sync,
    ) -> Self {
        let head = |place: &HeadPlace| {
            let width = place.output.len();
            let values = decisions.table(width, |decision, row| {
                let part = &action_of(decision)[place.action.clone()];
                match place.head.distribution {
                    Distribution::Gaussian { .. } => row.copy_from_slice(part),
                    Distribution::Categorical { .. } => row[part[0] as usize] = 1.0,
                }
            });
            let is_used = |decision| f32::from(place.head.is_used(action_of(decision)));
            let mask = place.head.used_when.map(|_| backend.upload(decisions.column(is_used), 1));
            HeadChoices { place: place.clone(), values: backend.upload(values, width), mask }
        };
        Self(places.iter().map(head).collect())
    }

    pub fn of(&self, minibatch: &Minibatch<'_, B>) -> Self {
        let gather = |head: &HeadChoices<B>| HeadChoices {
            place: head.place.clone(),
            values: minibatch.of(&head.values),
            mask: head.mask.as_ref().map(|mask| minibatch.of(mask)),
        };
        Self(self.0.iter().map(gather).collect())
    }
}

impl<B: Backend> HeadChoices<B> {
    fn masked(&self, column: Array<B>) -> Array<B> {
        self.mask.iter().fold(column, |column, mask| column * mask)
    }
}

enum Shape<B: Backend> {
    /// `deviation` is (action − mean) / σ.
    Gaussian {
        mean: Array<B>,
        log_std: Array<B>,
        inverse_std: Array<B>,
        deviation: Array<B>,
    },
    Categorical {
        log_shares: Array<B>,
        shares: Array<B>,
    },
}

/// The policy's distributions for a minibatch, beside the actions that were executed.
pub(super) struct Distributions<B: Backend>(Vec<(Shape<B>, HeadChoices<B>)>);

/// Columns: the loss's gradient by each row's log-probability, entropy and cloning loss.
pub(super) struct Pulls<'a, B: Backend> {
    pub by_log_probability: Array<B>,
    pub by_entropy: Array<B>,
    pub by_cloning: Option<(Array<B>, &'a Choices<B>)>,
}

fn total<B: Backend>(columns: impl Iterator<Item = Array<B>>) -> Array<B> {
    columns.reduce(|sum, column| sum + &column).expect("an action has at least one head")
}

impl<B: Backend> Shape<B> {
    fn entropy(&self) -> Array<B> {
        match self {
            Self::Gaussian { log_std, .. } => {
                log_std.clone().affine(1.0, GAUSSIAN_CONSTANT + 0.5).row_sums()
            }
            Self::Categorical { log_shares, shares } => {
                (shares.clone() * log_shares).row_sums() * -1.0
            }
        }
    }
}

impl<B: Backend> Distributions<B> {
    pub fn new(outputs: &Array<B>, executed: Choices<B>) -> Self {
        let shape = |HeadChoices { place, values, .. }: &HeadChoices<B>| {
            let own = outputs.columns(place.output.clone());
            match place.head.distribution {
                Distribution::Gaussian { .. } => {
                    let (mean, log_std) = (own.tanh(), outputs.columns(place.log_std.clone()));
                    let inverse_std = (log_std.clone() * -1.0).exp();
                    let deviation = (values.clone() - &mean) * &inverse_std;
                    Shape::Gaussian { mean, log_std, inverse_std, deviation }
                }
                Distribution::Categorical { .. } => {
                    let log_shares = own.log_softmax();
                    Shape::Categorical { shares: log_shares.clone().exp(), log_shares }
                }
            }
        };
        Self(executed.0.into_iter().map(|head| (shape(&head), head)).collect())
    }

    pub fn log_probability(&self) -> Array<B> {
        total(self.0.iter().map(|(shape, executed)| {
            let terms = match shape {
                Shape::Gaussian { log_std, deviation, .. } => {
                    deviation.clone().square().affine(-0.5, -GAUSSIAN_CONSTANT) - log_std
                }
                Shape::Categorical { log_shares, .. } => log_shares.clone() * &executed.values,
            };
            executed.masked(terms.row_sums())
        }))
    }

    pub fn entropy(&self) -> Array<B> {
        total(self.0.iter().map(|(shape, executed)| executed.masked(shape.entropy())))
    }

    /// ‖mean − clamp(teacher)‖² for a Gaussian, and the cross-entropy for a category.
    pub fn cloning_loss(&self, teacher: &Choices<B>) -> Array<B> {
        total(self.0.iter().zip(&teacher.0).map(|((shape, _), taught)| {
            let values = taught.values.clone();
            let terms = match shape {
                Shape::Gaussian { mean, .. } => (values.clamp(-1.0, 1.0) - mean).square(),
                Shape::Categorical { log_shares, .. } => values * log_shares * -1.0,
            };
            taught.masked(terms.row_sums())
        }))
    }

    /// By the network's whole row: every head's outputs, then every log σ.
    pub fn gradient(&self, pulls: &Pulls<'_, B>) -> Array<B> {
        let (mut by_outputs, mut by_log_stds) = (Vec::new(), Vec::new());
        for (index, (shape, executed)) in self.0.iter().enumerate() {
            let by_log_probability = executed.masked(pulls.by_log_probability.clone());
            let by_entropy = executed.masked(pulls.by_entropy.clone());
            let lesson = pulls.by_cloning.as_ref().map(|(pull, Choices(teacher))| {
                (teacher[index].masked(pull.clone()), teacher[index].values.clone())
            });
            match shape {
                Shape::Gaussian { mean, inverse_std, deviation, .. } => {
                    let mut by_mean = deviation.clone() * inverse_std * &by_log_probability;
                    if let Some((pull, taught)) = lesson {
                        by_mean = (taught.clamp(-1.0, 1.0) - mean) * &pull * -2.0 + &by_mean;
                    }
                    by_outputs.push(mean.clone().square().affine(-1.0, 1.0) * &by_mean);
                    let spread = deviation.clone().square().affine(1.0, -1.0);
                    by_log_stds.push(spread * &by_log_probability + &by_entropy);
                }
                Shape::Categorical { log_shares, shares } => {
                    // ∂H/∂logit = −p·(log p + H)
                    let spread = (log_shares.clone() + &shape.entropy()) * shares * &by_entropy;
                    let mut by_logits =
                        (executed.values.clone() - shares) * &by_log_probability - &spread;
                    if let Some((pull, taught)) = lesson {
                        by_logits = by_logits - &((taught - shares) * &pull);
                    }
                    by_outputs.push(by_logits);
                }
            }
        }
        Array::side_by_side(by_outputs.iter().chain(&by_log_stds))
    }
}
