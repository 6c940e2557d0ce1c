"""The example models, played by a plain loop and held to figures from outside Brink."""

import sys
from collections import defaultdict, deque
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pytest
from mpe2 import simple_spread_v3
from rig import ROOT, SHORT_EVALUATION, run_command

import brink

FOLDERS = ["examples/deadlines", "examples/wireless_power", "examples/uav", "bench"]
sys.path[:0] = [str(ROOT / folder) for folder in FOLDERS]

from deadlines import Deadlines  # noqa: E402
from uav_batch import Uavs  # noqa: E402
from wireless_power import WirelessPower, weighted_rate  # noqa: E402

from spread_batch import SpreadBatch  # noqa: E402
from uav import UavMec  # noqa: E402


def play(env: Any, policy: str, seed: int = 1) -> dict[str, float]:
    """The mean of each figure. The policy `random` is for one group with a `Discrete` action."""
    rng = np.random.default_rng(0)
    env.reset(seed)
    for _ in range(env.slots):
        if policy == "random":
            (group,) = env.groups.values()
            env.step(rng.integers(group.action_space.n, size=(env.episodes, group.agents, 1)))
        else:
            env.step(env.act(policy))
    return {name: values.mean() for name, values in env.figures().items()}


class ReplayedDeadlines(Deadlines):
    """Plays the 15,065 tasks on which Tang and Wong's simulator was measured."""

    def __init__(self) -> None:
        super().__init__(10)
        sizes, arrivals = np.random.default_rng(1).random((10, 2, 110, 50)).swapaxes(0, 1)
        self.recorded_mbit = np.zeros((10, 111, 50))
        self.recorded_mbit[:, :100] = ((2 + 3 * sizes) * (arrivals < 0.3))[:, :100]

    def _draw_tasks(self) -> Any:
        return self.recorded_mbit[:, self.slot]


# The margins are for rounding, and in the last two rows for the policies' own draws.
@pytest.mark.parametrize(
    ("policy", "dropped", "delay_slots", "cost", "margin"),
    [
        ("local", 0.524, 7.42, 14.02, 0.01),
        ("fixed-edge", 0.204, 6.50, 9.26, 0.01),
        ("random", 0.102, 5.89, 7.32, 0.1),
        ("earliest-finish", 0.0022, 4.85, 4.88, 0.02),
    ],
)
def test_deadlines_match_the_authors_simulator(
    policy: str, dropped: float, delay_slots: float, cost: float, margin: float
) -> None:
    replayed = ReplayedDeadlines()
    figures = play(replayed, policy)
    assert replayed.tasks.sum() == 15_065
    assert figures["dropped"] == pytest.approx(dropped, abs=margin / 10)
    assert figures["delay_slots"] == pytest.approx(delay_slots, abs=margin)
    assert figures["cost"] == pytest.approx(cost, abs=margin)
    assert play(Deadlines(32), policy)["cost"] == pytest.approx(cost, rel=0.03)


def test_deadlines_match_queues_that_are_served_slot_by_slot() -> None:
    # The edges are slow, so that tasks also queue and are dropped there.
    env = Deadlines(1, devices=12, edges=2, arrival_probability=0.5, edge_ghz=8.0)
    rng = np.random.default_rng(1)
    queues: dict[tuple[int, Any], deque[dict[str, Any]]] = defaultdict(deque)
    expected = np.zeros(12)
    paid = np.zeros(12)
    step = env.reset(1)
    for slot in range(env.slots):
        actions = rng.integers(3, size=(1, 12, 1))
        for device in np.flatnonzero(step.active):
            edge = actions[0, device, 0] - 1
            size = env.task_mbit[0, device]
            task = {"size": size, "left": size, "edge": edge, "arrived": slot}
            queues[device, "compute" if edge < 0 else "send"].append(task)
        loads = [sum(bool(queues[device, edge]) for device in range(12)) for edge in range(2)]
        assert step.observations[0, 0, 5:7].tolist() == loads
        # An upload that ended at its deadline has counted as load, but is never served.
        for (device, _), queue in queues.items():
            if queue and slot - queue[0]["arrived"] == 10:
                queue.popleft()
                expected[device] += 20
        rates = {edge: 0.8 / 0.297 / max(load, 1) for edge, load in enumerate(loads)}
        for device in range(12):
            # Sending comes last, so that an upload is served from the next slot.
            for kind, rate in (rates | {"compute": 0.25 / 0.297, "send": 1.4}).items():
                queue = queues[device, kind]
                if queue:
                    queue[0]["left"] -= rate
                if queue and queue[0]["left"] <= 0:
                    task = queue.popleft()
                    if kind == "send":
                        task |= {"left": task["size"], "joins": slot + 1}
                        queues[device, task["edge"]].append(task)
                    else:
                        expected[device] += slot + 1 - task["arrived"]
        for (device, _), queue in queues.items():
            if queue and slot + 1 - queue[0]["arrived"] == 10 and queue[0].get("joins", 0) <= slot:
                queue.popleft()
                expected[device] += 20
        step = env.step(actions)
        paid -= step.rewards[0]
    np.testing.assert_array_equal(paid, expected)


