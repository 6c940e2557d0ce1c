//! A device's action: where to compute, then its CPU speed and its transmit power. With partial
//! offloading a fourth number is the share of the task to send. With `action_levels`, each of those
//! numbers is the index of a level, and the levels are evenly spaced over its whole range.

use super::keys::{NomaKeys, OffloadHead, Offloading};
use super::model::Model;
use crate::legend::{Bound, Decoding, Output};
use crate::{Condition, Distribution, Head};

/// How far from 0 the fixed policies put a Gaussian offloading number. Cloning ±1 would saturate a
/// policy's tanh.
const OFFLOAD_MAGNITUDE: f32 = 0.25;

/// An action whose offloading decision is decoded. Its other numbers are still in [-1, 1].
#[derive(Clone, Copy, Debug)]
pub struct Intent {
    /// The server asked for, or `None` to compute locally.
    pub server: Option<usize>,
    pub cpu: f32,
    pub power: f32,
    /// The share of the task to send, which is 1 with binary offloading.
    pub share: f32,
}

impl NomaKeys {
    /// Returns the size of a device's action.
    pub fn action_size(&self) -> usize {
        if self.offloading == Offloading::Partial { 4 } else { 3 }
    }

    /// Returns the flags in a device's action mask: those of the servers, and then of the levels.
    pub fn mask_size(&self) -> usize {
        1 + self.servers + (self.action_size() - 1) * self.action_levels
    }

    /// Returns the number of steps between the grid's levels, if actions lie on one.
    fn grid_steps(&self) -> Option<f32> {
        self.action_levels.checked_sub(1).map(|steps| steps as f32)
    }
}

impl Intent {
    #[inline]
    pub fn read(keys: &NomaKeys, action: &[f32]) -> Self {
        let server = match keys.offload_head {
            OffloadHead::Gaussian => (action[0] >= 0.0).then_some(0),
            OffloadHead::Categorical => (action[0] as usize).min(keys.servers).checked_sub(1),
        };
        let intent = Self::with_server(server, action);
        let Some(steps) = keys.grid_steps() else { return intent };
        let number = |index: f32| level_value(index.trunc(), steps);
        let share = action.get(3).copied().map_or(1.0, number);
        Self { server, cpu: number(intent.cpu), power: number(intent.power), share }
    }

    /// Decodes a point whose coordinates are all in [-1, 1]. The upper half of its first axis is cut
    /// into a slice for each server.
    #[inline]
    pub fn from_point(keys: &NomaKeys, point: &[f32]) -> Self {
        let slice = ((point[0] * keys.servers as f32) as usize).min(keys.servers - 1);
        Self::with_server((point[0] >= 0.0).then_some(slice), point)
    }

    #[inline]
    fn with_server(server: Option<usize>, action: &[f32]) -> Self {
        let share = action.get(3).copied().unwrap_or(1.0);
        Self { server, cpu: action[1], power: action[2], share }
    }

    /// Moves its numbers to the nearest levels, so that a search prices what it would play.
    #[inline]
    pub fn on_grid(self, keys: &NomaKeys) -> Self {
        let Some(steps) = keys.grid_steps() else { return self };
        let snap = |number| level_value(nearest_level(number, steps), steps);
        Self { cpu: snap(self.cpu), power: snap(self.power), share: snap(self.share), ..self }
    }

    /// On a grid it writes the nearest levels.
    #[inline]
    pub fn write(self, keys: &NomaKeys, action: &mut [f32]) {
        let offload = match keys.offload_head {
            OffloadHead::Gaussian => self.server.map_or(-OFFLOAD_MAGNITUDE, |_| OFFLOAD_MAGNITUDE),
            OffloadHead::Categorical => self.server.map_or(0.0, |server| (server + 1) as f32),
        };
        action[..3].copy_from_slice(&[offload, self.cpu, self.power]);
        if let Some(share) = action.get_mut(3) {
            *share = self.share;
        }
        if let Some(steps) = keys.grid_steps() {
            for number in &mut action[1..keys.action_size()] {
                *number = nearest_level(*number, steps);
            }
        }
    }
}

/// Returns the number in [-1, 1] that a level stands for.
fn level_value(index: f32, steps: f32) -> f32 {
    2.0 * index.clamp(0.0, steps) / steps - 1.0
}

fn nearest_level(number: f32, steps: f32) -> f32 {
    (0.5 * (number.clamp(-1.0, 1.0) + 1.0) * steps).round()
}

pub fn heads(keys: &NomaKeys) -> Vec<Head> {
    let gaussian =
        |size, used_when| Head { distribution: Distribution::Gaussian { size }, used_when };
    if keys.offload_head == OffloadHead::Gaussian {
        return vec![gaussian(keys.action_size(), None)];
    }
    let distribution = Distribution::Categorical { choices: 1 + keys.servers };
    let local = Some(Condition { column: 0, is_zero: true });
    let offloading = Some(Condition { column: 0, is_zero: false });
    let choice = Head { distribution, used_when: None };
    let heads = match keys.offloading {
        Offloading::Binary => [gaussian(1, local), gaussian(1, offloading)],
        // The CPU runs whatever part stays on the device.
        Offloading::Partial => [gaussian(1, None), gaussian(2, offloading)],
    };
    let on_grid = |head: Head| match keys.action_levels {
        0 => vec![head],
        choices => {
            let level = Head { distribution: Distribution::Categorical { choices }, ..head };
            vec![level; head.distribution.action_width()]
        }
    };
    std::iter::once(choice).chain(heads.into_iter().flat_map(on_grid)).collect()
}

pub fn outputs(model: &Model) -> Vec<Output> {
    let keys = &model.keys;
    let [min_w, max_w] = model.power_w;
    let offload = match keys.offload_head {
        OffloadHead::Gaussian => Decoding::Sign,
        OffloadHead::Categorical => Decoding::Index,
    };
    let max_cpu_ghz = Bound::Own { name: "max_cpu_ghz".into(), unit: "GHz".into() };
    let mut outputs = vec![
        Output::new("server", "", offload),
        Output::new(
            "cpu_ghz",
            "GHz",
            Decoding::Range { low: keys.device_min_cpu_ghz, high: max_cpu_ghz },
        ),
        Output::new("power_w", "W", Decoding::Range { low: min_w, high: Bound::Fixed(max_w) }),
        Output::new("offload_share", "", Decoding::Range { low: 0.0, high: Bound::Fixed(1.0) }),
    ];
    outputs.truncate(keys.action_size());
    outputs
}
