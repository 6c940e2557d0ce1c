//! The network's keys. Their bounds keep every metric finite.

use crate::data::{DataKey, DataKind, KeyResolver, ScenarioData};
use crate::keys::{InertKey, KeyError, Keys, Table, any, each, range_within, within};
use crate::limits::check_decision_count;
use crate::observation::{CriticState, Observation};
use crate::outage::OutageModel;
use crate::{choices, keys};

/// The CPUs that an access point links to are the bits of one word.
pub const MAX_CPUS: usize = u64::BITS as usize;

choices! {
    pub enum Access {
        Shared = "shared",
        Orthogonal = "orthogonal",
    }
}

choices! {
    pub enum FronthaulKind {
        Mmwave = "mmwave",
        Ideal = "ideal",
    }
}

choices! {
    pub enum LayoutScope {
        PerSeed = "per-seed",
        PerEpisode = "per-episode",
    }
}

fn point(xy: &[f64; 2]) -> Result<(), String> {
    xy.iter().try_for_each(within(-1e6, 1e6))
}

keys! {
    pub struct UcmecKeys {
        /// Users, each with a new task in every slot.
        users: usize = 10, within(1, 1000);
        /// Access points.
        access_points: usize = 50, within(1, 10_000);
        /// Where the edge CPUs stand, as [x, y] from a corner of the square.
        cpu_positions_m: Vec<[f64; 2]> = vec![[300.0, 300.0], [600.0, 300.0], [450.0, 600.0]],
            each(MAX_CPUS, point);
        /// Side of the square that holds the users and access points.
        area_m: f64 = 900.0, within(1.0, 1e6);
        /// Antennas of an access point.
        antennas: usize = 16, within(1, 100_000);
        /// Access points that serve each user.
        cluster_size: usize = 5, within(1, 1000);
        /// Slots in an episode.
        slots: usize = 300, within(1, 1_000_000);
        /// The delay that a task should not exceed.
        deadline_ms: f64 = 100.0, within(1e-3, 1e9);
        /// Uniform range of task sizes, in units of 8000 bits.
        task_size_kb: [f64; 2] = [50.0, 100.0], range_within(1e-3, 1e8);
        /// Uniform range of a task's work for its size.
        cycles_per_bit: [f64; 2] = [500.0, 1000.0], range_within(1e-3, 1e7);
        /// Uniform range of the users' CPU speeds.
        local_cpu_ghz: [f64; 2] = [2.0, 5.0], range_within(1e-4, 1e6);
        /// Uniform range of the edge CPUs' speeds.
        edge_cpu_ghz: [f64; 2] = [10.0, 20.0], range_within(1e-4, 1e6);
        /// A user's full transmit power, which pilots always use.
        max_power_w: f64 = 0.1, within(1e-9, 1e4);
        /// The shares of full power that a user chooses among.
        power_levels: Vec<f64> = vec![0.2, 0.4, 0.6, 0.8, 1.0], each(64, within(1e-9, 1.0));
        /// The uplink band.
        bandwidth_mhz: f64 = 20.0, within(1e-3, 1e6);
        /// Noise density, on the uplink and the fronthaul.
        noise_dbm_per_hz: f64 = -174.0, within(-300.0, 0.0);
        /// The uplink's carrier frequency.
        carrier_mhz: f64 = 1900.0, within(1.0, 1e6);
        /// Height of an access point's antennas.
        ap_height_m: f64 = 15.0, within(0.1, 1000.0);
        /// Height of a user's antenna.
        user_height_m: f64 = 1.65, within(0.0, 100.0);
        /// Distances at which the path loss exponent goes from 0 to 2, and from 2 to 3.5.
        breakpoints_m: [f64; 2] = [10.0, 15.0], range_within(0.01, 1e6);
        /// Standard deviation of the shadowing.
        shadowing_db: f64 = 8.0, within(0.0, 30.0);
        /// Share of the shadowing's variance that belongs to the access point.
        shadowing_ap_share: f64 = 0.5, within(0.0, 1.0);
        /// "shared": all users send over the whole band; "orthogonal": each has an equal slice.
        access: Access = Access::Shared, any;
        /// Whether the fading of a user's own signal counts as interference.
        beamforming_uncertainty: bool = true, any;
        /// "mmwave" links from access points to CPUs interfere; "ideal" ones take no time.
        fronthaul: FronthaulKind = FronthaulKind::Mmwave, any;
        /// The fronthaul's band.
        fronthaul_bandwidth_mhz: f64 = 2000.0, within(1e-3, 1e6);
        /// Transmit power of a fronthaul link.
        fronthaul_power_w: f64 = 1.0, within(1e-9, 1e4);
        /// Noise figure of a CPU's receiver.
        fronthaul_noise_figure_db: f64 = 9.0, within(0.0, 100.0);
        /// Gain of a fronthaul antenna within its beam.
        main_lobe_db: f64 = 10.0, within(-100.0, 100.0);
        /// Gain of a fronthaul antenna outside its beam.
        side_lobe_db: f64 = -10.0, within(-100.0, 100.0);
        /// Width of that beam.
        beamwidth_deg: f64 = 30.0, within(0.0, 360.0);
        /// A link of length d has line of sight with probability exp(-d times this).
        blockage_per_m: f64 = 6e-4, within(0.0, 1e3);
        /// The fronthaul's path loss exponent with line of sight.
        los_exponent: f64 = 2.5, within(0.0, 10.0);
        /// The fronthaul's path loss exponent without it.
        nlos_exponent: f64 = 4.0, within(0.0, 10.0);
        /// The longest delay that a task is charged.
        delay_cap_ms: f64 = 1000.0, within(1e-3, 1e9);
        /// "per-seed" keeps one layout for all of a seed's episodes; "per-episode" draws anew.
        layout: LayoutScope = LayoutScope::PerSeed, any;
        /// Gives every seed the layout of this one.
        layout_seed: Option<u64> = None, any;
        /// "paper" holds no channel; "full" has the user's own uplink, fronthaul and CPU speeds.
        observation: Observation = Observation::Paper, any;
        /// What a central critic sees: "all" users' own numbers, or their means, "pooled".
        critic_state: CriticState = CriticState::All, any;
        /// Uniform range of the speeds at which users walk.
        speed_m_per_s: [f64; 2] = [0.0, 0.0], range_within(0.0, 1e4);
        /// Length of a slot, which sets how far users walk in one and cuts a trace's times.
        slot_s: f64 = 0.1, within(1e-6, 1e4);
        /// Share of the slots in which an edge CPU is down.
        outage_share: f64 = 0.0, within(0.0, 1.0);
        /// Mean length of an outage.
        outage_slots: f64 = 5.0, within(1.0, 1e6);
        /// Whether a user is barred from choosing an edge CPU that is down.
        mask_outages: bool = false, any, added;
        /// A CSV file that places users, access points and edge CPUs.
        positions_file: DataKey = DataKey::default(), DataKind::Positions.only();
        /// A CSV file of task arrivals and sizes, which episodes are cut from.
        tasks_file: DataKey = DataKey::default(), DataKind::Tasks.only();
        /// Share of `tasks_file`, at its end, that is evaluated on and not trained on.
        held_out_share: f64 = 0.2, within(0.0, 0.9);
    }
    with data: ScenarioData;
}

