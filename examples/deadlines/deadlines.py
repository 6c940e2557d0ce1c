"""Many devices offload tasks with deadlines to several edges.

The model is that of Tang and Wong, "Deep Reinforcement Learning for Task Offloading in Mobile Edge
Computing Systems", IEEE Transactions on Mobile Computing.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

import brink

SLOT_S = 0.1
MIN_TASK_MBIT = 2.0
MAX_TASK_MBIT = 5.0
GCYCLES_PER_MBIT = 0.297

LOCAL = 0
# The earliest-finish rule expects a task to spend this long at an edge.
EXPECTED_EDGE_SLOTS = 2

# An offloaded task. It can be served from the slot `joins`, and is dropped before the slot `due`.
TASK = np.dtype(
    [
        ("episode", int),
        ("device", int),
        ("edge", int),
        ("mbit", float),
        ("joins", int),
        ("due", int),
    ]
)


def sum_at(index: tuple[Any, ...], values: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    """An array of `shape` in which each value is added at its index. Indices may repeat."""
    return np.bincount(np.ravel_multi_index(index, shape), values, np.prod(shape)).reshape(shape)


class Deadlines(brink.BatchEnvironment):
    """A device with a new task computes it locally (action 0) or sends it to edge k (action k + 1).

    A device has a FIFO queue for computing, one for sending and one at each edge. A queue serves
    one task a slot. A task costs its delay in slots, or `drop_cost` if it misses the deadline.

    A device observes its task's size, its waits to compute and to send, its backlog at each edge,
    and each edge's number of active queues in the last `history` slots.
    """

    fixed_policies = ["local", "fixed-edge", "earliest-finish"]

    def __init__(
        self,
        episodes: int,
        devices: int = 50,
        edges: int = 5,
        arrival_probability: float = 0.3,
        arrival_slots: int = 100,
        deadline_slots: int = 10,
        drop_cost: float = 20.0,
        device_ghz: float = 2.5,
        edge_ghz: float = 41.8,
        uplink_mbit_s: float = 14.0,
        history: int = 2,
    ) -> None:
        self.episodes = episodes
        self.devices = devices
        self.edges = edges
        self.arrival_probability = arrival_probability
        self.arrival_slots = arrival_slots
        self.deadline_slots = deadline_slots
        self.drop_cost = drop_cost
        self.history = history
        self.device_mbit_a_slot = device_ghz * SLOT_S / GCYCLES_PER_MBIT
        self.edge_mbit_a_slot = edge_ghz * SLOT_S / GCYCLES_PER_MBIT
        self.uplink_mbit_a_slot = uplink_mbit_s * SLOT_S
        # The last slots have no arrivals, so that every task ends within the episode.
        self.slots = arrival_slots + deadline_slots
        observation_space = spaces.Box(0.0, np.inf, (3 + edges + history * edges,))
        action_space = spaces.Discrete(1 + edges)
        self.groups = {"device": brink.Group(devices, observation_space, action_space)}

    def reset(self, seed: int) -> brink.Step:
        self.rng = np.random.default_rng(seed)
        # The policies draw apart from the world, so that all of them meet the same tasks.
        self.policy_rng = self.rng.spawn(1)[0]
        self.slot = 0
        self.compute_wait = np.zeros((self.episodes, self.devices))
        self.send_wait = np.zeros((self.episodes, self.devices))
        # Few queues hold a task, so one list of all tasks, oldest first, beats an array of queues.
        self.offloaded = np.zeros(0, TASK)
        self.loads = np.zeros((self.episodes, self.history, self.edges))
        self.tasks = np.zeros(self.episodes)
        self.drops = np.zeros(self.episodes)
        self.cost = np.zeros(self.episodes)
        return brink.Step(self._begin_slot(), self.has_task)

    def step(self, actions: Any) -> brink.Step:
        cost = self._admit(actions[:, :, 0]) + self._serve_edges()
        self.cost += cost.sum(axis=1)
        self.compute_wait = np.maximum(self.compute_wait - 1, 0)
        self.send_wait = np.maximum(self.send_wait - 1, 0)
        self.slot += 1
        observations = self._begin_slot()
        return brink.Step(observations, self.has_task, -cost, terminated=self.slot >= self.slots)

    def state(self) -> Any:
        """Each edge's load and the work that is bound for it, and the slot."""
        tasks = self.offloaded
        mbit = sum_at((tasks["episode"], tasks["edge"]), tasks["mbit"], self.load.shape)
        return np.column_stack([self.load, mbit, np.full(self.episodes, self.slot)])

    def figures(self) -> dict[str, Any]:
        """The cost of a task, the share that was dropped, and the delay of the rest."""
        finished = self.tasks - self.drops
        return {
            "cost": self.cost / np.maximum(self.tasks, 1),
            "dropped": self.drops / np.maximum(self.tasks, 1),
            "delay_slots": (self.cost - self.drop_cost * self.drops) / np.maximum(finished, 1),
        }

    def act(self, name: str) -> Any:
        shape = (self.episodes, self.devices)
        if name == "local":
            choice = np.full(shape, LOCAL)
        elif name == "fixed-edge":
            choice = np.tile(1 + np.arange(self.devices) % self.edges, (self.episodes, 1))
        elif name == "earliest-finish":
            edge = self.policy_rng.integers(self.edges, size=shape)
            local_is_sooner = self.local_slots <= self.upload_slots + EXPECTED_EDGE_SLOTS
            choice = np.where(local_is_sooner, LOCAL, 1 + edge)
        else:
            raise ValueError(f"no fixed policy named {name}: choose from {self.fixed_policies}")
        return choice[:, :, None]

    def _admit(self, choice: Any) -> Any:
        """Queues the new tasks, and returns as much of their cost as is already certain.

        A device's own queues run at fixed rates, so a local task's delay and an upload's are known
        now. Charging them at once ties the cost to the decision that caused it.
        """
        deadline = self.deadline_slots
        kept = self.has_task & (choice == LOCAL)
        sent = self.has_task & (choice != LOCAL)
        delay = kept * self.local_slots + sent * self.upload_slots
        # An upload must leave the edge at least one slot.
        late = delay + sent > deadline
        self.tasks += self.has_task.sum(axis=1)
        self.drops += late.sum(axis=1)
        # A late task still holds its queue until the deadline.
        self.compute_wait = np.where(kept, np.minimum(delay, deadline), self.compute_wait)
        self.send_wait = np.where(sent, np.minimum(delay, deadline), self.send_wait)

        # An upload that ends just at the deadline is late, but it still joins the edge's queue and
        # wastes a share of one slot, as it does in the authors' simulator.
        index = np.nonzero(sent & (delay <= deadline))
        new = np.zeros(len(index[0]), TASK)
        new["episode"] = index[0]
        new["device"] = index[1]
        new["edge"] = choice[index] - 1
        new["mbit"] = self.task_mbit[index]
        new["joins"] = self.slot + delay[index]
        new["due"] = self.slot + deadline
        self.offloaded = np.concatenate([self.offloaded, new])
        return np.where(late, self.drop_cost, delay)

    def _serve_edges(self) -> Any:
        """Serves the head of each queue, and returns the rest of the cost of the tasks that end."""
        tasks = self.offloaded
        joined = np.flatnonzero(tasks["joins"] <= self.slot)
        queue = (tasks["episode"] * self.devices + tasks["device"]) * self.edges + tasks["edge"]
        # The tasks are in order of arrival, so a queue's first is its head.
        heads = joined[np.unique(queue[joined], return_index=True)[1]]
        load = self.load[tasks["episode"][heads], tasks["edge"][heads]]
        tasks["mbit"][heads] -= self.edge_mbit_a_slot / load

        # A task that joins too late was charged in full when it was sent.
        unsettled = tasks["joins"] < tasks["due"]
        finished = unsettled & (tasks["mbit"] <= 0)
        dropped = unsettled & ~finished & (tasks["due"] == self.slot + 1)
        edge_slots = self.slot + 1 - tasks["joins"]
        paid = tasks["joins"] - (tasks["due"] - self.deadline_slots)
        cost = finished * edge_slots + dropped * (self.drop_cost - paid)
        self.drops += np.bincount(tasks["episode"][dropped], minlength=self.episodes)
        self.offloaded = tasks.compress(~finished & ~dropped & (self.slot < tasks["due"]))
        return sum_at((tasks["episode"], tasks["device"]), cost, self.has_task.shape)

    def _draw_tasks(self) -> Any:
        """The size of each device's new task in Mbit, or zero if it has none."""
        shape = (self.episodes, self.devices)
        probability = self.arrival_probability if self.slot < self.arrival_slots else 0.0
        arrives = self.rng.random(shape) < probability
        return arrives * self.rng.uniform(MIN_TASK_MBIT, MAX_TASK_MBIT, shape)

    def _begin_slot(self) -> Any:
        """Draws the new tasks, counts the edges' active queues and returns the observations."""
        self.task_mbit = self._draw_tasks()
        self.has_task: NDArray[np.bool_] = self.task_mbit > 0
        self.local_slots = self.compute_wait + np.ceil(self.task_mbit / self.device_mbit_a_slot)
        self.upload_slots = self.send_wait + np.ceil(self.task_mbit / self.uplink_mbit_a_slot)

        tasks = self.offloaded.compress(self.offloaded["joins"] <= self.slot)
        queue = (tasks["episode"], tasks["device"], tasks["edge"])
        backlog_mbit = sum_at(queue, tasks["mbit"], (self.episodes, self.devices, self.edges))
        self.load: NDArray[np.int64] = np.count_nonzero(backlog_mbit, axis=1)
        self.loads = np.concatenate([self.load[:, None], self.loads], axis=1)[:, : self.history]
        parts = (
            np.stack([self.task_mbit, self.compute_wait, self.send_wait], axis=2),
            backlog_mbit,
            self.loads.reshape(self.episodes, 1, -1).repeat(self.devices, axis=1),
        )
        return np.concatenate(parts, axis=2, dtype=np.float32)
