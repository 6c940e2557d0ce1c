//! The cell's keys. Their bounds keep every metric finite, and every reward finite as an `f32`.

use crate::data::{DataKey, DataKind, KeyResolver, ScenarioData};
use crate::keys::{
    Count, InertKey, KeyError, Keys, Table, any, count_within, range_within, within,
};
use crate::limits::check_decision_count;
use crate::observation::{CriticState, Observation};
use crate::outage::OutageModel;
use crate::{Stance, choices, keys};

/// Every slot visits every task on the server, so an episode's time grows as tasks × slots.
const MAX_SERVER_VISITS: f64 = 1e11;

/// The keys whose default another key may override.
const OVERRIDABLE_KEYS: [&str; 5] = [
    "task_mean_size_mb",
    "initial_battery_j",
    "device_min_cpu_ghz",
    "device_max_cpu_ghz",
    "offload_head",
];

choices! {
    pub enum Receiver {
        Sic = "sic",
        CoChannel = "co-channel",
    }
}

choices! {
    pub enum EdgeScheduler {
        SqrtShare = "sqrt-share",
        Fcfs = "fcfs",
    }
}

choices! {
    pub enum Objective {
        Cost = "cost",
        Latency = "latency",
    }
}

choices! {
    pub enum OffloadHead {
        Gaussian = "gaussian",
        Categorical = "categorical",
    }
}

choices! {
    pub enum Offloading {
        Binary = "binary",
        Partial = "partial",
    }
}

keys! {
    pub struct NomaKeys {
        /// Devices in the cell; a range such as [20, 60] is drawn from in each episode.
        devices: Count = 30.into(), count_within(1, 100_000);
        /// Slots in an episode.
        slots: usize = 20, within(1, 1_000_000);
        /// Side of the square, with the server at its centre.
        area_m: f64 = 50.0, within(1.0, 1e5);
        /// Length of a slot.
        slot_s: f64 = 1.0, within(1e-6, 1e4);
        /// Path gain at 1 m.
        reference_gain_db: f64 = -30.0, within(-200.0, 50.0);
        /// Path gain falls as distance to this power.
        path_loss_exponent: f64 = 4.0, within(0.0, 10.0);
        /// The uplink band, which all senders share.
        bandwidth_mhz: f64 = 30.0, within(1e-3, 1e6);
        /// Noise power over the whole band.
        noise_dbm: f64 = -100.0, within(-250.0, 50.0);
        /// Least and most transmit power.
        power_dbm: [f64; 2] = [14.0, 24.0], range_within(-50.0, 80.0);
        /// Chance that a device gets a new task in a slot.
        arrival_probability: f64 = 0.3, within(0.0, 1.0);
        /// Range of task sizes, which are exponential within it; equal ends give a constant.
        task_size_mb: [f64; 2] = [0.5, 5.0], range_within(1e-6, 1e5);
        /// Mean task size, between the low end and the midpoint of `task_size_mb`.
        task_mean_size_mb: f64 = 1.5, within(1e-6, 1e5);
        /// Uniform range of a task's work for its size.
        intensity_gcycles_per_mb: [f64; 2] = [0.5, 2.0], range_within(1e-6, 1e4);
        /// Uniform range of the devices' top CPU speeds.
        device_max_cpu_ghz: [f64; 2] = [0.1, 1.0], range_within(1e-4, 1e4);
        /// The slowest that a device's CPU runs.
        device_min_cpu_ghz: f64 = 0.1, within(1e-4, 1e4);
        /// The server's CPU speed.
        edge_cpu_ghz: f64 = 15.0, within(1e-3, 1e6);
        /// Room on the server for unfinished tasks.
        edge_cache_mb: f64 = 100.0, within(0.0, 1e12);
        /// The most that a battery holds.
        battery_capacity_j: f64 = 100.0, within(0.0, 1e9);
        /// Uniform range of the batteries' charge at an episode's start.
        initial_battery_j: [f64; 2] = [30.0, 100.0], range_within(0.0, 1e9);
        /// Energy that each device harvests in a slot.
        harvest_j: f64 = 0.5, within(0.0, 1e9);
        /// A device's cycle costs this times its speed in Hz squared, in joules.
        device_capacitance: f64 = 5e-27, within(0.0, 1e-20);
        /// The same for the server.
        edge_capacitance: f64 = 1e-28, within(0.0, 1e-20);
        /// Weight of delay in the cost; energy gets the rest.
        delay_weight: f64 = 0.5, within(0.0, 1.0);
        /// Weight, in the reward, of the delay that an offloaded task causes to others.
        marginal_delay_weight: f64 = 1.5, within(0.0, 1e3);
        /// The delay that counts as 1 in the cost.
        reference_delay_s: f64 = 5.0, within(1e-6, 1e6);
        /// The energy that counts as 1 in the cost.
        reference_energy_j: f64 = 2.5, within(1e-6, 1e6);
        /// "sic" cancels stronger senders before decoding a weaker one; "co-channel" does not.
        receiver: Receiver = Receiver::Sic, any;
        /// "sqrt-share" runs all the server's tasks at once; "fcfs" runs them one at a time.
        edge_scheduler: EdgeScheduler = EdgeScheduler::SqrtShare, any;
        /// "binary": a task is sent whole or not at all; "partial": any share of it may be sent.
        offloading: Offloading = Offloading::Binary, any, added;
        /// A task that takes longer, from arrival to completion, counts in `late_share`.
        deadline_s: f64 = 5.0, within(1e-6, 1e10), added;
        /// "cost" is the paper's; "latency" charges every task for every slot, and energy as spent.
        objective: Objective = Objective::Cost, any;
        /// Whether the reward charges the marginal delay; the master weighs it either way.
        marginal_delay_in_reward: bool = true, any;
        /// "paper": six numbers; "full" adds more of what a device knows, and the server's load.
        observation: Observation = Observation::Paper, any;
        /// Whether devices report their tasks' work before they decide, and hear the totals.
        demand_broadcast: bool = false, any;
        /// "gaussian" offloads on a number's sign; "categorical" chooses local or a server.
        offload_head: OffloadHead = OffloadHead::Gaussian, any;
        /// Evenly spaced levels that speed, power and share are chosen from; 0 leaves them continuous.
        action_levels: usize = 0, within(0, 256), added;
        /// What a central critic sees: "all" observations, or their means, "pooled".
        critic_state: CriticState = CriticState::All, any;
        /// Edge servers, each with its own band, CPU and cache; several stand on a ring.
        servers: usize = 1, within(1, 64);
        /// Uniform range of the speeds at which devices walk.
        speed_m_per_s: [f64; 2] = [0.0, 0.0], range_within(0.0, 1e4);
        /// Correlation of a channel's complex coefficient from one slot to the next.
        fading_correlation: f64 = 0.0, within(0.0, 1.0);
        /// Share of a cancelled sender's power that still interferes.
        sic_residual: f64 = 0.0, within(0.0, 1.0);
        /// Share of the slots in which a server is down.
        outage_share: f64 = 0.0, within(0.0, 1.0);
        /// Mean length of an outage.
        outage_slots: f64 = 5.0, within(1.0, 1e6);
        /// Whether a categorical action is barred from choosing a server that is down.
        mask_outages: bool = false, any, added;
        /// A CSV file that places devices and servers.
        positions_file: DataKey = DataKey::default(), DataKind::Positions.only();
        /// A CSV file of task arrivals and sizes, which episodes are cut from.
        tasks_file: DataKey = DataKey::default(), DataKind::Tasks.only();
        /// Share of `tasks_file`, at its end, that is evaluated on and not trained on.
        held_out_share: f64 = 0.2, within(0.0, 0.9);
    }
    with data: ScenarioData;
}

