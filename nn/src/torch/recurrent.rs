//! A GRU's steps through a batch of sequences, by the equations of `native/recurrent.rs`.
//!
//! A tensor for all steps is `[networks, sequences · steps, width]`, and one for a single step is
//! `[networks, sequences, width]`.

use tch::Tensor;

use super::Shared;
use crate::architecture::GRU_SUMS;

#[derive(Default)]
pub(super) struct GruSteps(Vec<Step>);

struct Step {
    previous: Shared,
    /// These are the reset gates and the update gates, side by side.
    gates: Shared,
    candidates: Shared,
    recurrent_candidates: Shared,
}

fn split_steps(all: &Tensor, sequences: i64) -> Vec<Tensor> {
    all.unflatten(1, [sequences, -1]).unbind(2)
}

fn join_steps(steps: &[impl std::borrow::Borrow<Tensor>]) -> Tensor {
    Tensor::stack(steps, 2).flatten(1, 2)
}

impl GruSteps {
    /// Returns the state after each step. `weigh` gives the weighted sums of a previous state.
    pub fn forward(
        input_sums: &Tensor,
        initial_states: &Tensor,
        weigh: impl Fn(&Tensor) -> Tensor,
        mut kept: Option<&mut Self>,
    ) -> Tensor {
        let (_, sequences, units) = initial_states.size3().expect("it has three dimensions");
        let both_gates = |sums: &Tensor| sums.narrow(2, 0, 2 * units);
        let candidate_part = |sums: &Tensor| sums.narrow(2, (GRU_SUMS as i64 - 1) * units, units);
        let mut states: Vec<Tensor> = Vec::new();
        for sums in split_steps(input_sums, sequences) {
            let previous = states.last().unwrap_or(initial_states).shallow_clone();
            let recurrent_sums = weigh(&previous);
            let gates = (both_gates(&sums) + both_gates(&recurrent_sums)).sigmoid_();
            let recurrent_candidates = candidate_part(&recurrent_sums);
            let resets = gates.narrow(2, 0, units);
            let candidates = candidate_part(&sums).addcmul(&resets, &recurrent_candidates).tanh_();
            states.push(candidates.lerp_tensor(&previous, &gates.narrow(2, units, units)));
            if let Some(Self(steps)) = &mut kept {
                steps.push(Step {
                    previous: Shared::new(previous),
                    gates: Shared::new(gates),
                    candidates: Shared::new(candidates),
                    recurrent_candidates: Shared::new(recurrent_candidates),
                });
            }
        }
        join_steps(&states)
    }

    /// Returns the state before each step.
    pub fn previous_states(&self) -> Shared {
        Shared::new(join_steps(&Vec::from_iter(self.0.iter().map(|step| &*step.previous))))
    }

    /// Returns the gradients of the inputs' weighted sums and of the previous states'. `weigh_back`
    /// turns one step of the latter into the previous state's gradient.
    pub fn backward(
        &self,
        grad_states: &Tensor,
        weigh_back: impl Fn(&Tensor) -> Tensor,
    ) -> [Tensor; 2] {
        let (_, sequences, units) = self.0[0].previous.size3().expect("it has three dimensions");
        let mut of_candidates = Vec::new();
        let mut of_states = Vec::new();
        let mut from_later = self.0[0].previous.zeros_like();
        for (step, grad_state) in self.0.iter().zip(split_steps(grad_states, sequences)).rev() {
            let Step { previous, gates, candidates, recurrent_candidates } = step;
            let grad_state = grad_state + from_later;
            let direct = &grad_state * gates.narrow(2, units, units);
            let grad_candidates = Tensor::tanh_backward(&(&grad_state - &direct), candidates);
            let grad_resets = grad_candidates.g_mul(recurrent_candidates);
            let grad_updates = grad_state * previous.g_sub(candidates);
            let grad_gates = Tensor::cat(&[grad_resets, grad_updates], 2);
            let grad_gates = Tensor::sigmoid_backward(&grad_gates, gates);
            let grad_sums =
                Tensor::cat(&[grad_gates, &grad_candidates * gates.narrow(2, 0, units)], 2);
            from_later = direct + weigh_back(&grad_sums);
            of_candidates.push(grad_candidates);
            of_states.push(grad_sums);
        }
        of_candidates.reverse();
        of_states.reverse();
        let of_states = join_steps(&of_states);
        let of_inputs =
            Tensor::cat(&[of_states.narrow(2, 0, 2 * units), join_steps(&of_candidates)], 2);
        [of_inputs, of_states]
    }
}
