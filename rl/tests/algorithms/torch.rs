//! Every algorithm against libtorch's autograd, and what an update moves to a torch device.

use std::ops::{Add, Div, Mul, Sub};

use brink_common::Stop;
use brink_nn::{Torch, Transfers};
use brink_rl::Device;
use serde_json::{Value, json};
use tch::Tensor;

use crate::case::{self, Case, SLOTS, devices};
use crate::scalar::Scalar;
use crate::{off_policy, ppo};

/// One number in double precision, whose history libtorch records.
struct Autograd(Tensor);

impl Clone for Autograd {
    fn clone(&self) -> Self {
        Self(self.0.shallow_clone())
    }
}

impl From<f64> for Autograd {
    fn from(value: f64) -> Self {
        Self(Tensor::from(value))
    }
}

macro_rules! operators {
    ($($trait:ident::$method:ident),+) => {$(
        impl $trait for Autograd {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self($trait::$method(self.0, other.0))
            }
        }
    )+};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl Scalar for Autograd {
    fn value(&self) -> f64 {
        self.0.double_value(&[])
    }

    fn exp(self) -> Self {
        Self(self.0.exp())
    }

    fn ln(self) -> Self {
        Self(self.0.log())
    }

    fn tanh(self) -> Self {
        Self(self.0.tanh())
    }

    fn gradient(point: &[f64], loss: impl Fn(&[Self]) -> Self) -> Vec<f64> {
        let leaf = Tensor::from_slice(point).set_requires_grad(true);
        loss(&leaf.unbind(0).into_iter().map(Self).collect::<Vec<_>>()).0.backward();
        Vec::try_from(leaf.grad()).unwrap()
    }
}

#[test]
fn every_on_policy_loss_has_the_gradient_that_autograd_finds() {
    ppo::cases().iter().for_each(ppo::check_gradients::<Autograd>);
    report("on-policy");
}

#[test]
fn every_off_policy_loss_has_the_gradient_that_autograd_finds() {
    off_policy::cases().iter().for_each(off_policy::check_gradients::<Autograd>);
    report("off-policy");
}

fn report(family: &str) {
    for device in devices() {
        println!("parity: {family} gradients on {}: below 1e-4", device.name());
    }
}

#[test]
fn an_update_of_twenty_steps_agrees_with_native() {
    let outcome = |case: &Case, device| {
        let (state, metrics) = case.update(device, &case.untrained(), &ppo::trajectories(case));
        // With memory, three episodes may have fewer windows than there are minibatches.
        assert!(state.steps == 20 || (state.steps == 15 && case.learning().memory.is_recurrent()));
        let groups = 0..case.job.env_spec.groups.len();
        let stacks = groups
            .flat_map(|it| ["", ".adam_m", ".adam_v"].map(|part| case.actors(&state, it, part)));
        let metrics = metrics.into_iter().map(|metric| vec![metric, 1.0]);
        Vec::from_iter(stacks.map(|stack| stack.parameters).chain(metrics))
    };
    let steps = json!({"epochs": 5, "minibatches": 4, "adam_beta1": 0.9, "max_gradient_norm": 0.5});
    for torch in Torch::all().unwrap() {
        let mut worst = 0.0_f64;
        for case in ppo::cases().iter().map(|case| case.with(&steps)) {
            for (found, wanted) in
                outcome(&case, Device::Torch(torch)).iter().zip(outcome(&case, Device::Cpu))
            {
                let largest = wanted.iter().fold(1e-30, |largest, x| x.abs().max(largest));
                for (found, wanted) in found.iter().zip(wanted) {
                    let error = (found - wanted).abs() / largest;
                    assert!(error < 1e-4, "{} on {}: off by {error:.1e}", case.name, torch.name());
                    worst = worst.max(error);
                }
            }
        }
        println!("parity: an update of 20 steps on {}: {worst:.1e}", torch.name());
    }
}

const AGENTS: usize = 3;

/// Returns what the third update moves, with an observation and a state of `width` numbers each.
/// There is one new episode an update, and off-policy all three are in the buffer.
fn transfers(torch: Torch, method: &Value, width: usize) -> Transfers {
    let mut env_spec = case::discrete();
    env_spec.groups[0].observation = width;
    env_spec.state = width;
    let case = Case::new(&env_spec, &[method]);
    let mut trajectory = case.trajectories().swap_remove(0);
    trajectory.active.fill(true);
    let trajectories = vec![trajectory; 3];
    let mut trainer = Device::Torch(torch).trainer(&case.job, &case.untrained()).unwrap();
    let [_, before, after] = [0, 1, 2].map(|index| {
        let first = if case.learning().replay.is_some() { 0 } else { index };
        trainer.update(index as u64, &trajectories[first..=index], &Stop::default()).unwrap();
        trainer.transfers()
    });
    Transfers {
        uploads: after.uploads - before.uploads,
        uploaded_numbers: after.uploaded_numbers - before.uploaded_numbers,
        downloads: after.downloads - before.downloads,
    }
}

/// Counts the observations and states that an update uploads.
fn rows_uploaded(torch: Torch, method: &Value) -> usize {
    let numbers = |width| transfers(torch, method, width).uploaded_numbers;
    (numbers(50) - numbers(3)) / (50 - 3)
}

#[test]
fn an_off_policy_update_uploads_only_its_new_episode_and_waits_once() {
    for torch in Torch::all().unwrap() {
        for (algorithm, rows_per_slot) in ["maddpg", "matd3", "masac", "vdn", "qmix"]
            .map(|name| (name, AGENTS + 1))
            .into_iter()
            .chain([("iql", AGENTS)])
        {
            let method = json!({"algorithm": algorithm, "steps_per_update": 6, "warmup_share": 0});
            assert_eq!(rows_uploaded(torch, &method), (SLOTS + 1) * rows_per_slot, "{method}");
            assert_eq!(transfers(torch, &method, 3).downloads, 1, "{method}");
        }
    }
}

#[test]
fn a_ppo_update_uploads_its_episodes_once_and_no_step_adds_a_transfer() {
    for torch in Torch::all().unwrap() {
        let method = |count| json!({"algorithm": "mappo", "epochs": 3, "minibatches": count});
        // The actor has its rows and one that pads, and the critic has the final view too.
        assert_eq!(rows_uploaded(torch, &method(5)), (SLOTS * AGENTS + 1) + (SLOTS + 1));
        let counts = transfers(torch, &method(5), 3);
        assert_eq!(counts, transfers(torch, &method(1), 3));
        // These are the metrics of the actor and of the critic, and the explained variance.
        assert_eq!(counts.downloads, 3);
    }
}