@pytest.mark.parametrize(("choice", "column", "mbit_a_slot"), [(0, 1, 0.25 / 0.297), (1, 2, 1.4)])
def test_a_task_is_charged_the_wait_that_its_device_observed(
    choice: int, column: int, mbit_a_slot: float
) -> None:
    # So fast an edge takes one slot for any task, and no task reaches so late a deadline.
    env = Deadlines(4, devices=3, arrival_slots=30, deadline_slots=200, edge_ghz=1e4)
    step = env.reset(1)
    expected = np.zeros((4, 3))
    paid = np.zeros((4, 3))
    for _ in range(env.slots):
        service = np.ceil(step.observations[:, :, 0] / mbit_a_slot)
        expected += step.active * (step.observations[:, :, column] + service + choice)
        step = env.step(np.full((4, 3, 1), choice))
        paid -= step.rewards
    assert step.terminated
    np.testing.assert_array_equal(paid, expected)


def test_idle_devices_and_the_policies_draws_have_no_effect() -> None:
    first = Deadlines(4)
    second = Deadlines(4)
    step = first.reset(1)
    second.reset(1)
    for _ in range(first.slots):
        actions = first.act("earliest-finish")
        other = second.step(np.where(step.active[:, :, None], actions, 3))
        step = first.step(actions)
        np.testing.assert_equal(step, other)


def test_wireless_power_policies_reach_their_shares_of_the_optimum() -> None:
    # These are means over frames of the share of the optimum that DROO's authors published.
    env = WirelessPower(500)
    rates = {}
    for policy in env.fixed_policies:
        env.reset(1)
        rates[policy] = env.step(env.act(policy)).rewards
        assert env.figures()["rate_mbit_s"] == pytest.approx(rates[policy][:, 0])
    shares = {policy: rate / rates["optimum"] for policy, rate in rates.items()}
    assert shares["local"].mean() == pytest.approx(0.34, abs=0.015)
    assert shares["offload"].mean() == pytest.approx(0.90, abs=0.015)
    assert shares["strongest"].mean() == pytest.approx(0.9998, abs=1e-4)
    assert shares["strongest"].max() < 1 + 1e-12


@pytest.mark.parametrize("scale", [1e-8, 1e-6, 1e-5, 1e-3])
@pytest.mark.parametrize("offload", [(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0), (1, 0, 1)])
def test_the_time_allocation_matches_a_search(scale: float, offload: tuple[int, ...]) -> None:
    gains = scale * np.array([2.0, 1.0, 0.5])
    x = np.array(offload)
    # A random search over the four shares of the frame narrows around the best that it has found.
    rng = np.random.default_rng(1)
    best = np.zeros(4)
    for spread in np.geomspace(5, 1e-3, 30):
        logits = best + spread * rng.normal(size=(500, 4)) * (np.arange(500) > 0)[:, None]
        shares = np.exp(logits) * (1, *offload) + 1e-30
        shares /= shares.sum(axis=1, keepdims=True)
        a = shares[:, :1]
        tau = shares[:, 1:]
        local = np.cbrt(2.1 * gains / 1e-26 * a) / 100
        remote = 2e6 / 1.1 * tau * np.log2(1 + 2.1 * a * gains**2 / (tau * 1e-10))
        rates = np.where(x, remote, local) @ (1, 1.5, 1)
        best = logits[rates.argmax()]
    assert weighted_rate(gains, x, 3.0) == pytest.approx(rates.max(), rel=1e-7)


