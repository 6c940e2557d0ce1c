//! A device's action: where to compute, then its CPU speed and its transmit power.

use super::keys::{NomaKeys, OffloadHead};
use super::model::Model;
use crate::legend::{Bound, Decoding, Output};
use crate::{Condition, Distribution, Head};

/// The size of a device's action.
pub const ACTION_SIZE: usize = 3;

/// How far from 0 the fixed policies put a Gaussian offloading number. Cloning ±1 would saturate a
/// policy's tanh.
const OFFLOAD_MAGNITUDE: f32 = 0.25;

/// An action whose offloading decision is decoded. The CPU speed and the power are still in [-1,
/// 1].
#[derive(Clone, Copy, Debug)]
pub struct Intent {
    /// The server asked for, or `None` to compute locally.
    pub server: Option<usize>,
    pub cpu: f32,
    pub power: f32,
}

impl Intent {
    #[inline]
    pub fn read(keys: &NomaKeys, [offload, cpu, power]: [f32; ACTION_SIZE]) -> Self {
        let server = match keys.offload_head {
            OffloadHead::Gaussian => (offload >= 0.0).then_some(0),
            OffloadHead::Categorical => (offload as usize).min(keys.servers).checked_sub(1),
        };
        Self { server, cpu, power }
    }

    /// Decodes a point of [-1, 1]³. The upper half of its first axis is cut into a slice for each
    /// server.
    #[inline]
    pub fn from_point(keys: &NomaKeys, [offload, cpu, power]: [f32; ACTION_SIZE]) -> Self {
        let slice = ((offload * keys.servers as f32) as usize).min(keys.servers - 1);
        Self { server: (offload >= 0.0).then_some(slice), cpu, power }
    }

    #[inline]
    pub fn write(self, keys: &NomaKeys) -> [f32; ACTION_SIZE] {
        let offload = match keys.offload_head {
            OffloadHead::Gaussian => self.server.map_or(-OFFLOAD_MAGNITUDE, |_| OFFLOAD_MAGNITUDE),
            OffloadHead::Categorical => self.server.map_or(0.0, |server| (server + 1) as f32),
        };
        [offload, self.cpu, self.power]
    }
}

pub fn heads(keys: &NomaKeys) -> Vec<Head> {
    let gaussian =
        |size, used_when| Head { distribution: Distribution::Gaussian { size }, used_when };
    if keys.offload_head == OffloadHead::Gaussian {
        return vec![gaussian(ACTION_SIZE, None)];
    }
    let distribution = Distribution::Categorical { choices: 1 + keys.servers };
    let local = Some(Condition { column: 0, is_zero: true });
    let offloading = Some(Condition { column: 0, is_zero: false });
    vec![Head { distribution, used_when: None }, gaussian(1, local), gaussian(1, offloading)]
}

pub fn outputs(model: &Model) -> Vec<Output> {
    let keys = &model.keys;
    let [min_w, max_w] = model.power_w;
    let offload = match keys.offload_head {
        OffloadHead::Gaussian => Decoding::Sign,
        OffloadHead::Categorical => Decoding::Index,
    };
    let max_cpu_ghz = Bound::Own { name: "max_cpu_ghz".into(), unit: "GHz".into() };
    vec![
        Output::new("server", "", offload),
        Output::new(
            "cpu_ghz",
            "GHz",
            Decoding::Range { low: keys.device_min_cpu_ghz, high: max_cpu_ghz },
        ),
        Output::new("power_w", "W", Decoding::Range { low: min_w, high: Bound::Fixed(max_w) }),
    ]
}
