"""How a worker is started, and how an exception comes back from one."""

import os
import pickle
import sys
import traceback
from typing import Any, NamedTuple

import cloudpickle


class OwnSetup(NamedTuple):
    """The arguments with which a call to Brink made and opened its `Source`."""

    options: dict[str, Any]
    name: str | None
    folder: str


class ActorSetup(NamedTuple):
    """What an actor's command line allows, each as `module` or `module:name`."""

    environments: list[str]


class Launch(NamedTuple):
    """`python/src/workers/process.rs` reads it."""

    command: list[str]
    python_path: str
    setup: bytes


class WorkerTraceback(Exception):
    """Shows where in a worker an exception was raised."""


def launch(setup: OwnSetup | ActorSetup) -> Launch:
    """A worker is a new interpreter that never runs the user's script.

    A fork would copy locks that other threads hold. What a script or a notebook defines reaches the
    worker by value instead.
    """
    command = [sys.executable, "-u", "-P", "-m", "brink._worker"]
    # The command line keeps its standard output for itself.
    command += ["--quiet"] if sys.stdout is sys.stderr else []
    python_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    return Launch(command, python_path, cloudpickle.dumps(setup))


def pickled_exception(exception: BaseException) -> bytes:
    text = "".join(traceback.format_exception(exception))
    try:
        pickled = cloudpickle.dumps(exception)
        pickle.loads(pickled)
    except Exception:
        pickled = pickle.dumps(RuntimeError(f"{type(exception).__name__}: {exception}"))
    return pickle.dumps((pickled, text))


def unpickled_exception(sent: bytes) -> BaseException:
    pickled, text = pickle.loads(sent)
    exception: BaseException = pickle.loads(pickled)
    exception.__cause__ = WorkerTraceback(f"in a worker process:\n{text.rstrip()}")
    return exception
