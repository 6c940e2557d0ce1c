"""Training, as `brink train` and `brink resume` do it."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from brink import _native
from brink._probe import adapt
from brink._results import Results, RunFailed
from brink._values import PathLike, as_json

Table = Mapping[str, Any]


class Options(TypedDict, total=False):
    env: Any
    """Your own PettingZoo parallel environment, in place of a scenario."""
    max_steps: int | None
    """The step at which `env`'s episodes are truncated: by default `max_cycles`, or else 1000."""
    threads: int | None
    """The number of threads, which changes no result. By default, one for each usable CPU."""
    checkpoint_every: float
    """The seconds between checkpoints, 30 by default."""
    rerun: str | Sequence[str]
    """Methods to train again where another build, `env` or setting made their runs."""
    keep: bool
    """Whether to keep such runs, and to give unset keys the values that they have."""
    progress: bool
    """Whether to show progress on standard error, as it is by default."""


def train(
    experiment: PathLike | Table | None = None,
    *,
    out: PathLike | None = None,
    overrides: Table | None = None,
    name: str | None = None,
    seeds: Sequence[int] | None = None,
    scenario: Table | None = None,
    method: str | Table | Sequence[str | Table] | None = None,
    sweep: Table | Sequence[Table] | None = None,
    evaluation: Table | None = None,
    **options: Unpack[Options],
) -> Results:
    """Trains an experiment into `out`, by default `out/NAME`, or carries it on.

    The experiment is a file, or what a file holds: as a dictionary, or as the keywords from `name`
    to `evaluation`. `overrides` are dotted keys, as for `--set`.

    Ctrl-C, or an exception in `env`, is raised once every run in progress has a checkpoint.
    """
    keywords = dict(
        name=name, seeds=seeds, scenario=scenario, method=method, sweep=sweep, evaluation=evaluation
    )
    keywords = {key: value for key, value in keywords.items() if value is not None}
    source = {"overrides": as_json(overrides or {}), "out": None if out is None else os.fspath(out)}
    if experiment is None or isinstance(experiment, Mapping):
        tables = {**(experiment or {}), **keywords}
        tables["method"] = _method_tables(tables.get("method"))
        return _run({**source, "tables": as_json(tables)}, options)
    if keywords:
        raise TypeError(f"`{min(keywords)}` cannot go with a file: use `overrides`")
    return _run({**source, "file": os.fspath(experiment)}, options)


def resume(folder: PathLike, **options: Unpack[Options]) -> Results:
    """Carries on the experiment in `folder`. For a finished one, that only reads its results."""
    return _run({"out": os.fspath(folder)}, options)


def _method_tables(given: Any) -> list[Any]:
    if not given:
        raise ValueError('the experiment has no `method`, such as "mappo"')
    methods = [given] if isinstance(given, str | Mapping) else given
    return [{"algorithm": method} if isinstance(method, str) else method for method in methods]


def _run(source: Table, options: Options) -> Results:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    rerun = options.get("rerun", [])
    request = {
        **dict(file=None, tables=None, overrides="{}"),
        **dict(threads=None, checkpoint_every=30.0, keep=False, progress=True),
        **options,
        **source,
        "rerun": [rerun] if isinstance(rerun, str) else list(rerun),
    }
    results = Results(**_native.train(request, adapt(options.get("env"), options.get("max_steps"))))
    if any(run["listed"] for run in results.failed):
        raise RunFailed(results)
    return results
