"""`simple_spread_v3` from `mpe2` as a batch environment, written for speed.

At this size a NumPy call costs more than its arithmetic. Most of the model is linear, so each
linear part is one product with a constant matrix, and the episodes lie along the last axis.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

import brink

AGENTS = 3
STEPS = 25
LOCAL_RATIO = 0.5
DT = 0.1
DAMPING = 0.25
CONTACT_DISTANCE = 0.3
CONTACT_FORCE = 100.0
CONTACT_MARGIN = 1e-3
# The rows are x and y, and the columns are the actions: none, left, right, down and up.
THRUST = 5 * np.array([[0, -1, 1, 0, 0], [0, 0, 0, -1, 1]], np.float32)

# The world has three rows of each kind, which these matrices select. A row holds every episode's x
# and then every episode's y. A contact belongs to a pair of agents.
POSITION, VELOCITY, LANDMARK, PUSH, CONTACT = np.eye(5 * AGENTS).reshape(5, AGENTS, -1)
STATE_ROWS = 3 * AGENTS
# Each row is a pair of agents, which a contact pushes in opposite directions.
PAIRS = np.array([[1, -1, 0], [1, 0, -1], [0, 1, -1]])


def motion_matrix() -> Any:
    """From the world to the next positions and velocities. A position moves by the old velocity."""
    force = PUSH + CONTACT_FORCE * CONTACT_MARGIN * PAIRS.T @ CONTACT
    rows = [POSITION + DT * VELOCITY, (1 - DAMPING) * VELOCITY + DT * force]
    return np.concatenate(rows, dtype=np.float32)


def offset_matrix() -> Any:
    """From the state to the offsets within each pair, and then from each agent to each landmark."""
    rows = [PAIRS @ POSITION, *(LANDMARK - position for position in POSITION)]
    return np.concatenate(rows, dtype=np.float32)[:, :STATE_ROWS].copy()


def observation_matrix() -> Any:
    """From the state, with x and y in turn, to the agents' observations end to end."""
    rows = []
    for agent, position in enumerate(POSITION):
        others = np.delete(POSITION, agent, axis=0)
        # The agents are silent, so the messages that they hear are zero.
        messages = np.zeros_like(others)
        rows += [VELOCITY[agent], position, *(LANDMARK - position), *(others - position), *messages]
    return np.kron(np.array(rows)[:, :STATE_ROWS], np.eye(2)).T.astype(np.float32, order="C")


def reward_matrix() -> Any:
    """From the pairs that collide and each landmark's distance to its nearest agent, to rewards."""
    rows = [-LOCAL_RATIO * np.abs(PAIRS), np.full((AGENTS, AGENTS), LOCAL_RATIO - 1)]
    return np.concatenate(rows, dtype=np.float32)


MOTION = motion_matrix()
OFFSETS = offset_matrix()
OBSERVATIONS = observation_matrix()
REWARDS = reward_matrix()


class SpreadBatch(brink.BatchEnvironment):
    """Three agents cover three landmarks without colliding."""

    def __init__(self, episodes: int) -> None:
        self.episodes = episodes
        self.slots = STEPS
        observation_space = spaces.Box(-np.inf, np.inf, (OBSERVATIONS.shape[1] // AGENTS,))
        self.groups = {"agent": brink.Group(AGENTS, observation_space, spaces.Discrete(5))}

        # Every view is made here, so that a step spends no time on slicing.
        world = np.zeros((5, AGENTS, 2, episodes), np.float32)
        self.positions, self.velocities, self.landmarks, push, self.contacts = world
        self.push = push.swapaxes(0, 1)
        self.world = world.reshape(5 * AGENTS, -1)
        self.moving = self.world[: 2 * AGENTS]
        self.state_rows = self.world[:STATE_ROWS]
        self.state_columns = self.state_rows.reshape(-1, episodes).T

        self.offsets = np.zeros((len(OFFSETS), 2 * episodes), np.float32)
        self.pair_offsets = self.offsets[:AGENTS].reshape(AGENTS, 2, episodes)
        self.squares = np.zeros_like(self.offsets)
        self.x_squares, self.y_squares = np.split(self.squares, 2, axis=1)
        self.distances = np.zeros((len(OFFSETS), episodes), np.float32)
        self.gaps, *self.to_landmarks = np.split(self.distances, 1 + AGENTS)
        penalties = np.zeros((2 * AGENTS, episodes), np.float32)
        self.collisions, self.nearest = np.split(penalties, 2)
        self.penalties = penalties.T

    def reset(self, seed: int) -> brink.Step:
        rng = np.random.default_rng(seed)
        positions, landmarks = rng.uniform(-1, 1, (2, self.episodes, AGENTS, 2))
        return self.place(positions, landmarks)

    def place(self, positions: Any, landmarks: Any) -> brink.Step:
        """Begins episodes at rest from the given places, each `[episodes, 3, 2]`."""
        self.positions[:] = positions.transpose(1, 2, 0)
        self.landmarks[:] = landmarks.transpose(1, 2, 0)
        self.velocities[:] = 0
        return brink.Step(self._observe())

    def step(self, actions: Any) -> brink.Step:
        # The force of a contact is a softplus of its depth. Beyond the clipping, that is either
        # zero or the depth itself, and `np.logaddexp` would be slower than all of these calls.
        depth = (CONTACT_DISTANCE - self.gaps) * (1 / CONTACT_MARGIN)
        softplus = np.maximum(np.log(1 + np.exp(np.minimum(np.maximum(depth, -30), 30))), depth)
        np.multiply(self.pair_offsets, (softplus / self.gaps)[:, None], out=self.contacts)
        self.push[:] = THRUST.take(actions.T[0], axis=1)
        self.moving[:] = MOTION.dot(self.world)
        observations = self._observe()

        first, second, third = self.to_landmarks
        np.minimum(np.minimum(first, second), third, out=self.nearest)
        self.collisions[:] = self.gaps < CONTACT_DISTANCE
        return brink.Step(observations, None, self.penalties.dot(REWARDS))

    def _observe(self) -> Any:
        """Also measures the distances, which serve this step's rewards and the next's contacts."""
        OFFSETS.dot(self.state_rows, out=self.offsets)
        np.square(self.offsets, out=self.squares)
        np.sqrt(self.x_squares + self.y_squares, out=self.distances)
        return self.state_columns.dot(OBSERVATIONS).reshape(self.episodes, AGENTS, -1)
