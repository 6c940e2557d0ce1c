"""`brink export --onnx`: onnxruntime decides as Brink does, given the quantities in its trace."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from rig import result_rows, run_binary

import brink

Row = dict[str, Any]

TOLERANCE = 1e-5
# Learning this fast leaves a policy whose actions differ from row to row.
FAST_LEARNING = (
    "episodes = 24\nepisodes_per_update = 2\nactor_hidden = [24, 12]\nactor_learning_rate = 0.01"
)
UCMEC = "kind = 'ucmec'\nusers = 4\nslots = 40"
EDGE_GHZ = 15
POWER_LEVELS_W = np.array([0.02, 0.04, 0.06, 0.08, 0.1])


class ExportedModel:
    """A freshly trained policy's model, and its trace in the same scenario."""

    def __init__(
        self, scenario: str, algorithm: str, keys: str = "", flags: Sequence[str] = ()
    ) -> None:
        Path("x.toml").write_text(
            f"seeds = [1]\n[scenario]\n{scenario}\n[evaluation]\nepisodes = 4\n"
            f"periodic_episodes = 0\n[[method]]\nalgorithm = '{algorithm}'\n{FAST_LEARNING}\n{keys}"
        )
        run_binary("train", "x.toml", "--out", "out")
        (self.policy,) = Path("out/runs").glob("*/*/policy.safetensors")
        run_binary("simulate", "--policy", self.policy, "--trace", "t.jsonl", *flags)
        self.slots = [json.loads(line) for line in Path("t.jsonl").read_text().splitlines()]
        run_binary("export", self.policy, "--onnx", "m.onnx", *flags)
        onnx.checker.check_model("m.onnx", full_check=True)
        self.session = onnxruntime.InferenceSession("m.onnx")
        self.metadata = self.session.get_modelmeta().custom_metadata_map
        self.names = [column["name"] for column in json.loads(self.metadata["inputs"])]

    def run(self, rows: list[Row], agents: list[int]) -> Row:
        table = [[row[name] for name in self.names] for row in rows]
        inputs = {"observation": np.array(table, np.float32).reshape(-1, len(self.names))}
        if json.loads(self.metadata["agents"]):
            inputs["agent"] = np.array(agents, np.int64)
        if "action_mask" in [tensor.name for tensor in self.session.get_inputs()]:
            inputs["action_mask"] = np.array([row["action_mask"] for row in rows], np.float32)
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, inputs), strict=True))


def cost_of_a_gigacycle(ghz: float, joules_at_1_ghz: float) -> float:
    return 0.1 / ghz + 0.2 * joules_at_1_ghz * ghz**2


def noma_rows(slots: list[Row]) -> Iterator[Row]:
    """Yields what each device with a task knows and did, assuming the scenario's default keys."""
    intensities = {}
    for slot in slots:
        gains = slot.get("server_gain", [slot["gain"]])
        head_work = np.array(slot["work_gcycles"])
        suffixes = [f"_{server + 1}" for server in range(len(gains))] if gains[1:] else [""]
        shared = {
            "devices": len(head_work),
            "active_devices": np.count_nonzero(head_work),
            "demand": np.sqrt(head_work).sum() / EDGE_GHZ,
            "bulk_gcycles": np.linalg.norm(head_work),
        }
        edge_servers = np.array(slot.get("edge_server", [1] * len(slot["edge_size_mb"])))
        for server, suffix in enumerate(suffixes, 1):
            work = np.array(slot["edge_work_gcycles"])[edge_servers == server]
            left = work - EDGE_GHZ * np.sqrt(work) / np.sqrt(work).sum()
            shared[f"load{suffix}"] = np.sqrt(left.clip(0)).sum() / EDGE_GHZ
            shared[f"cache_used_mb{suffix}"] = np.array(slot["edge_size_mb"])[
                edge_servers == server
            ].sum()
        for device in np.flatnonzero(slot["queue_length"]):
            own = ["battery_j", "max_cpu_ghz", "queue_length", "size_mb", "work_gcycles"]
            row = shared | {name: slot[name][device] for name in [*own, "cpu_ghz", "power_w"]}
            work = head_work[device]
            local_ghz = min(0.05 ** (1 / 3), row["max_cpu_ghz"])
            for suffix, gain in zip(suffixes, gains, strict=True):
                crowd = row[f"load{suffix}"] + row["demand"] / len(suffixes)
                edge_cost = cost_of_a_gigacycle(min(np.sqrt(work) / crowd, EDGE_GHZ), 0.1)
                row[f"cost_ratio{suffix}"] = edge_cost / cost_of_a_gigacycle(local_ghz, 5)
                row[f"gain{suffix}"] = gain[device]
            # A task's intensity shows when it is first seen, before any of its work is done.
            task = slot["episode"], device, row["size_mb"]
            yield row | {
                "intensity_gcycles_per_mb": intensities.setdefault(task, work / row["size_mb"]),
                "local_time_s": work / local_ghz,
                "server": slot.get("server", slot["request"])[device],
                "agent": device,
            }


