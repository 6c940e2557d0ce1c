"""MR-MAPPO's training time, decision time and memory by the number of devices, on one core."""

from harness import BRINK, experiment, flags, header, measure, row
from speed import ONE_RUN

SLOTS, TRAINED, PLAYED = 20, 600, 3000


def main() -> None:
    print(f"Training covers the {TRAINED} guided episodes, which are the dearest.")
    print("A decision's time is that of a slot under the policy, less one under edge-all.")
    header("devices", "training, s for 1000 slots", "decision, µs a slot", "peak MB")
    for devices in (20, 30, 40, 50, 60, 300):
        size = flags({"scenario.devices": devices})
        with experiment(f"{ONE_RUN}\nepisodes = {TRAINED}") as (file, out):
            training = measure([BRINK, "train", file, "--out", out, *size])
            policy = next(out.rglob("policy.safetensors"))
            trained, fixed = (
                measure([BRINK, "simulate", f"--policy={name}", f"--episodes={PLAYED}", *size])
                for name in (policy, "edge-all")
            )
        decision_us = 1e6 * (trained.cpu_s - fixed.cpu_s) / (PLAYED * SLOTS)
        row(devices, 1000 * training.cpu_s / (TRAINED * SLOTS), decision_us, training.peak_mb)


if __name__ == "__main__":
    main()