impl UcmecKeys {
    /// Reads the keys, with those that follow from the user's data.
    pub fn resolve(table: &Table) -> Result<Self, KeyError> {
        let mut resolver = KeyResolver::new(table)?;
        Self::derive_from_data(&mut resolver)?;
        let mut keys = resolver.read(Self::read_and_check)?;
        keys.data = resolver.finish(keys.slots, keys.slot_s, keys.held_out_share);
        keys.apply_data();
        Ok(keys)
    }

    pub(super) fn inert_keys(&self) -> Vec<InertKey> {
        const MMWAVE_KEYS: &[&str] = &[
            "fronthaul_bandwidth_mhz",
            "fronthaul_power_w",
            "fronthaul_noise_figure_db",
            "main_lobe_db",
            "side_lobe_db",
            "beamwidth_deg",
            "blockage_per_m",
            "los_exponent",
            "nlos_exponent",
        ];
        [
            InertKey::when(
                self.fronthaul == FronthaulKind::Ideal,
                MMWAVE_KEYS,
                "fronthaul",
                "with an ideal fronthaul",
            ),
            InertKey::when(
                self.shadowing_db == 0.0,
                &["shadowing_ap_share"],
                "shadowing_db",
                "without shadowing",
            ),
            InertKey::when(
                self.speed_m_per_s[1] == 0.0 && self.data.tasks().is_none(),
                &["slot_s"],
                "speed_m_per_s",
                "while users stand still and there is no trace",
            ),
            self.outage_model().inert_keys(),
            self.data.inert_keys(),
        ]
        .concat()
    }

    /// Applies the rules that span several keys.
    fn read_and_check(table: &Table) -> Result<Self, KeyError> {
        let keys = Self::read(table)?;
        check_decision_count(keys.slots, "users", keys.users)?;
        let refuse =
            |key, reason: String, other| Err(KeyError::new(key, reason).related_to(&[other]));
        let Self { cluster_size, access_points, main_lobe_db, side_lobe_db, .. } = keys;
        if cluster_size > access_points {
            let reason =
                format!("must not exceed `access_points` ({access_points}), but is {cluster_size}");
            return refuse("cluster_size", reason, "access_points");
        }
        if side_lobe_db > main_lobe_db {
            let reason =
                format!("must not exceed `main_lobe_db` ({main_lobe_db}), but is {side_lobe_db}");
            return refuse("side_lobe_db", reason, "main_lobe_db");
        }
        if keys.layout_seed.is_some() && keys.layout == LayoutScope::PerEpisode {
            let reason = "pins one layout, so it cannot go with `layout = \"per-episode\"`";
            return refuse("layout_seed", reason.into(), "layout");
        }
        keys.outage_model().check()?;
        Ok(keys)
    }

    /// Whether `mask_outages` can have an effect.
    pub(super) fn can_mask_outages(&self) -> bool {
        self.outage_share > 0.0
    }

    pub(crate) fn outage_model(&self) -> OutageModel {
        OutageModel { share: self.outage_share, mean_slots: self.outage_slots }
    }

    pub fn cpus(&self) -> usize {
        self.cpu_positions_m.len()
    }

    pub fn deadline_s(&self) -> f64 {
        self.deadline_ms / 1e3
    }

    pub fn delay_cap_s(&self) -> f64 {
        self.delay_cap_ms / 1e3
    }

    /// The index of the highest power level.
    pub fn full_level(&self) -> usize {
        let levels = self.power_levels.iter().enumerate();
        levels.max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(level, _)| level)
    }

    pub fn power_w(&self, level: usize) -> f64 {
        self.power_levels[level] * self.max_power_w
    }
}
