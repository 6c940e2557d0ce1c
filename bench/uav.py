"""UAVs as edge servers for moving users, as a PettingZoo environment.

Everything is in SI units and nothing is scaled, so one observation holds numbers from 1e-11 to 1e6.
That is deliberate: it is how such environments are written, and a trainer has to cope with it.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

Array = NDArray[np.float64]
Observations = dict[str, NDArray[np.float32]]
Infos = dict[str, dict[str, Any]]

SIDE_M = 1000.0
HEIGHT_M = 100.0
RANGE_M = 400.0
SLOT_S = 2.0
UAV_SPEED_M_S = 30.0
CLUSTER_MARGIN_M = 150.0
CLUSTER_SPREAD_M = 60.0
CLUSTER_SPEED_M_S = 2.0
USER_SPEED_M_S = 1.0

GAIN_AT_1_M = 1e-5
TRANSMIT_W = 0.1
NOISE_W = 1e-13
BANDWIDTH_HZ = 1e6

MIN_TASK_BITS = 0.5e6
MAX_TASK_BITS = 1.5e6
CYCLES_PER_BIT = 1000.0
USER_CPU_HZ = 1e9
UAV_CPU_HZ = 6e9
CAPACITANCE = 1e-27
UAV_MASS_KG = 2.0

# The weights turn joules into seconds. A UAV's battery is far larger than a user's.
USER_ENERGY_WEIGHT = 0.1
FLIGHT_ENERGY_WEIGHT = 1e-4

LOCAL = 0
LOCAL_S_PER_BIT = CYCLES_PER_BIT / USER_CPU_HZ
LOCAL_J_PER_BIT = CAPACITANCE * USER_CPU_HZ**2 * CYCLES_PER_BIT


def within_speed_limit(velocity: Array) -> Array:
    speed = np.hypot(velocity[:, :1], velocity[:, 1:])
    limited: Array = velocity * (UAV_SPEED_M_S / np.maximum(speed, UAV_SPEED_M_S))
    return limited


class UavMec(ParallelEnv[str, NDArray[np.float32], Any]):
    """Each UAV picks a velocity. Each user picks a server and the share of its task to offload.

    Server 0 is the user's own CPU, and server k + 1 is UAV k. Every agent's reward is minus the
    slot's cost, which is the users' mean delay plus the weighted energy.
    """

    metadata = {"name": "uav_mec_v0"}
    fixed_policies = ["heuristic", "hover", "local"]

    def __init__(self, n_users: int = 8, n_uavs: int = 2, slots: int = 30) -> None:
        self.n_users = n_users
        self.n_uavs = n_uavs
        self.max_cycles = slots
        self.uavs = [f"uav_{k}" for k in range(n_uavs)]
        self.users = [f"user_{i}" for i in range(n_users)]
        self.possible_agents = self.uavs + self.users
        self.agents = []
        self.rng = np.random.default_rng()
        self.other_uavs = ~np.eye(n_uavs, dtype=bool)
        self.state_space = spaces.Box(-np.inf, np.inf, (2 * n_uavs + 3 * n_users + 1,))
        self.observation_spaces = {}
        self.action_spaces = {}
        for uav in self.uavs:
            self.observation_spaces[uav] = spaces.Box(-np.inf, np.inf, (2 * n_uavs + 3 * n_users,))
            self.action_spaces[uav] = spaces.Box(-UAV_SPEED_M_S, UAV_SPEED_M_S, (2,))
        for user in self.users:
            self.observation_spaces[user] = spaces.Box(-np.inf, np.inf, (3 + 4 * n_uavs,))
            self.action_spaces[user] = spaces.Dict(
                server=spaces.Discrete(1 + n_uavs), share=spaces.Box(0.0, 1.0, (1,))
            )

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, Infos]:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents = self.possible_agents.copy()
        self.slot = 0
        self.totals = np.zeros(4)
        self.load = np.zeros(self.n_uavs)
        # There are as many clusters as UAVs, and each drifts in a direction of its own.
        self.cluster = self.rng.permutation(self.n_users) % self.n_uavs
        centres = self.rng.uniform(CLUSTER_MARGIN_M, SIDE_M - CLUSTER_MARGIN_M, (self.n_uavs, 2))
        scatter = self.rng.normal(0, CLUSTER_SPREAD_M, (self.n_users, 2))
        self.drift = self.rng.normal(0, CLUSTER_SPEED_M_S, (self.n_uavs, 2))[self.cluster]
        self.user_xy = (centres[self.cluster] + scatter).clip(0, SIDE_M)
        self.uav_xy = self.rng.uniform(0, SIDE_M, (self.n_uavs, 2))
        return self._begin_slot()

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        velocity = within_speed_limit(np.array([actions[uav] for uav in self.uavs], dtype=float))
        server = np.array([actions[user]["server"] for user in self.users])
        share = np.array([actions[user]["share"][0] for user in self.users], dtype=float)
        assert self.allowed[np.arange(self.n_users), server].all(), "a UAV is out of range"

        sent_bits = self.task_bits * share.clip(0, 1) * (server != LOCAL)
        kept_bits = self.task_bits - sent_bits
        upload_s_per_bit, compute_s_per_bit, self.load = self._offloading(server)
        remote_s = sent_bits * (upload_s_per_bit + compute_s_per_bit)
        delay_s = np.maximum(kept_bits * LOCAL_S_PER_BIT, remote_s).sum() / self.n_users
        upload_j = TRANSMIT_W * sent_bits * upload_s_per_bit
        user_j = (kept_bits * LOCAL_J_PER_BIT + upload_j).sum() / self.n_users
        flight_j = 0.5 * UAV_MASS_KG * SLOT_S * (velocity**2).sum() / self.n_uavs
        cost = float(delay_s + USER_ENERGY_WEIGHT * user_j + FLIGHT_ENERGY_WEIGHT * flight_j)
        self.totals += (cost, delay_s, user_j, flight_j)

        walk = self.rng.normal(0, USER_SPEED_M_S, (self.n_users, 2))
        self.user_xy = (self.user_xy + (self.drift + walk) * SLOT_S).clip(0, SIDE_M)
        self.uav_xy = (self.uav_xy + velocity * SLOT_S).clip(0, SIDE_M)
        self.slot += 1
        observations, infos = self._begin_slot()
        is_over = self.slot >= self.max_cycles
        rewards = dict.fromkeys(self.agents, -cost)
        terminated = dict.fromkeys(self.agents, False)
        truncated = dict.fromkeys(self.agents, is_over)
        if is_over:
            self.agents = []
        return observations, rewards, terminated, truncated, infos

    def state(self) -> NDArray[np.float32]:
        parts = (self.uav_xy.ravel(), self.user_xy.ravel(), self.task_bits, [self.slot])
        return np.concatenate(parts, dtype=np.float32)

    def figures(self) -> dict[str, float]:
        """Means over the slots so far, and over the users or the UAVs."""
        names = ("cost", "delay_s", "user_energy_j", "flight_energy_j")
        return dict(zip(names, (self.totals / max(self.slot, 1)).tolist(), strict=True))

    def act(self, name: str) -> dict[str, Any]:
        """The actions of one of `fixed_policies`."""
        if name not in self.fixed_policies:
            raise ValueError(f"no fixed policy named {name}: choose from {self.fixed_policies}")
        velocity = np.zeros((self.n_uavs, 2))
        server = np.full(self.n_users, LOCAL)
        if name == "heuristic":
            velocity = within_speed_limit((self._destinations() - self.uav_xy) / SLOT_S)
        if name != "local":
            # The nearest UAV has the highest gain, and it is in range if any is.
            server = np.where(self.allowed[:, 1:].any(axis=1), self.gain.argmax(axis=1) + 1, LOCAL)
        upload_s_per_bit, compute_s_per_bit, _ = self._offloading(server)
        # At this share the local part and the offloaded part finish together.
        share = LOCAL_S_PER_BIT / (LOCAL_S_PER_BIT + upload_s_per_bit + compute_s_per_bit)
        share = (share * (server != LOCAL)).astype(np.float32)
        actions: dict[str, Any] = dict(zip(self.uavs, velocity.astype(np.float32), strict=True))
        for i, user in enumerate(self.users):
            actions[user] = {"server": int(server[i]), "share": share[i : i + 1]}
        return actions

    def _destinations(self) -> Array:
        """A cluster's centre for each UAV, matching the closest pairs first."""
        clusters = range(min(self.n_uavs, self.n_users))
        centres = np.array([self.user_xy[self.cluster == c].mean(axis=0) for c in clusters])
        distance = np.linalg.norm(self.uav_xy[:, None] - centres, axis=2)
        destinations = self.uav_xy.copy()
        for _ in clusters:
            uav, cluster = np.unravel_index(distance.argmin(), distance.shape)
            destinations[uav] = centres[cluster]
            distance[uav] = np.inf
            distance[:, cluster] = np.inf
        return destinations

    def _offloading(self, server: NDArray[np.int64]) -> tuple[Array, Array, Array]:
        """Each user's seconds a bit to upload and to compute, and each UAV's number of users.

        A user has a channel of its own, but shares the UAV's CPU equally with the others that pick
        it. The times of a user that stays local are finite and mean nothing.
        """
        load = np.bincount(server, minlength=1 + self.n_uavs).astype(float)
        gain = self.gain[np.arange(self.n_users), server - 1]
        rate = BANDWIDTH_HZ * np.log2(1 + gain * (TRANSMIT_W / NOISE_W))
        return 1 / rate, load[server] * (CYCLES_PER_BIT / UAV_CPU_HZ), load[1:]

    def _begin_slot(self) -> tuple[Observations, Infos]:
        """Draws the tasks, works out the channels and returns what the agents know of them."""
        self.task_bits = self.rng.uniform(MIN_TASK_BITS, MAX_TASK_BITS, self.n_users)
        to_uavs = self.uav_xy - self.user_xy[:, None]
        ground_m2 = (to_uavs**2).sum(axis=2)
        self.gain: Array = GAIN_AT_1_M / (ground_m2 + HEIGHT_M**2)
        self.allowed = np.ones((self.n_users, 1 + self.n_uavs), dtype=np.int8)
        self.allowed[:, 1:] = ground_m2 <= RANGE_M**2

        uav_parts = (
            self.uav_xy,
            (self.uav_xy - self.uav_xy[:, None])[self.other_uavs].reshape(self.n_uavs, -1),
            -to_uavs.swapaxes(0, 1).reshape(self.n_uavs, -1),
            self.task_bits[None].repeat(self.n_uavs, axis=0),
        )
        user_parts = (
            self.user_xy,
            self.task_bits[:, None],
            to_uavs.reshape(self.n_users, -1),
            self.gain,
            # Each UAV broadcasts how many users it served in the last slot.
            self.load[None].repeat(self.n_users, axis=0),
        )
        uav_rows = np.concatenate(uav_parts, axis=1, dtype=np.float32)
        user_rows = np.concatenate(user_parts, axis=1, dtype=np.float32)
        observations = dict(zip(self.possible_agents, [*uav_rows, *user_rows], strict=True))
        infos: Infos = {uav: {} for uav in self.uavs}
        for user, allowed in zip(self.users, self.allowed.copy(), strict=True):
            infos[user] = {"action_mask": {"server": allowed, "share": None}}
        return observations, infos
