"""Binary offloading by devices that an access point powers wirelessly.

The model is that of Huang, Bi and Zhang, "Deep Reinforcement Learning for Online Computation
Offloading in Wireless Powered Mobile-Edge Computing Networks" (DROO), IEEE Transactions on Mobile
Computing.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

import brink

Array = NDArray[np.float64]

HARVEST_EFFICIENCY = 0.7
CYCLES_PER_BIT = 100.0
CAPACITANCE = 1e-26
BANDWIDTH_HZ = 2e6
OVERHEAD = 1.1
NOISE_W = 1e-10
# The devices take these weights in turn.
WEIGHTS = np.array([1.0, 1.5])
# These are for ten devices. For any other number they are interpolated.
MEAN_GAINS = np.array([8.42, 6.20, 4.67, 3.56, 2.82, 2.30, 1.85, 1.53, 1.31, 1.09]) * 1e-6

# A device that offloads for the whole frame sends this many bit/s times ln(1 + SNR).
LINK_BIT_S = BANDWIDTH_HZ / (OVERHEAD * np.log(2))
# The exhaustive search solves about this many allocations at once, which bounds its memory.
SEARCH_BLOCK = 8192


def snr_at(price: Array) -> Array:
    """The SNR s at which more time is worth its price: ln(1 + s) - s / (1 + s) = price."""
    # This is Newton's method on ln(1 + s), from above, where it cannot overshoot.
    nats = np.minimum(np.sqrt(2 * price), 1) + price
    for _ in range(3):
        slope = -np.expm1(-nats)
        nats -= (nats - slope - price) / slope
    snr: Array = np.expm1(nats)
    return snr


def weighted_rate(gains: Array, offload: NDArray[Any], power_w: float) -> Array:
    """The weighted sum rate in bit/s under the best time allocation. The last axis is the devices.

    The problem is concave, so at the optimum time has one price: it is worth as much to charging as
    to each upload. The price sets each SNR, and the SNRs set the shares of the frame.
    """
    harvest_w = HARVEST_EFFICIENCY * power_w * gains
    # Devices of one weight send at one SNR, so they are pooled, along a new first axis.
    members = np.arange(gains.shape[-1]) % len(WEIGHTS) == np.arange(len(WEIGHTS))[:, None]
    local_bit_s = np.cbrt(harvest_w / CAPACITANCE) / CYCLES_PER_BIT
    local = ((1 - offload) * local_bit_s) @ (WEIGHTS @ members) / LINK_BIT_S
    # An upload's SNR is its strength times the time for charging over the time for sending.
    strength = np.inner(members, offload * (harvest_w * gains / NOISE_W))
    weight = WEIGHTS.reshape(-1, *[1] * local.ndim)

    # Newton's method finds the price that equals the worth of charging. It works on their
    # logarithms, which are close to linear in each other, so a rough start and three steps do.
    price = local / 3 + 0.7 * np.log1p((weight * strength).sum(axis=0))
    for _ in range(3):
        snr = snr_at(price / weight)
        sending = strength / snr
        # The frame and the uploads are measured here in units of the time for charging.
        frame = 1 + sending.sum(axis=0)
        local_worth = local / 3 * np.cbrt(frame) ** 2
        worth = local_worth + (weight * strength / (1 + snr)).sum(axis=0)
        frame_fall = (sending * (1 + 1 / snr) ** 2 / weight).sum(axis=0)
        worth_fall = 2 / 3 * local_worth * frame_fall / frame + frame - 1
        price = price * (worth / price) ** (1 / (1 + worth_fall * price / worth))

    snr = snr_at(price / weight)
    charging = 1 / (1 + (strength / snr).sum(axis=0))
    offloaded = (weight * charging * strength / snr * np.log1p(snr)).sum(axis=0)
    rate: Array = LINK_BIT_S * (local * np.cbrt(charging) + offloaded)
    return rate


class WirelessPower(brink.BatchEnvironment):
    """One agent sees the channel gains and picks the devices that offload (1) in this frame.

    The frame is then divided optimally between charging and the uploads, and the reward is the
    weighted sum rate in Mbit/s. Frames are independent, so train with `gamma = 0`.
    """

    fixed_policies = ["local", "offload", "strongest", "optimum"]

    def __init__(
        self, episodes: int, devices: int = 10, frames: int = 20, power_w: float = 3.0
    ) -> None:
        self.episodes = episodes
        self.devices = devices
        self.power_w = power_w
        known = np.linspace(0, 1, len(MEAN_GAINS))
        self.mean_gains = np.interp(np.linspace(0, 1, devices), known, MEAN_GAINS)
        self.slots = frames
        observation_space = spaces.Box(0.0, np.inf, (devices,))
        action_space = spaces.MultiBinary(devices)
        self.groups = {"access_point": brink.Group(1, observation_space, action_space)}

    def reset(self, seed: int) -> brink.Step:
        self.rng = np.random.default_rng(seed)
        self.frame = 0
        self.total_mbit_s = np.zeros(self.episodes)
        self.total_offloading = np.zeros(self.episodes)
        return brink.Step(self._begin_frame())

    def step(self, actions: Any) -> brink.Step:
        mbit_s = weighted_rate(self.gains, actions, self.power_w) / 1e6
        self.total_mbit_s += mbit_s[:, 0]
        self.total_offloading += actions[:, 0].mean(axis=1)
        self.frame += 1
        return brink.Step(self._begin_frame(), rewards=mbit_s)

    def figures(self) -> dict[str, Any]:
        """The weighted sum rate and the share of devices that offload, as means over the frames."""
        frames = max(self.frame, 1)
        return {
            "rate_mbit_s": self.total_mbit_s / frames,
            "offloading": self.total_offloading / frames,
        }

    def refine(self, actions: Any) -> Any:
        """The best of the given choice and those that offload the k strongest channels."""
        return self._best(np.concatenate([actions, self._strongest()], axis=1))

    def act(self, name: str) -> Any:
        if name == "local":
            return np.zeros(self.gains.shape, np.int64)
        if name == "offload":
            return np.ones(self.gains.shape, np.int64)
        if name == "strongest":
            return self._best(self._strongest())
        if name == "optimum":
            return self._optimum()
        raise ValueError(f"no fixed policy named {name}: choose from {self.fixed_policies}")

    def _strongest(self) -> Any:
        """For each k from none to all, the choice that offloads the k strongest channels."""
        rank = (-self.gains).argsort(axis=2).argsort(axis=2)
        return (rank < np.arange(self.devices + 1)[:, None]).astype(np.int64)

    def _optimum(self) -> Any:
        """The best of all choices, whose number doubles with each device."""
        choices = 2**self.devices
        block = max(SEARCH_BLOCK // self.episodes, 16)
        best = self.act("local")
        for start in range(0, choices, block):
            numbers = np.arange(start, min(start + block, choices))
            bits = (numbers[:, None] >> np.arange(self.devices)) & 1
            candidates = np.broadcast_to(bits, (self.episodes, *bits.shape))
            best = self._best(np.concatenate([best, candidates], axis=1))
        return best

    def _best(self, candidates: Any) -> Any:
        """Each episode's best of `[episodes, candidates, devices]`, or the first of equals."""
        best = weighted_rate(self.gains, candidates, self.power_w).argmax(axis=1)
        return candidates[np.arange(self.episodes), best][:, None]

    def _begin_frame(self) -> Array:
        """Draws the power gains of Rayleigh fading, which are all that the agent observes."""
        self.gains: Array = self.rng.exponential(self.mean_gains, (self.episodes, 1, self.devices))
        return self.gains