def ucmec_rows(slots: list[Row]) -> Iterator[Row]:
    for before, slot in zip([None, *slots], slots, strict=False):
        users = range(len(slot["choice"]))
        past = before if slot["slot"] else None
        delays = np.array(past["delay_ms"]) / 1e3 if past else np.zeros(len(users))
        for user in np.flatnonzero(slot["size_bits"]):
            own = ["size_bits", "cycles_per_bit", "choice", "power_w"]
            row = {name: slot[name][user] for name in own}
            row |= {"last_delay_s": delays[user], "last_mean_delay_s": delays.mean(), "agent": user}
            for position, other_user in enumerate(
                [user, *(other for other in users if other != user)]
            ):
                prefix = f"other_{position}_" if position else ""
                for choice in range(4):
                    row[f"{prefix}last_choice_is_{choice}"] = (
                        bool(past) and past["choice"][other_user] == choice
                    )
                for level, watts in enumerate(POWER_LEVELS_W):
                    is_last_level = bool(past) and np.isclose(past["power_w"][other_user], watts)
                    row[f"{prefix}last_level_is_{level}"] = is_last_level
            yield row


def assert_agreement(model: ExportedModel, rows: list[Row]) -> None:
    actual = model.run(rows, [row["agent"] for row in rows])
    expected = {name: np.array([row[name] for row in rows], float) for name in actual}
    if "choice" in actual:
        # A trace shows no power for a user that computes locally.
        actual["power_w"] = actual["power_w"] * (actual["choice"] > 0)
    assert len(rows) > 100
    assert max(values.std() for values in expected.values()) > 0.02, (
        "the policy does only one thing"
    )
    for name, values in actual.items():
        np.testing.assert_allclose(values, expected[name], rtol=0, atol=TOLERANCE, err_msg=name)


@pytest.mark.parametrize(
    ("scenario", "algorithm", "keys"),
    [
        ("", "mr-mappo", ""),
        ("devices = 7", "mappo", "actor = 'per-agent'\nactivation = 'relu'"),
        ("devices = 7\nedge_cache_mb = 0", "ippo", "actor = 'per-agent'"),
        ("devices = 7", "maddpg", ""),
        ("devices = 7", "matd3", "activation = 'tanh'"),
        ("devices = 7", "masac", ""),
        ("devices = 7", "happo", ""),
        ("devices = 7", "qmix", "dueling = true"),
        ("devices = [10, 40]", "mr-mappo-plus", ""),
        ("servers = 3", "mr-mappo-plus", "activation = 'relu'"),
    ],
)
def test_a_noma_cell(scenario: str, algorithm: str, keys: str) -> None:
    model = ExportedModel(scenario, algorithm, keys)
    assert_agreement(model, list(noma_rows(model.slots)))


@pytest.mark.parametrize(
    ("algorithm", "keys"),
    [
        ("mr-mappo", "minibatches = 2"),
        ("mappo", "minibatches = 2\nactor = 'shared'\nactivation = 'relu'"),
        ("ippo", "minibatches = 2"),
        ("maddpg", ""),
        ("matd3", ""),
        ("iql", ""),
    ],
)
def test_a_user_centric_network(algorithm: str, keys: str) -> None:
    model = ExportedModel(UCMEC, algorithm, keys)
    assert_agreement(model, list(ucmec_rows(model.slots)))


def quantity_of(column: Row, numbers: Any) -> Any:
    """Undoes the scaling of one entry of a policy file's legend."""
    transformed = (numbers.astype(float) - column["shift"]) / column["scale"]
    match column["curve"]:
        case "linear":
            return transformed
        case "decibel":
            return 10 ** (transformed / 10)
        case {"squash": {"half": half}}:
            return half * transformed / (1 - transformed)
    raise AssertionError(column)


