"""The parity checks, then an update's time on native, torch and JAX; on CUDA if there is a GPU."""

import argparse
import itertools
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version

from harness import CORES, ROOT, baseline, built_bench, header, measure, row

# Operations that each timing should come to: a few seconds' worth.
OPERATIONS = {"cpu": 2e11, "cuda": 1e14}


@dataclass(frozen=True)
class Size:
    devices: int
    batch: int
    width: int
    depth: int

    def updates(self, platform: str) -> int:
        """Five epochs over twenty slots, at six operations for each weight and row."""
        weights = (self.depth - 1) * self.width**2 + 9 * self.width
        each = 5 * 20 * 6 * weights * self.batch * self.devices
        return min(max(round(OPERATIONS[platform] / each), 2), 500)


LARGE = Size(devices=200, batch=512, width=512, depth=3)


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}\n{command[0]} failed")
    return done.stdout


def has_gpu() -> bool:
    return bool(shutil.which("nvidia-smi")) and "GPU 0" in subprocess.getoutput("nvidia-smi -L")


def check_parity() -> None:
    header("check", "largest relative difference, or cost")
    for line in output_of("scripts/test-torch", "--quiet", "--", "--show-output").splitlines():
        if line.startswith("parity: "):
            row(*line.removeprefix("parity: ").rsplit(": ", 1))


def time_brink(timer: str, size: Size, device: str, cores: int, clock: str) -> tuple[float, float]:
    """Seconds for a whole update, and for its learning alone."""
    updates = 1 + size.updates("cuda" if device == "cuda" else "cpu")
    settings = [
        f"scenario.devices={size.devices}",
        f"method.episodes={updates * size.batch}",
        f"method.episodes_per_update={size.batch}",
        "method.guidance_episodes=0",
        *(f"method.{net}_hidden={[size.width] * size.depth}" for net in ("actor", "critic")),
    ]
    usage = measure([timer, ROOT / "experiments/gpu-large.toml", device, *settings], cores)
    seconds = json.loads(usage.stdout)
    return seconds["whole"][clock], seconds["learning"][clock]


def time_jax(size: Size, platform: str, cores: int, clock: str) -> float:
    updates = size.updates(platform)
    figures = baseline(
        platform,
        cores,
        episodes=updates * size.batch,
        episodes_per_update=size.batch,
        guidance_episodes=0,
        devices=size.devices,
        width=size.width,
        depth=size.depth,
    )
    return figures[f"train_{clock}"] / updates


def main() -> None:
    gpu = has_gpu()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8, 64], help="in episodes")
    parser.add_argument("--layers", nargs="+", default=["2x128", "3x512"], metavar="DEPTHxWIDTH")
    parser.add_argument("--cores", type=int, default=len(CORES) if gpu else 1)
    switch = argparse.BooleanOptionalAction
    parser.add_argument("--large", action=switch, default=gpu, help="time gpu-large.toml too")
    parser.add_argument("--parity", action=switch, default=True)
    args = parser.parse_args()
    shapes = [[int(number) for number in text.split("x")] for text in args.layers]
    grid = itertools.product(shapes, args.batches)
    sizes = [Size(30, batch, width, depth) for (depth, width), batch in grid] + args.large * [LARGE]

    platform, device = ("cuda", "cuda") if gpu else ("cpu", "torch-cpu")
    output_of("scripts/fetch-libtorch", platform)
    if gpu:
        output_of("scripts/install-python", f"jax[cuda13]=={version('jax')}")
    if args.parity:
        check_parity()
    timer = built_bench("update", "--features=torch")

    # On one core, CPU time is the same figure less the machine's other work.
    clock = "cpu_s" if args.cores == 1 and not gpu else "wall_s"
    print(f"\nMilliseconds of {clock.removesuffix('_s')} time an update, on {args.cores} core(s).")
    print("Learning leaves out playing the episodes, which JAX does not time apart.")
    times = ["native learning", f"{device} learning", "native whole", f"{device} whole"]
    ratios = [f"learning: native ÷ {device}", f"whole: {device} ÷ JAX"]
    header("devices", "episodes", "layers", *times, f"JAX whole ({platform})", *ratios)
    for size in sizes:
        native, torch = (
            time_brink(timer, size, name, args.cores, clock) for name in ("cpu", device)
        )
        jax = time_jax(size, platform, args.cores, clock)
        shown = [1e3 * seconds for seconds in (native[1], torch[1], native[0], torch[0], jax)]
        layers = f"{size.depth} × {size.width}"
        row(size.devices, size.batch, layers, *shown, native[1] / torch[1], torch[0] / jax)


if __name__ == "__main__":
    main()
