//! Actions in the form that a value is learned of: continuous parts in [−1, 1] and categorical
//! ones one-hot, laid out like the network's outputs.

use brink_common::random::Rng;
use brink_nn::{Array, Backend};
use brink_rl::HeadPlace;
use brink_rl::method::Td3Keys;

/// Writes one head of an executed action into a row of zeros.
#[inline]
pub(super) fn encode(place: &HeadPlace, action: &[f32], row: &mut [f32]) {
    let (part, own) = (&action[place.action.clone()], &mut row[place.output.clone()]);
    match place.is_continuous() {
        true => own.iter_mut().zip(part).for_each(|(own, value)| *own = value.clamp(-1.0, 1.0)),
        false => own[part[0] as usize] = 1.0,
    }
}

/// One-hot at each row's largest score. Equal ones share the 1.
pub(super) fn best<B: Backend>(scores: Array<B>) -> Array<B> {
    let costs = scores * -1.0;
    let column = |index| costs.columns(index..index + 1);
    let least = (1..costs.column_count()).fold(column(0), |least, index| least.min(&column(index)));
    let is_best = costs.at_most(&least);
    let count = is_best.row_sums();
    is_best / &count
}

/// `[rows, the head's outputs]` of standard draws: normal if it is continuous, else Gumbel.
pub(super) fn noise<B: Backend>(
    backend: &B,
    place: &HeadPlace,
    rows: usize,
    rng: &mut Rng,
) -> Array<B> {
    // Single precision would round some draws to 0 or 1, where a Gumbel is infinite.
    let gumbel =
        |unit: f64| -libm::logf(-libm::logf((unit as f32).clamp(1e-30, 1.0 - f32::EPSILON)));
    let draw = |_| if place.is_continuous() { rng.normal() as f32 } else { gumbel(rng.unit()) };
    backend.upload((0..rows * place.output.len()).map(draw).collect(), place.output.len())
}

/// The target actors' best actions. Smoothing blurs continuous heads and samples categorical ones.
pub(super) fn target_actions<B: Backend>(
    backend: &B,
    (places, outputs): (&[HeadPlace], &Array<B>),
    smoothing: Option<&Td3Keys>,
    rng: &mut Rng,
) -> Array<B> {
    let head = |place: &HeadPlace| {
        let own = outputs.columns(place.output.clone());
        let blur = smoothing.map(|keys| (keys, noise(backend, place, own.row_count(), rng)));
        match (place.is_continuous(), blur) {
            (true, None) => own.tanh(),
            (true, Some((keys, normal))) => {
                let bound = keys.target_noise_clip as f32;
                let shift = (normal * keys.target_noise as f32).clamp(-bound, bound);
                (own.tanh() + &shift).clamp(-1.0, 1.0)
            }
            (false, None) => best(own),
            (false, Some((_, gumbel))) => best(own + &gumbel),
        }
    };
    Array::side_by_side(&places.iter().map(head).collect::<Vec<_>>())
}

/// The actors' actions, such that a gradient passes through them. A categorical head is a
/// straight-through Gumbel-softmax: one-hot on the way forward, soft on the way back.
pub(super) struct Relaxed<'a, B: Backend> {
    pub actions: Array<B>,
    /// Each head's tanh or softmax.
    smooth: Vec<(&'a HeadPlace, Array<B>)>,
    temperature: f32,
}

impl<'a, B: Backend> Relaxed<'a, B> {
    pub fn new(
        backend: &B,
        (places, outputs): (&'a [HeadPlace], &Array<B>),
        temperature: f32,
        rng: &mut Rng,
    ) -> Self {
        let head = |place: &'a HeadPlace| {
            let own = outputs.columns(place.output.clone());
            if place.is_continuous() {
                let action = own.tanh();
                return (action.clone(), (place, action));
            }
            let scores = own + &noise(backend, place, outputs.row_count(), rng);
            (best(scores.clone()), (place, (scores * temperature.recip()).log_softmax().exp()))
        };
        let (actions, smooth): (Vec<_>, _) = places.iter().map(head).unzip();
        Self { actions: Array::side_by_side(&actions), smooth, temperature }
    }

    /// From the gradient by the actions to that by the outputs.
    pub fn gradient(self, by_actions: &Array<B>) -> Array<B> {
        let head = |(place, smooth): (&HeadPlace, Array<B>)| {
            let own = by_actions.columns(place.output.clone());
            if place.is_continuous() {
                return smooth.square().affine(-1.0, 1.0) * &own;
            }
            let mean = (own.clone() * &smooth).row_sums();
            (own - &mean) * &smooth * self.temperature.recip()
        };
        Array::side_by_side(&self.smooth.into_iter().map(head).collect::<Vec<_>>())
    }
}
