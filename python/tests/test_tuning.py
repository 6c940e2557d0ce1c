"""`brink.tune`, and `brink tune` on a user's environment."""

from pathlib import Path

import pytest
from rig import Bits, run_binary, run_command

import brink

RANGES = {"actor_learning_rate": [1e-7, 1e-2]}
EVALUATION = {"episodes": 20, "periodic_episodes": 0}


def test_a_search_finds_the_rate_that_learns_and_its_file_trains() -> None:
    method = [{"algorithm": "mappo", "episodes": 160, "actor_learning_rate": 0}, "random"]
    tuning = brink.tune(
        env=Bits, method=method, evaluation=EVALUATION, trials=6, ranges=RANGES, progress=False
    )
    assert tuning.best == {"mappo": {"actor_learning_rate": 1e-2}}
    assert tuning.rows[0]["tuned"] == 10 and "brink train" in repr(tuning)
    results = brink.train(tuning.file, env=Bits, progress=False)
    assert [row["reward"] for row in results.rows if row["method"] == "mappo"] == [10, 10, 10]


def test_python_and_the_command_find_the_same() -> None:
    Path("x.toml").write_text(
        "[scenario]\ndevices = 4\n[[method]]\nalgorithm = 'ippo'\nepisodes = 32"
    )
    found = run_binary("tune", "x.toml", "--trials=4", "--out=a")
    tuning = brink.tune("x.toml", trials=4, out="b", progress=False)
    assert tuning.rows == found["methods"]
    assert Path(tuning.file).read_text() == Path("a/tuned.toml").read_text()
    with pytest.raises(ValueError, match="`trials` must be between 1 and"):
        brink.tune("x.toml", trials=0)


def test_the_tuned_file_imports_from_the_folder_of_the_first() -> None:
    Path("model").mkdir()
    Path("model/mine.py").write_text(
        f"import sys\nsys.path.append({str(Path(__file__).parent)!r})\nfrom rig import Bits\n"
    )
    Path("model/x.toml").write_text(
        "seeds = [1]\n[scenario]\nkind = 'python'\nenv = 'mine:Bits'\n"
        "[[method]]\nalgorithm = 'iql'\nepisodes = 8\n[evaluation]\nepisodes = 3"
    )
    for arguments in [("tune", "model/x.toml", "--trials=2"), ("train", "out/x-tuning/tuned.toml")]:
        done = run_command(*arguments)
        assert done.returncode == 0, done.stderr
    assert Path("out/x-tuned/results.csv").exists()