def test_refining_keeps_the_better_choice_and_leaves_the_episode_alone() -> None:
    env = WirelessPower(200, devices=6)
    gains = env.reset(1).observations.copy()
    optimum = env.act("optimum")
    assert (optimum != env.act("strongest")).any()
    np.testing.assert_array_equal(env.refine(optimum), optimum)
    np.testing.assert_array_equal(env.refine(env.act("local")), env.act("strongest"))
    np.testing.assert_array_equal(env.step(optimum).rewards, weighted_rate(gains, optimum, 3) / 1e6)


@pytest.mark.parametrize("policy", Uavs.fixed_policies)
@pytest.mark.parametrize(("users", "uavs"), [(8, 2), (3, 1), (2, 3)])
def test_uavs_match_the_pettingzoo_model(policy: str, users: int, uavs: int) -> None:
    # A batch of one episode draws the same numbers in the same order.
    env = Uavs(1, users, uavs)
    reference = UavMec(users, uavs)
    env.reset(1)
    reference.reset(1)
    for _ in range(env.slots):
        step = env.step(env.act(policy))
        observations, rewards, *_ = reference.step(reference.act(policy))
        for group, agents in [("uav", reference.uavs), ("user", reference.users)]:
            expected = [observations[agent] for agent in agents]
            np.testing.assert_allclose(step.observations[group][0], expected, 1e-5, 1e-3)
            np.testing.assert_allclose(step.rewards[group][0], [rewards[a] for a in agents], 1e-5)
        np.testing.assert_array_equal(env.action_masks()["user"][0], reference.allowed)
        np.testing.assert_allclose(env.state()[0], reference.state(), 1e-5, 1e-3)


def test_flying_matters() -> None:
    costs = {policy: play(Uavs(200), policy)["cost"] for policy in Uavs.fixed_policies}
    assert costs["local"] == pytest.approx(1.1, rel=0.01)
    assert costs["heuristic"] < 0.8 * costs["hover"] < 0.8 * costs["local"]


def test_the_picture_has_a_trajectory_for_each_agent() -> None:
    env = Uavs(2)
    play(env, "heuristic")
    lines = ElementTree.fromstring(env.render()).findall(".//{*}polyline")
    assert [len(line.attrib["points"].split()) for line in lines] == [1 + env.slots] * 10


def test_spread_matches_mpe2_step_by_step() -> None:
    references = [simple_spread_v3.parallel_env(N=3, local_ratio=0.5) for _ in range(32)]
    first = [reference.reset(seed)[0] for seed, reference in enumerate(references)]
    agents = references[0].possible_agents
    worlds = [reference.unwrapped.world for reference in references]
    env = SpreadBatch(len(references))
    step = env.place(
        np.array([[agent.state.p_pos for agent in world.agents] for world in worlds]),
        np.array([[landmark.state.p_pos for landmark in world.landmarks] for world in worlds]),
    )
    np.testing.assert_allclose(step.observations, [list(o.values()) for o in first], atol=1e-6)
    rng = np.random.default_rng(1)
    collisions = 0
    for _ in range(env.slots):
        actions = rng.integers(5, size=(len(references), 3, 1))
        step = env.step(actions)
        collisions += np.count_nonzero(np.ptp(step.rewards, axis=1) > 0.1)
        for episode, reference in enumerate(references):
            chosen = dict(zip(agents, actions[episode, :, 0], strict=True))
            observations, rewards, *_ = reference.step(chosen)
            expected = [observations[agent] for agent in agents]
            np.testing.assert_allclose(step.observations[episode], expected, atol=1e-4)
            np.testing.assert_allclose(step.rewards[episode], [rewards[a] for a in agents], 1e-4)
    assert collisions > 10
    assert not references[0].agents


@pytest.mark.parametrize("folder", FOLDERS[:3])
def test_an_examples_experiment_trains_every_method(folder: str) -> None:
    file = ROOT / folder / "experiment.toml"
    overrides = {f"evaluation.{key}": value for key, value in SHORT_EVALUATION.items()}
    overrides |= {"seeds": [1], "method.episodes": 8, "method.episodes_per_update": 8}
    results = brink.train(file, out="out", overrides=overrides, threads=1)
    assert len(results.rows) == file.read_text().count("[[method]]")
    assert results.rows[0]["policy"]


def test_simulate_draws_the_uavs(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "examples/uav"), prepend=":")
    flags = ["--env=uav_batch:Uavs", "--policy=heuristic", "--picture=flight.svg"]
    process = run_command("simulate", *flags)
    assert process.returncode == 0, process.stderr
    assert Path("flight.svg").read_text().count("<polyline") == 10
