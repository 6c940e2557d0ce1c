"""Training, as `brink train`, `brink resume` and `brink tune` do it."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from brink import _native
from brink._callback import Metrics
from brink._layout import Grouping
from brink._results import Results, RunFailed, Tuning
from brink._source import Source
from brink._values import PathLike, as_json, non_negative_int

Table = Mapping[str, Any]


class Options(TypedDict, total=False):
    env: Any
    """Your own environment, a class or function that makes one, or `"module:name"` of either."""
    max_steps: int | None
    """The step at which `env`'s episodes are truncated: by default its own limit, or else 1000."""
    groups: Grouping | None
    """The agents of `env` that share networks. By default they follow from spaces and names."""
    repeatable: bool
    """If false, an `env` that ignores its seed is accepted, and the results are marked."""
    callback: Callable[[Metrics], object] | None
    """It is given the metrics of each update and each evaluation, on the calling thread."""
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

    Ctrl-C, or an exception in your code, is raised once every run in progress has a checkpoint.
    """
    keywords = dict(
        name=name, seeds=seeds, scenario=scenario, method=method, sweep=sweep, evaluation=evaluation
    )
    return _train(_describe(experiment, keywords, out, overrides), options)


def tune(
    experiment: PathLike | Table | None = None,
    *,
    trials: int = 40,
    ranges: Table | None = None,
    out: PathLike | None = None,
    overrides: Table | None = None,
    name: str | None = None,
    seeds: Sequence[int] | None = None,
    scenario: Table | None = None,
    method: str | Table | Sequence[str | Table] | None = None,
    sweep: Table | Sequence[Table] | None = None,
    evaluation: Table | None = None,
    **options: Unpack[Options],
) -> Tuning:
    """Gives every learned method `trials` trials, in `out`, by default `out/NAME-tuning`.

    The experiment is given as to `train`, and `ranges` is what a file has under `[tune]`. Pass the
    result's `file` to `train` for the final runs.
    """
    keywords = dict(
        name=name, seeds=seeds, scenario=scenario, method=method, sweep=sweep, evaluation=evaluation
    )
    if ranges is not None and not (experiment is None or isinstance(experiment, Mapping)):
        raise TypeError("`ranges` cannot go with a file: write them in its [tune] table")
    source = _describe(experiment, {**keywords, "tune": ranges}, out, overrides)
    return Tuning(**_call(_native.tune, source, options, non_negative_int("trials", trials)))


def resume(folder: PathLike, **options: Unpack[Options]) -> Results:
    """Carries on the experiment in `folder`. For a finished one, that only reads its results."""
    return _train({"out": os.fspath(folder)}, options)


def _describe(
    experiment: PathLike | Table | None,
    keywords: Table,
    out: PathLike | None,
    overrides: Table | None,
) -> Table:
    """Returns the fields of a native request that say which experiment it is, and where."""
    keywords = {key: value for key, value in keywords.items() if value is not None}
    source = {"overrides": as_json(overrides or {}), "out": None if out is None else os.fspath(out)}
    if experiment is None or isinstance(experiment, Mapping):
        tables = {**(experiment or {}), **keywords}
        tables["method"] = _method_tables(tables.get("method"))
        return {**source, "tables": as_json(tables)}
    if keywords:
        raise TypeError(f"`{min(keywords)}` cannot go with a file: use `overrides`")
    return {**source, "file": os.fspath(experiment)}


def _method_tables(given: Any) -> list[Any]:
    if not given:
        raise ValueError('the experiment has no `method`, such as "mappo"')
    methods = [given] if isinstance(given, str | Mapping) else given
    return [{"algorithm": method} if isinstance(method, str) else method for method in methods]


def _train(source: Table, options: Options) -> Results:
    results = Results(**_call(_native.train, source, options))
    if any(run["listed"] for run in results.failed):
        raise RunFailed(results)
    return results


def _call(
    native: Callable[..., dict[str, str]], source: Table, options: Options, *arguments: object
) -> dict[str, str]:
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
    callback = options.get("callback")
    if not (callback is None or callable(callback)):
        raise TypeError(f"`callback` must be a function, not {callback!r}")

    def report(fields: dict[str, Any]) -> None:
        if callback:
            named = {"point": json.loads(fields["point"]), "values": dict(fields["values"])}
            callback(Metrics(**fields | named))

    with Source(
        options.get("env"),
        max_steps=options.get("max_steps"),
        groups=options.get("groups"),
        repeatable=options.get("repeatable"),
    ) as env_source:
        listener = env_source.as_caller(report) if callback else None
        return native(request, env_source, listener, *arguments)
