"""The torch tests, then an update's time on native, torch and JAX; on CUDA if there is a GPU."""

import argparse
import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from harness import CORES, ROOT, baseline, experiment, header, measure, row

TORCH_VERSION = "2.11.0"
SECTIONS = ["checks", "large", "sizes", "off-policy", "sharing"]
# Updates of the large job that are timed, after one that is not.
LARGE_UPDATES = 8


@dataclass(frozen=True)
class Job:
    """`batch` counts an update's episodes, or for an off-policy method the slots of a step."""

    algorithm: str
    devices: int
    batch: int
    depth: int
    width: int

    def layers(self) -> str:
        return f"{self.depth} × {self.width}"

    def text(self) -> str:
        hidden = [self.width] * self.depth
        keys = f"algorithm = '{self.algorithm}'\nepisodes = 1_000_000\nactor_hidden = {hidden}\n"
        scenario = f"devices = {self.devices}"
        if self.algorithm == "iql":
            # It needs discrete actions, and has no critic.
            scenario = f"kind = 'ucmec'\nusers = {self.devices}"
        else:
            keys += f"critic_hidden = {hidden}\n"
        if self.algorithm == "mr-mappo":
            keys += f"episodes_per_update = {self.batch}\nguidance_episodes = 0"
        else:
            keys += f"batch_slots = {self.batch}\nsteps_per_update = 8\nwarmup_share = 0\n"
            keys += "replay_episodes = 100\nepisodes_per_update = 1\nactor = 'shared'"
        return f"seeds = [37]\n[scenario]\n{scenario}\n[[method]]\n{keys}"


# The sizes of experiments/gpu-large.toml.
LARGE = Job("mr-mappo", devices=200, batch=512, depth=3, width=512)


@dataclass(frozen=True)
class Timing:
    """Milliseconds an update. Learning leaves out playing the episodes."""

    whole: float
    learning: float
    updates: int


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}\n{command[0]} failed")
    return done.stdout


def gpu_name() -> str | None:
    listed = subprocess.getoutput("nvidia-smi -L") if shutil.which("nvidia-smi") else ""
    return listed.split(" (UUID")[0] if listed.startswith("GPU 0") else None


