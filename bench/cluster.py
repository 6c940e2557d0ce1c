"""Measures the cluster on two cores: bench/run cluster [ITEM]..."""

import itertools
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable

from cluster_rig import BRINK, CORES, Process, cluster, wait_until
from harness import ROOT

ACTOR_BOUND = (ROOT / "experiments/actor-bound.toml").read_text()
# So little learning that moving episodes is most of the work.
LIGHT = "epochs = 1\nminibatches = 1\nactor_hidden = [4]\ncritic_hidden = [4]\npolicy_lag = 2"


def job(keys: str = "", *, seeds: int = 1, devices: int = 30) -> str:
    """The paper's job, but for `keys`, with next to no evaluation."""
    return (
        f"seeds = {list(range(seeds))}\n[scenario]\ndevices = {devices}\n"
        f"[[method]]\nalgorithm = 'mr-mappo'\n{keys}\n"
        "[evaluation]\nepisodes = 1\nperiodic_episodes = 0"
    )


def scale_actors(name: str, experiment: str) -> None:
    seconds = []
    for count in (1, 2):
        with cluster() as rig:
            rig.add_learner()
            for core in CORES[:count]:
                rig.add_actor([core])
            seconds.append(rig.run(experiment))
    one, two = seconds
    print(f"{name}: one actor {one:.1f} s, two {two:.1f} s: {one / two:.2f}x")


def actors() -> None:
    scale_actors("actor-bound", ACTOR_BOUND)


def actors_on_the_paper() -> None:
    scale_actors("the paper's job", job())


def learners() -> None:
    """Each learner brings a core, which it shares with an actor."""
    seconds = []
    for cores in (CORES[:1], CORES):
        with cluster(cores) as rig:
            for core in cores:
                rig.add_learner(cores=[core])
                rig.add_actor([core])
            seconds.append(rig.run(job(seeds=4)))
    one, two = seconds
    print(f"the paper's job, 4 seeds: one learner {one:.1f} s, two {two:.1f} s: {one / two:.2f}x")


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def overhead() -> None:
    """The CPU time of every process, Redis and `submit` included."""
    for batch, episodes in ((32, 4800), (1, 3000)):
        experiment = job(f"episodes = {episodes}\nepisodes_per_update = {batch}", seeds=2)
        start = children_cpu_s()
        with cluster() as rig:
            (rig.folder / "it.toml").write_text(experiment)
            rig.start(BRINK, "train", "it.toml", "--threads=2").child.wait()
            train = children_cpu_s() - start
            rig.add_learner("--threads=2")
            rig.add_actor()
            rig.add_actor()
            rig.run(experiment)
        spread = children_cpu_s() - start - train
        print(
            f"{batch} episodes an update: train {train:.1f} CPU s, "
            f"cluster {spread:.1f} CPU s: {spread / train:.2f}x"
        )


