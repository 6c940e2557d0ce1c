"""Copy your own model over this one, which an experiment names as `env = "model:Offloading"`."""

from typing import Any

import numpy as np
from gymnasium import spaces

import brink


class Offloading(brink.BatchEnvironment):
    """Each user computes its task itself, or shares a faster server with the others who offload."""

    def __init__(self, episodes: int, users: int = 4, server_speed: float = 3.0) -> None:
        self.slots = 10
        self.groups = {"user": brink.Group(users, spaces.Box(0, 1, (1,)), spaces.Discrete(2))}
        self.shape = (episodes, users, 1)
        self.server_speed = server_speed

    def reset(self, seed: int) -> brink.Step:
        self.rng = np.random.default_rng(seed)
        self.work = self.rng.random(self.shape)
        return brink.Step(self.work)

    def step(self, actions: Any) -> brink.Step:
        sharers = actions.sum(axis=1, keepdims=True)
        latency = self.work * np.where(actions == 1, sharers / self.server_speed, 1.0)
        self.work = self.rng.random(self.shape)
        return brink.Step(self.work, rewards=-latency[..., 0])