def installed_libtorch() -> Path:
    """The folder of the PyTorch that this Python has, without the seconds that importing takes."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None or version("torch").split("+")[0] != TORCH_VERSION:
        sys.exit(f"install torch=={TORCH_VERSION}, or set LIBTORCH to a copy of that libtorch")
    return Path(spec.origin).parent


def prepare_programs(has_gpu: bool) -> Path:
    """Returns the folder of the executables: a bundle's own, or in a checkout new ones."""
    if (ROOT / "Cargo.toml").exists():
        output_of("scripts/fetch-libtorch", "cuda" if has_gpu else "cpu")
        if has_gpu:
            output_of("scripts/install-python", f"jax[cuda13]=={version('jax')}")
        bundle = Path(output_of("scripts/bundle-gpu-bench").strip())
        libtorch = os.environ.get("LIBTORCH") or ROOT / ".tools/libtorch/torch"
    else:
        bundle = ROOT
        libtorch = os.environ.get("LIBTORCH") or installed_libtorch()
    # The tests read LIBTORCH. The driver's folder may be on the library path already.
    os.environ["LIBTORCH"] = str(libtorch)
    folders = [f"{libtorch}/lib", os.environ.get("LD_LIBRARY_PATH", "")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    (ROOT / "target").mkdir(exist_ok=True)
    return bundle / "bin"


@dataclass(frozen=True)
class Bench:
    programs: Path
    has_gpu: bool
    cores: int
    seconds: float
    with_jax: bool

    @property
    def device(self) -> str:
        return "cuda" if self.has_gpu else "torch-cpu"

    @property
    def clock(self) -> str:
        """On one core, CPU time is the wall-clock time less the machine's other work."""
        return "cpu_s" if self.cores == 1 and not self.has_gpu else "wall_s"

    def time_file(self, file: Path, device: str, *arguments: str) -> Timing:
        usage = measure([self.programs / "update", file, device, *arguments], self.cores)
        found = json.loads(usage.stdout)
        whole, learning = (1e3 * found[part][self.clock] for part in ("whole", "learning"))
        return Timing(whole, learning, found["updates"])

    def time_brink(self, job: Job, device: str, runs: int = 1) -> Timing:
        with experiment(job.text()) as (file, _):
            return self.time_file(file, device, f"--seconds={self.seconds}", f"--runs={runs}")

    def time_jax(self, job: Job, updates: int, tf32: bool = False) -> float | str:
        if not self.with_jax:
            return ""
        figures = baseline(
            "cuda" if self.has_gpu else "cpu",
            self.cores,
            tf32=tf32,
            episodes=updates * job.batch,
            episodes_per_update=job.batch,
            guidance_episodes=0,
            devices=job.devices,
            width=job.width,
            depth=job.depth,
            warmup_runs=1,
            evaluation_episodes=0,
        )
        return 1e3 * figures[f"train_{self.clock}"] / updates

    def checks(self) -> None:
        tests = sorted(self.programs.glob("test-*"))
        lines = [line for test in tests for line in output_of(test, "--show-output").splitlines()]
        checks = [line.removeprefix("parity: ") for line in lines if line.startswith("parity: ")]
        header("check", "largest relative difference, or cost")
        for check in checks:
            row(*check.rsplit(": ", 1))
        if not any(f" on {self.device}: " in check for check in checks):
            sys.exit(f"no test ran on {self.device}: is {os.environ['LIBTORCH']} built for it?")
        passed = sum(line.startswith("test ") and line.endswith(" ok") for line in lines)
        print(f"\nAll {passed} tests passed.")

    def large(self) -> None:
        """The baseline has neither the master nor a lag, so Brink is first timed without them."""
        file = ROOT / "experiments/gpu-large.toml"

        def time(device: str, lag: int, updates: int = LARGE_UPDATES) -> Timing:
            # The last update of a run with a lag has nothing to play, so the median leaves it out.
            episodes = f"method.episodes={(1 + updates) * LARGE.batch}"
            settings = [episodes, "method.guidance_episodes=0", f"method.policy_lag={lag}"]
            return self.time_file(file, device, *settings)

        header("gpu-large.toml on", "learning", "whole", "whole, policy_lag = 1", "JAX, whole")
        for device in ["cuda", "cuda-tf32"] if self.has_gpu else [self.device]:
            in_turn, lagging = time(device, lag=0), time(device, lag=1)
            jax = self.time_jax(LARGE, LARGE_UPDATES, tf32=device == "cuda-tf32")
            row(device, in_turn.learning, in_turn.whole, lagging.whole, jax)
        native = time("cpu", lag=0, updates=1)
        row("cpu", native.learning, native.whole, "", "")

    def sizes(self, jobs: list[Job]) -> None:
        times = ["cpu", self.device, f"{self.device}, learning", "JAX"]
        header("algorithm", "devices", "batch", "layers", *times, f"cpu ÷ {self.device}")
        for job in jobs:
            native, torch = (self.time_brink(job, device) for device in ("cpu", self.device))
            is_baseline = job.algorithm == "mr-mappo"
            jax = self.time_jax(job, max(torch.updates, 2)) if is_baseline else ""
            shown = [native.whole, torch.whole, torch.learning, jax, native.whole / torch.whole]
            row(job.algorithm, job.devices, job.batch, job.layers(), *shown)

    def sharing(self, jobs: list[Job]) -> None:
        counts = [runs for runs in (1, 4, 16) if runs <= self.cores]
        print("\nUpdates a second, of all runs together.")
        header("algorithm", "batch", "layers", "device", *(f"{runs} at once" for runs in counts))
        for job, device in itertools.product(jobs, ("cpu", self.device)):
            rates = [1e3 * runs / self.time_brink(job, device, runs).whole for runs in counts]
            row(job.algorithm, job.batch, job.layers(), device, *rates)


def main() -> None:
    gpu = gpu_name()
    parser = argparse.ArgumentParser(description=__doc__)
    usual = SECTIONS if gpu else ["checks", "sizes", "off-policy"]
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=usual)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8, 64], help="in episodes")
    parser.add_argument("--layers", nargs="+", default=["2x128", "3x512"], metavar="DEPTHxWIDTH")
    parser.add_argument("--cores", type=int, default=len(CORES) if gpu else 1)
    parser.add_argument("--seconds", type=float, default=1.5, help="that each timing takes")
    parser.add_argument("--jax", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    shapes = [[int(number) for number in text.split("x")] for text in args.layers]

    def jobs(algorithms: list[str], batches: list[int]) -> list[Job]:
        grid = itertools.product(algorithms, shapes, batches)
        return [Job(name, 30, batch, depth, width) for name, (depth, width), batch in grid]

    bench = Bench(prepare_programs(bool(gpu)), bool(gpu), args.cores, args.seconds, args.jax)
    print(f"{gpu or 'No GPU'}, and {args.cores} core(s).")
    print(f"Times are milliseconds of {bench.clock.removesuffix('_s')} time an update.")
    sections: dict[str, Callable[[], None]] = {
        "checks": bench.checks,
        "large": bench.large,
        "sizes": lambda: bench.sizes(jobs(["mr-mappo"], args.batches)),
        "off-policy": lambda: bench.sizes(jobs(["matd3", "iql"], [64, 1024])),
        "sharing": lambda: bench.sharing(jobs(["mr-mappo"], [8])),
    }
    for section in args.sections:
        sections[section]()


if __name__ == "__main__":
    main()