def played_ucmec_rows(model: ExportedModel, masks_of: Callable[[Any], Any]) -> list[Row]:
    """Returns what `Policy.act` sees and does, under the masks that `masks_of(env)` gives."""
    file = model.policy.read_bytes()
    tensors = json.loads(file[8:][: int.from_bytes(file[:8], "little")])
    legend = json.loads(tensors["__metadata__"]["brink"])["header"]["legend"]["inputs"]
    policy = brink.Policy(model.policy)
    rows = []
    env = brink.BatchEnv(**policy.scenario, stance=policy.stance, episodes=4)
    step = env.reset()
    while not env.done:
        masks = masks_of(env)
        actions = policy.act(step.observations, masks)
        for episode, agent in np.ndindex(step.active.shape):
            choice, level = actions[episode, agent]
            row = {
                column["name"]: quantity_of(column, number)
                for column, number in zip(legend, step.observations[episode, agent], strict=True)
            }
            row["action_mask"] = masks[episode, agent]
            power_w = POWER_LEVELS_W[int(level)] * (choice > 0)
            rows.append(row | {"choice": choice, "power_w": power_w, "agent": agent})
        step = env.step(actions)
    return rows


def test_a_user_centric_networks_full_observation() -> None:
    """A trace lacks the channel qualities, so these come from the environment's observations."""
    model = ExportedModel(UCMEC + "\noutage_share = 0.2", "mr-mappo-plus")
    assert_agreement(model, played_ucmec_rows(model, brink.BatchEnv.action_masks))


@pytest.mark.parametrize("actor", ["shared", "per-agent"])
def test_a_masked_model_obeys_any_masks(actor: str) -> None:
    model = ExportedModel(UCMEC + "\noutage_share = 0.2", "mr-mappo-plus", f"actor = '{actor}'")
    rng = np.random.default_rng(1)
    rows = played_ucmec_rows(model, lambda env: rng.random(env.action_masks().shape) < 0.3)
    assert_agreement(model, rows)

    choices = 4
    allowed = [row for row in rows if row["action_mask"][:choices].any()]
    assert allowed and all(row["action_mask"][int(row["choice"])] for row in allowed)
    for head in [slice(choices), slice(choices, None)]:
        empty = [row for row in rows if not row["action_mask"][head].any()]
        for row in empty:
            row["action_mask"][head] = True
        assert len(empty) > 50
    assert_agreement(model, rows)


def test_another_scenario_gives_its_own_scales() -> None:
    keys = ["area_m=120", "power_dbm=[10,30]", "battery_capacity_j=40", "devices=12"]
    model = ExportedModel("", "mappo", flags=[f"--set=scenario.{key}" for key in keys])
    assert_agreement(model, list(noma_rows(model.slots)))


@pytest.mark.parametrize(
    ("scenario", "rows"), [("", noma_rows), ("kind = 'ucmec'\nslots = 40\nslot_s = 1", ucmec_rows)]
)
def test_scales_that_follow_from_data(
    scenario: str, rows: Callable[[list[Row]], Iterator[Row]]
) -> None:
    rng = np.random.default_rng(1)
    tasks = np.c_[rng.uniform(0, 300, 900), rng.integers(5, size=900), rng.uniform(0.02, 0.3, 900)]
    np.savetxt("t.csv", tasks, "%.9g", ",", header="time_s,user,size_mb", comments="")
    positions = rng.uniform(5000, 5400, (5, 2))
    np.savetxt("p.csv", positions, "%.1f", ",", header="x,y", comments="")
    scenario += "\ntasks_file = 't.csv'\npositions_file = 'p.csv'"
    model = ExportedModel(scenario, "mappo", "minibatches = 2")
    assert_agreement(model, list(rows(model.slots)))


@pytest.mark.parametrize("actor", ["shared", "per-agent"])
def test_any_batch_size_and_the_metadata(actor: str) -> None:
    model = ExportedModel("devices = 5", "mr-mappo-plus", f"actor = '{actor}'")
    rows = list(noma_rows(model.slots)) * 50
    agents = [row["agent"] for row in rows]
    full_batch = model.run(rows, agents)
    for size in [0, 1, 7, 1001]:
        for name, values in model.run(rows[:size], agents[:size]).items():
            assert values.shape == (size,)
            np.testing.assert_allclose(values, full_batch[name][:size], rtol=0, atol=TOLERANCE)
    assert np.isfinite(model.run([rows[0] | {"gain": 0}], [0])["cpu_ghz"]).all()

    assert json.loads(model.metadata["inputs"])[1] == {"name": "battery_j", "unit": "J"}
    assert len(set(model.names)) == len(model.names)
    assert json.loads(model.metadata["outputs"]) == [
        {"name": "server", "unit": "", "type": "int64"},
        {"name": "cpu_ghz", "unit": "GHz", "type": "float32", "used_when": "server == 0"},
        {"name": "power_w", "unit": "W", "type": "float32", "used_when": "server != 0"},
    ]
    assert model.metadata["weights_sha256"] == result_rows("out")[0]["weights_sha256"]
