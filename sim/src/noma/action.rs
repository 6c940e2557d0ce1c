//! A device's action: where to compute, then its CPU speed and its transmit power.

use super::keys::{NomaKeys, OffloadHead};
use super::model::Model;
use crate::legend::{Bound, Decoding, Output};
use crate::{Condition, Distribution, Head};

pub const ACTION: usize = 3;

/// How far from 0 a Gaussian offloading number lies. Cloning ±1 would saturate a policy's tanh.
const LEAN: f32 = 0.25;

/// An action with its first number read. The other two are still in [-1, 1].
#[derive(Clone, Copy, Debug)]
pub struct Intent {
    /// `None` to compute locally.
    pub server: Option<usize>,
    pub cpu: f32,
    pub power: f32,
}

impl Intent {
    #[inline]
    pub fn read(keys: &NomaKeys, [place, cpu, power]: [f32; ACTION]) -> Self {
        let server = match keys.offload_head {
            OffloadHead::Gaussian => (place >= 0.0).then_some(0),
            OffloadHead::Categorical => (place as usize).min(keys.servers).checked_sub(1),
        };
        Self { server, cpu, power }
    }

    /// From a point of [-1, 1]³, whose upper half is cut into a slice for each server.
    #[inline]
    pub fn from_point(keys: &NomaKeys, [place, cpu, power]: [f32; ACTION]) -> Self {
        let slice = ((place * keys.servers as f32) as usize).min(keys.servers - 1);
        Self { server: (place >= 0.0).then_some(slice), cpu, power }
    }

    #[inline]
    pub fn write(self, keys: &NomaKeys) -> [f32; ACTION] {
        let place = match keys.offload_head {
            OffloadHead::Gaussian => self.server.map_or(-LEAN, |_| LEAN),
            OffloadHead::Categorical => self.server.map_or(0.0, |server| (server + 1) as f32),
        };
        [place, self.cpu, self.power]
    }
}

pub fn heads(keys: &NomaKeys) -> Vec<Head> {
    let gaussian =
        |size, used_when| Head { distribution: Distribution::Gaussian { size }, used_when };
    if keys.offload_head == OffloadHead::Gaussian {
        return vec![gaussian(ACTION, None)];
    }
    let distribution = Distribution::Categorical { choices: 1 + keys.servers };
    let [local, offloading] = [true, false].map(|is_zero| Some(Condition { column: 0, is_zero }));
    vec![Head { distribution, used_when: None }, gaussian(1, local), gaussian(1, offloading)]
}

pub fn outputs(Model { keys, power_w: [least_w, most_w], .. }: &Model) -> Vec<Output> {
    let place = match keys.offload_head {
        OffloadHead::Gaussian => Decoding::Sign,
        OffloadHead::Categorical => Decoding::Index,
    };
    let fastest = Bound::Own { name: "max_cpu_ghz".into(), unit: "GHz".into() };
    vec![
        Output::new("server", "", place),
        Output::new(
            "cpu_ghz",
            "GHz",
            Decoding::Range { low: keys.device_min_cpu_ghz, high: fastest },
        ),
        Output::new("power_w", "W", Decoding::Range { low: *least_w, high: Bound::Fixed(*most_w) }),
    ]
}
