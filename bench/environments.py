"""The environments and fixed policies alone, through `brink simulate` on one core."""

from harness import BRINK, flags, header, measure, row

SLOTS = {"noma": 20, "ucmec": 300}
CASES: list[tuple[str, str, dict[str, object], int]] = [
    ("noma", "edge-all", {"devices": 30}, 60_000),
    ("noma", "edge-all", {"devices": 100}, 15_000),
    ("noma", "edge-all", {"devices": 1000}, 1500),
    ("noma", "greedy-cost", {"devices": 30}, 15_000),
    ("noma", "greedy-cost", {"devices": 100, "edge_cache_mb": 1e6}, 1000),
    ("noma", "greedy-cost", {"devices": 1000, "edge_cache_mb": 1e6}, 20),
    ("ucmec", "edge-all", {"users": 10, "access_points": 50}, 5000),
    ("ucmec", "random", {"users": 10, "access_points": 50}, 5000),
    ("ucmec", "random", {"users": 100, "access_points": 500}, 500),
]


def main() -> None:
    header("scenario", "policy", "keys", "µs a slot", "slots a second", "MB")
    for kind, policy, keys, episodes in CASES:
        settings = flags({f"scenario.{key}": value for key, value in keys.items()})
        command = [BRINK, "simulate", f"--scenario={kind}", f"--policy={policy}", *settings]
        usage = measure([*command, f"--episodes={episodes}"])
        rate = episodes * SLOTS[kind] / usage.cpu_s
        named = ", ".join(f"{key} {value:.0f}" for key, value in keys.items())
        row(kind, policy, named, 1e6 / rate, f"{rate:,.0f}", usage.peak_mb)


if __name__ == "__main__":
    main()
