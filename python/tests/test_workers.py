"""The processes in which `train` plays an environment."""

import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from rig import Bits, result_rows, train_bits

import brink

SHORT = {"episodes": 64}
SCRIPT = """
import os, sys, time
from pathlib import Path
from rig import Bits, train_bits

PARENT = os.getpid()
print("started")

class Mine(Bits):
    def step(self, actions):
        if os.getpid() != PARENT:
            Path(f"worker-{os.getpid()}").touch()
            time.sleep(float(sys.argv[1]))
        return super().step(actions)

train_bits(Mine(), keys={"episodes": 64}, threads=2)
"""


class InWorker(Bits):
    """It calls `fault` at each step that a worker plays."""

    def __init__(self, fault: Callable[[], object]) -> None:
        self.fault = fault
        self.parent = os.getpid()

    def step(self, actions: dict[str, Any]) -> Any:
        if os.getpid() != self.parent:
            self.fault()
        return super().step(actions)


def once(fault: Callable[[], object]) -> Callable[[], None]:
    def first_time() -> None:
        if not Path("happened").exists():
            Path("happened").touch()
            fault()

    return first_time


def crash() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def start_script(pause_s: float) -> subprocess.Popen[str]:
    Path("script.py").write_text(SCRIPT)
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    command = [sys.executable, "script.py", str(pause_s)]
    variables = os.environ | {"PYTHONPATH": path}
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)


def workers() -> list[int]:
    return [int(path.name.removeprefix("worker-")) for path in Path().glob("worker-*")]


def is_running(process_id: int) -> bool:
    command = ["ps", "-o", "stat=", "-p", str(process_id)]
    state = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_script_needs_no_main_guard_and_leaves_no_worker() -> None:
    script = start_script(0.001)
    assert script.communicate()[0] == "started\n"
    assert script.returncode == 0
    assert len(workers()) == 2
    assert not any(map(is_running, workers()))


def test_a_busy_worker_ends_with_its_killed_parent() -> None:
    with start_script(600) as script:
        wait_until(workers)
        script.kill()
    wait_until(lambda: not any(map(is_running, workers())))


def test_an_exception_returns_with_its_traceback() -> None:
    steps = []

    def divide_by_zero() -> float:
        # A worker's first steps are its check of the model, which must pass.
        steps.append(None)
        return 1 / (len(steps) - 300)

    with pytest.raises(ZeroDivisionError) as raised:
        train_bits(InWorker(divide_by_zero), threads=2)
    assert "in divide_by_zero" in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("fault", "message"),
    [(crash, "a worker ended"), (lambda: time.sleep(600), "a worker gave no answer")],
)
def test_a_worker_that_crashes_or_hangs_is_replaced_and_changes_no_bit(
    fault: Callable[[], object], message: str, capfd: pytest.CaptureFixture[str]
) -> None:
    env = InWorker(once(fault))
    disturbed = train_bits(env, keys=SHORT, out="disturbed", threads=2)
    assert message in capfd.readouterr().err
    alone = train_bits(env, keys=SHORT, out="alone", threads=1)
    assert result_rows(disturbed.folder) == result_rows(alone.folder)


def test_a_model_that_always_crashes_fails_its_run() -> None:
    with pytest.raises(brink.RunFailed, match="3 workers in a row ended"):
        train_bits(InWorker(crash), keys=SHORT, threads=2)


def test_a_model_that_cannot_be_sent_is_played_in_the_calling_process(
    capfd: pytest.CaptureFixture[str],
) -> None:
    env = Bits()
    env.numbers = (number for number in range(3))
    assert train_bits(env, threads=2).rows[0]["reward"] == 10
    assert "in this process alone" in capfd.readouterr().err