impl NomaKeys {
    /// Reads the keys, with those that follow from the user's data.
    pub fn resolve(table: &Table) -> Result<Self, KeyError> {
        let mut resolver = KeyResolver::new(table)?;
        Self::derive_from_data(&mut resolver)?;
        let mut keys = resolver.read(Self::read_and_check)?;
        keys.data = resolver.finish(keys.slots, keys.slot_s, keys.held_out_share);
        Ok(keys)
    }

    /// The keys whose value was overridden by another key.
    pub(super) fn overruled(&self, given: &Table) -> Result<Vec<&'static str>, KeyError> {
        let mut given = given.clone();
        given.retain(|key, _| OVERRIDABLE_KEYS.contains(&key.as_str()));
        let asked = Self::read(&given)?.table();
        let used = self.data.resolved(self.table());
        let differs = |key: &&str| used.get(*key).is_some_and(|value| *value != asked[*key]);
        Ok(OVERRIDABLE_KEYS.into_iter().filter(differs).collect())
    }

    pub(super) fn inert_keys(&self, reward_stance: Stance) -> Vec<InertKey> {
        [
            InertKey::when(
                self.receiver == Receiver::CoChannel,
                &["sic_residual"],
                "receiver",
                "with a co-channel receiver, which cancels nothing",
            ),
            InertKey::when(
                self.objective == Objective::Latency && reward_stance == Stance::Cooperative,
                &["marginal_delay_in_reward"],
                "objective",
                "on the team's reward under the latency objective",
            ),
            self.outage_model().inert_keys(),
            InertKey::when(
                self.offload_head != OffloadHead::Categorical,
                &["mask_outages"],
                "offload_head",
                "with a Gaussian offloading head, which has no choice to mask",
            ),
            self.data.inert_keys(),
        ]
        .concat()
    }

    /// Applies the rules that span several keys.
    fn read_and_check(table: &Table) -> Result<Self, KeyError> {
        let mut keys = Self::read(table)?;
        keys.adjust_defaults();
        check_decision_count(keys.slots, "devices", keys.devices.most)?;
        if keys.action_levels == 1 {
            let reason = "must be at least 2 for a grid, or 0 for continuous actions";
            return Err(KeyError::new("action_levels", reason));
        }
        if keys.servers > 1 || keys.action_levels > 0 {
            keys.offload_head = OffloadHead::Categorical;
        }
        keys.outage_model().check()?;
        keys.check_mean_size()?;
        keys.check_devices()?;
        keys.check_server_load()?;
        Ok(keys)
    }

    /// Whether `mask_outages` can have an effect, which takes outages and a choice of server.
    pub(super) fn can_mask_outages(&self) -> bool {
        self.outage_share > 0.0 && self.offload_head == OffloadHead::Categorical
    }

    /// Returns the least that an upload can take of a server's cache.
    pub(super) fn smallest_upload_mb(&self) -> f64 {
        if self.offloading == Offloading::Partial { 0.0 } else { self.task_size_mb[0] }
    }

    pub(crate) fn outage_model(&self) -> OutageModel {
        OutageModel { share: self.outage_share, mean_slots: self.outage_slots }
    }

    /// Adjusts each key that is at its default where a changed key would contradict it.
    fn adjust_defaults(&mut self) {
        let default = Self::default();
        let [smallest, largest] = self.task_size_mb;
        if self.task_mean_size_mb == default.task_mean_size_mb && smallest == largest {
            self.task_mean_size_mb = smallest;
        }
        if self.initial_battery_j == default.initial_battery_j {
            self.initial_battery_j = self.initial_battery_j.map(|j| j.min(self.battery_capacity_j));
        }
        let [slowest, fastest] = self.device_max_cpu_ghz;
        if self.device_min_cpu_ghz == default.device_min_cpu_ghz {
            self.device_min_cpu_ghz = self.device_min_cpu_ghz.min(slowest);
        } else if self.device_max_cpu_ghz == default.device_max_cpu_ghz {
            self.device_max_cpu_ghz[0] = self.device_min_cpu_ghz.clamp(slowest, fastest);
        }
    }

    fn check_mean_size(&self) -> Result<(), KeyError> {
        let [low, high] = self.task_size_mb;
        let mean = self.task_mean_size_mb;
        let midpoint = f64::midpoint(low, high);
        // The margin lets through a midpoint typed in decimals, such as 0.4 for [0.1, 0.7].
        if low <= mean && mean <= midpoint * (1.0 + 1e-6) {
            return Ok(());
        }
        let reason = if low == high {
            format!("must be {low} or left out while `task_size_mb` is that constant, not {mean}")
        } else {
            format!(
                "must be between {low} and {} (the low end and the midpoint of `task_size_mb`), \
                 not {mean}: set the two together",
                midpoint as f32
            )
        };
        Err(KeyError::new("task_mean_size_mb", reason).related_to(&["task_size_mb"]))
    }

    fn check_devices(&self) -> Result<(), KeyError> {
        let check_at_most = |key, value: f64, what: &str, other, limit: f64| {
            if value <= limit {
                return Ok(());
            }
            let reason = format!("must not exceed {what}`{other}` ({limit}), but reaches {value}");
            Err(KeyError::new(key, reason).related_to(&[other]))
        };
        let fullest = self.initial_battery_j[1];
        let capacity = self.battery_capacity_j;
        check_at_most("initial_battery_j", fullest, "", "battery_capacity_j", capacity)?;
        let least = self.device_min_cpu_ghz;
        let slowest = self.device_max_cpu_ghz[0];
        check_at_most("device_min_cpu_ghz", least, "the low end of ", "device_max_cpu_ghz", slowest)
    }

    fn check_server_load(&self) -> Result<(), KeyError> {
        let slots = self.slots as f64;
        let tasks = (self.servers as f64 * self.edge_cache_mb / self.smallest_upload_mb())
            .min(self.devices.most as f64 * slots);
        if tasks * slots <= MAX_SERVER_VISITS {
            return Ok(());
        }
        let reason = format!(
            "lets up to {tasks:.0} tasks pile up on the server, and episodes of {slots} slots \
             allow {:.0}: lower it or `slots`",
            MAX_SERVER_VISITS / slots
        );
        Err(KeyError::new("edge_cache_mb", reason).related_to(&[
            "slots",
            "task_size_mb",
            "devices",
        ]))
    }
}