def dead_collector() -> None:
    """The paper's job, every update traced, towards a port that refuses connections."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        dead = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        for name, variables in (("no collector", {}), ("a dead collector", dead)) * 2:
            with cluster() as rig:
                rig.variables = variables
                rig.add_learner()
                rig.add_actor()
                seconds = rig.run(job())
                cpu_s = sum(process.cpu_s() for process in rig.learners + rig.actors)
                print(f"{name}: {seconds:.1f} s, {cpu_s:.1f} CPU s")


def intake_and_memory() -> None:
    """A one-thread learner receives, checks and hands out work on its main thread."""
    with cluster() as rig:
        learner, actor = rig.add_learner(), rig.add_actor()
        rig.add_actor()
        rig.submit(job(f"episodes = 1_000_000\nepisodes_per_update = 32\n{LIGHT}"))
        for mark in (10_000, 50_000, 110_000):
            wait_for_episodes(learner, mark)
            sizes = [process.resident_mb() for process in (learner, actor, rig.processes[0])]
            print(f"{mark} episodes: learner, actor, Redis", *(f"{s:.1f} MB" for s in sizes))
        slots = learner.metric("slots_total")
        print(
            f"slots a CPU second: {slots / learner.cpu_s(main_thread=True):,.0f} received, "
            f"{slots / learner.cpu_s():,.0f} with a small network's learning"
        )


def wait_for_episodes(learner: Process, count: float) -> None:
    wait_until(lambda: learner.metric("episodes_total") >= count)


def crowd() -> None:
    with cluster() as rig:
        learner = rig.add_learner()
        wait_until(lambda: "waiting for actors" in learner.log.read_text())
        redis, alone_mb = rig.processes[0], learner.resident_mb()
        for _ in range(256):
            rig.add_actor()
        wait_until(lambda: learner.metric("actors") == len(rig.actors))
        before = learner.cpu_s(), redis.cpu_s()
        time.sleep(10)
        idle = [(p.cpu_s() - then) / 10 for p, then in zip((learner, redis), before, strict=True)]
        print(
            f"256 idle actors: {learner.resident_mb() - alone_mb:.0f} MB and {idle[0]:.1%} of a "
            f"core in the learner, {idle[1]:.1%} in Redis, "
            f"{rig.actors[0].resident_mb():.0f} MB an actor"
        )
        before = learner.cpu_s(main_thread=True), redis.cpu_s()
        updates = 20
        keys = f"episodes = {256 * updates}\nepisodes_per_update = 256\nepochs = 1\npolicy_lag = 1"
        rig.run(job(keys))
        busy = learner.cpu_s(main_thread=True) - before[0], redis.cpu_s() - before[1]
        in_learner, in_redis = (1e6 * seconds / (256 * updates) for seconds in busy)
        print(
            f"an actor's task and weights: {in_learner:.0f} µs in the learner, {in_redis:.0f} µs "
            f"in Redis; {learner.metric('actors'):.0f} still connected, "
            f"{learner.log.read_text().count(' left')} left"
        )


def faults() -> None:
    """The longest time in which the learner takes in no episode, around the loss of an actor."""
    with cluster() as rig:
        learner = rig.add_learner()
        victims = [rig.add_actor() for _ in range(7)]
        rig.submit(job("episodes = 1_000_000\nepisodes_per_update = 8", devices=100))
        wait_for_episodes(learner, 100)
        for fault in (signal.SIGKILL, signal.SIGSTOP):
            pauses = []
            for _ in range(3):
                victims.pop().child.send_signal(fault)
                changes, count = [time.monotonic()], 0.0
                while time.monotonic() < changes[0] + 3:
                    if count != (count := learner.metric("episodes_total")):
                        changes.append(time.monotonic())
                    time.sleep(0.01)
                pauses += [b - a for a, b in itertools.pairwise([*changes, time.monotonic()])]
            print(f"{fault.name} of an actor: a pause of {max(pauses):.2f} s at most")
        start = time.monotonic()
        learner.child.terminate()
        learner.child.wait()
        print(f"SIGTERM of the learner: {time.monotonic() - start:.2f} s")


def sizing() -> None:
    """CPU milliseconds an episode, at 32 episodes an update."""
    print("devices, learning, master: actor ms, learner ms, actor threads a learner core")
    light = "epochs = 1\nactor_hidden = [16]\ncritic_hidden = [16]"
    for devices, learning, master in itertools.product((30, 100, 500), ("", light), (0, 1)):
        episodes = 32 * max(2, 1200 // devices) * (3 if learning else 1)
        keys = (
            f"episodes = {episodes}\nepisodes_per_update = 32\npolicy_lag = 1\n{learning}\n"
            f"guidance_episodes = {master * 10**9}"
        )
        with cluster() as rig:
            pair = rig.add_actor(CORES[:1]), rig.add_learner(cores=CORES[1:])
            wait_until(lambda: rig.learners[0].metric("actors"))
            before = [process.cpu_s() for process in pair]
            rig.run(job(keys, devices=devices))
            play, learn = (
                1e3 * (p.cpu_s() - then) / episodes for p, then in zip(pair, before, strict=True)
            )
        names = "light" if learning else "default", "on" if master else "off"
        print(devices, *names, f"{play:.2f} {learn:.2f} {play / learn:.2f}")


ITEMS: list[Callable[[], None]] = [
    actors,
    actors_on_the_paper,
    learners,
    overhead,
    dead_collector,
    intake_and_memory,
    crowd,
    faults,
    sizing,
]

if __name__ == "__main__":
    by_name = {item.__name__: item for item in ITEMS}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"unknown: {', '.join(unknown)}; the items are {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
