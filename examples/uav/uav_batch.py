"""UAVs fly as edge servers over moving users, who offload a share of each task.

Everything is in SI units, and nothing is scaled.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

import brink

Array = NDArray[np.float64]

SIDE_M = 1000.0
HEIGHT_M = 100.0
SLOT_S = 2.0
CLUSTER_MARGIN_M = 150.0
CLUSTER_SPREAD_M = 60.0
CLUSTER_SPEED_M_S = 2.0
USER_SPEED_M_S = 1.0

GAIN_AT_1_M = 1e-5
TRANSMIT_W = 0.1
NOISE_W = 1e-13

MIN_TASK_BITS = 0.5e6
MAX_TASK_BITS = 1.5e6
CYCLES_PER_BIT = 1000.0
USER_CPU_HZ = 1e9
CAPACITANCE = 1e-27
UAV_MASS_KG = 2.0

# The weights turn joules into seconds. A UAV's battery is far larger than a user's.
USER_ENERGY_WEIGHT = 0.1
FLIGHT_ENERGY_WEIGHT = 1e-4

LOCAL = 0
LOCAL_S_PER_BIT = CYCLES_PER_BIT / USER_CPU_HZ
LOCAL_J_PER_BIT = CAPACITANCE * USER_CPU_HZ**2 * CYCLES_PER_BIT

FIGURES = ("cost", "delay_s", "user_energy_j", "flight_energy_j")
UAV_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


class Uavs(brink.BatchEnvironment):
    """Each UAV picks a velocity. Each user picks a server and the share of its task to offload.

    Server 0 is the user's own CPU, and server k + 1 is UAV k, which must be in range. Every agent's
    reward is minus the slot's cost, which is the users' mean delay plus the weighted energy.
    """

    fixed_policies = ["heuristic", "hover", "local"]

    def __init__(
        self,
        episodes: int,
        users: int = 8,
        uavs: int = 2,
        slots: int = 30,
        range_m: float = 400.0,
        speed_m_s: float = 30.0,
        bandwidth_hz: float = 1e6,
        uav_cpu_hz: float = 6e9,
    ) -> None:
        self.episodes = episodes
        self.users = users
        self.uavs = uavs
        self.slots = slots
        self.range_m = range_m
        self.speed_m_s = speed_m_s
        self.bandwidth_hz = bandwidth_hz
        self.uav_cpu_hz = uav_cpu_hz
        uav_observation = spaces.Box(-np.inf, np.inf, (2 * uavs + 3 * users,))
        uav_action = spaces.Box(-speed_m_s, speed_m_s, (2,))
        user_observation = spaces.Box(-np.inf, np.inf, (3 + 4 * uavs,))
        user_action = spaces.Dict(server=spaces.Discrete(1 + uavs), share=spaces.Box(0, 1, (1,)))
        self.groups = {
            "uav": brink.Group(uavs, uav_observation, uav_action),
            "user": brink.Group(users, user_observation, user_action),
        }

    def reset(self, seed: int) -> brink.Step:
        self.rng = np.random.default_rng(seed)
        self.slot = 0
        self.totals = np.zeros((len(FIGURES), self.episodes))
        self.load = np.zeros((self.episodes, self.uavs))
        self.trail: list[Array] = []
        # There are as many clusters as UAVs, and each drifts in a direction of its own.
        in_turn = np.tile(np.arange(self.users) % self.uavs, (self.episodes, 1))
        cluster = self.rng.permuted(in_turn, axis=1)
        self.in_cluster = cluster[:, :, None] == np.arange(self.uavs)
        shape = (self.episodes, self.uavs, 2)
        centres = self.rng.uniform(CLUSTER_MARGIN_M, SIDE_M - CLUSTER_MARGIN_M, shape)
        scatter = self.rng.normal(0, CLUSTER_SPREAD_M, (self.episodes, self.users, 2))
        self.drift = self.in_cluster @ self.rng.normal(0, CLUSTER_SPEED_M_S, shape)
        self.user_xy = (self.in_cluster @ centres + scatter).clip(0, SIDE_M)
        self.uav_xy = self.rng.uniform(0, SIDE_M, shape)
        return brink.Step(self._begin_slot())

    def step(self, actions: Any) -> brink.Step:
        velocity = self._within_speed_limit(actions["uav"])
        server = actions["user"][:, :, 0].astype(int)
        share = actions["user"][:, :, 1]
        if not np.take_along_axis(self.allowed, server[:, :, None], axis=2).all():
            raise ValueError("a user picked a UAV that is out of range")

        sent_bits = self.task_bits * share * (server != LOCAL)
        kept_bits = self.task_bits - sent_bits
        upload_s_per_bit, compute_s_per_bit, self.load = self._offloading(server)
        remote_s = sent_bits * (upload_s_per_bit + compute_s_per_bit)
        delay_s = np.maximum(kept_bits * LOCAL_S_PER_BIT, remote_s).mean(axis=1)
        upload_j = TRANSMIT_W * sent_bits * upload_s_per_bit
        user_j = (kept_bits * LOCAL_J_PER_BIT + upload_j).mean(axis=1)
        flight_j = 0.5 * UAV_MASS_KG * SLOT_S * (velocity**2).sum(axis=2).mean(axis=1)
        cost = delay_s + USER_ENERGY_WEIGHT * user_j + FLIGHT_ENERGY_WEIGHT * flight_j
        self.totals += (cost, delay_s, user_j, flight_j)

        walk = self.rng.normal(0, USER_SPEED_M_S, self.user_xy.shape)
        self.user_xy = (self.user_xy + (self.drift + walk) * SLOT_S).clip(0, SIDE_M)
        self.uav_xy = (self.uav_xy + velocity * SLOT_S).clip(0, SIDE_M)
        self.slot += 1
        reward = -cost[:, None]
        rewards = {name: reward.repeat(group.agents, axis=1) for name, group in self.groups.items()}
        return brink.Step(self._begin_slot(), rewards=rewards)

    def action_masks(self) -> dict[str, Any]:
        return {"user": self.allowed}

    def state(self) -> Any:
        parts = (
            self.uav_xy.reshape(self.episodes, -1),
            self.user_xy.reshape(self.episodes, -1),
            self.task_bits,
            np.full((self.episodes, 1), self.slot),
        )
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def figures(self) -> dict[str, Any]:
        """Means over the slots so far, and over the users or the UAVs."""
        return dict(zip(FIGURES, self.totals / max(self.slot, 1), strict=True))

    def act(self, name: str) -> dict[str, Any]:
        """`heuristic` flies to the clusters and takes the nearest UAV. `hover` does not fly."""
        if name not in self.fixed_policies:
            raise ValueError(f"no fixed policy named {name}: choose from {self.fixed_policies}")
        velocity = np.zeros_like(self.uav_xy)
        server = np.full((self.episodes, self.users), LOCAL)
        if name == "heuristic":
            velocity = self._within_speed_limit((self._destinations() - self.uav_xy) / SLOT_S)
        if name != "local":
            # The nearest UAV has the highest gain, and it is in range if any is.
            in_range = self.allowed[:, :, 1:].any(axis=2)
            server = np.where(in_range, 1 + self.gain.argmax(axis=2), LOCAL)
        upload_s_per_bit, compute_s_per_bit, _ = self._offloading(server)
        # At this share the local part and the offloaded part finish together.
        share = LOCAL_S_PER_BIT / (LOCAL_S_PER_BIT + upload_s_per_bit + compute_s_per_bit)
        return {
            "uav": velocity.astype(np.float32),
            "user": np.stack([server, share * (server != LOCAL)], axis=2, dtype=np.float32),
        }

    def render(self) -> str:
        """The first episode's trajectories from above, as an SVG in which a unit is a metre."""
        # An SVG's y axis points down.
        paths = np.stack(self.trail, axis=1) * (1, -1) + (0, SIDE_M)
        marks = [trajectory(path, "#777777", 5) for path in paths[self.uavs :]]
        for k, path in enumerate(paths[: self.uavs]):
            marks.append(trajectory(path, UAV_COLOURS[k % len(UAV_COLOURS)], 12))
        caption = f"UAVs (colour) and users (grey) after {self.slot * SLOT_S:g} s, now at the dots"
        lines = [
            '<svg xmlns="http://www.w3.org/2000/svg" width="520" font-family="sans-serif"'
            f' font-size="24" viewBox="0 0 {SIDE_M + 40:g} {SIDE_M + 100:g}">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<g transform="translate(20 20)">',
            f'<rect width="{SIDE_M:g}" height="{SIDE_M:g}" fill="none" stroke="#bbbbbb"/>',
            *marks,
            f'<text y="{SIDE_M + 55:g}">{caption}</text>',
            f'<path d="M{SIDE_M:g} {SIDE_M + 25:g}h-200" stroke="black" stroke-width="4"/>',
            f'<text x="{SIDE_M - 100:g}" y="{SIDE_M + 55:g}" text-anchor="middle">200 m</text>',
            "</g>",
            "</svg>",
        ]
        return "\n".join(lines)

    def _within_speed_limit(self, velocity: Array) -> Array:
        speed = np.hypot(velocity[:, :, :1], velocity[:, :, 1:])
        limited: Array = velocity * (self.speed_m_s / np.maximum(speed, self.speed_m_s))
        return limited

    def _destinations(self) -> Array:
        """A cluster's centre for each UAV, matching the closest pairs first."""
        clusters = min(self.uavs, self.users)
        members = self.in_cluster[:, :, :clusters].swapaxes(1, 2)
        centres = members @ self.user_xy / members.sum(axis=2, keepdims=True)
        distance = np.linalg.norm(self.uav_xy[:, :, None] - centres[:, None], axis=3)
        destinations = self.uav_xy.copy()
        episode = np.arange(self.episodes)
        for _ in range(clusters):
            uav, cluster = np.divmod(distance.reshape(self.episodes, -1).argmin(axis=1), clusters)
            destinations[episode, uav] = centres[episode, cluster]
            distance[episode, uav] = np.inf
            distance[episode, :, cluster] = np.inf
        return destinations

    def _offloading(self, server: NDArray[np.int64]) -> tuple[Array, Array, Array]:
        """Each user's seconds a bit to upload and to compute, and each UAV's number of users.

        A user has a channel of its own, but shares the UAV's CPU equally with the others that pick
        it. The times of a user that stays local are finite and mean nothing.
        """
        episode = np.arange(self.episodes)[:, None]
        uav = server - 1
        load = (uav[:, None] == np.arange(self.uavs)[:, None]).sum(axis=2, dtype=float)
        gain = self.gain[episode, np.arange(self.users), uav]
        rate = self.bandwidth_hz * np.log2(1 + gain * (TRANSMIT_W / NOISE_W))
        return 1 / rate, load[episode, uav] * (CYCLES_PER_BIT / self.uav_cpu_hz), load

    def _begin_slot(self) -> dict[str, Any]:
        """Draws the tasks, works out the channels and returns what the agents know of them."""
        self.trail.append(np.concatenate([self.uav_xy[0], self.user_xy[0]]))
        self.task_bits = self.rng.uniform(MIN_TASK_BITS, MAX_TASK_BITS, (self.episodes, self.users))
        to_uavs = self.uav_xy[:, None] - self.user_xy[:, :, None]
        ground_m2 = to_uavs[..., 0] ** 2 + to_uavs[..., 1] ** 2
        self.gain: Array = GAIN_AT_1_M / (ground_m2 + HEIGHT_M**2)
        self.allowed = np.ones((self.episodes, self.users, 1 + self.uavs), dtype=bool)
        self.allowed[:, :, 1:] = ground_m2 <= self.range_m**2

        between_uavs = self.uav_xy[:, None] - self.uav_xy[:, :, None]
        to_others = between_uavs[:, ~np.eye(self.uavs, dtype=bool)]
        uav_parts = (
            self.uav_xy,
            to_others.reshape(self.episodes, self.uavs, -1),
            -to_uavs.swapaxes(1, 2).reshape(self.episodes, self.uavs, -1),
            self.task_bits[:, None].repeat(self.uavs, axis=1),
        )
        user_parts = (
            self.user_xy,
            self.task_bits[:, :, None],
            to_uavs.reshape(self.episodes, self.users, -1),
            self.gain,
            # Each UAV broadcasts how many users it served in the last slot.
            self.load[:, None].repeat(self.users, axis=1),
        )
        return {
            "uav": np.concatenate(uav_parts, axis=2, dtype=np.float32),
            "user": np.concatenate(user_parts, axis=2, dtype=np.float32),
        }


def trajectory(path: Array, colour: str, radius: float) -> str:
    """An SVG line along `path`, with a dot at its end."""
    points = " ".join(f"{x:.0f},{y:.0f}" for x, y in path)
    x, y = path[-1]
    return (
        f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{radius / 3:.1f}"'
        f'/><circle cx="{x:.0f}" cy="{y:.0f}" r="{radius:g}" fill="{colour}"/>'
    )
