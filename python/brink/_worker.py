"""A process that plays environments for another. `python/src/workers/child.rs` has its loop."""

import os
import pickle
import sys
import traceback
from contextlib import ExitStack
from typing import Any

from brink import _native
from brink._dialect import is_environment
from brink._factory import import_module, import_named
from brink._launch import ActorSetup, OwnSetup, pickled_exception
from brink._source import Source


class Host:
    """Gives the loop the environments that its parent allows."""

    _setup: OwnSetup | ActorSetup

    def __init__(self) -> None:
        self._cleanup = ExitStack()

    def set_up(self, pickled: bytes) -> str:
        """Returns why it cannot work, or nothing."""
        # The loop has its own copy of the socket, which nothing that the user starts must inherit.
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        try:
            self._setup = pickle.loads(pickled)
            for allowed in self._setup.environments if isinstance(self._setup, ActorSetup) else []:
                import_module(allowed.partition(":")[0], "", self._cleanup)
        except Exception as error:
            return f"it could not be loaded ({type(error).__name__}: {error})"
        return ""

    def source_for(self, name: str) -> tuple[Source, str | None, str]:
        """Returns a source, and the name and the folder to open it with."""
        if isinstance(self._setup, OwnSetup):
            options, own_name, folder = self._setup
            return self._cleanup.enter_context(Source(**options)), own_name, folder
        return self._cleanup.enter_context(Source(self._allowed(name, self._setup))), name, ""

    def _allowed(self, name: str, setup: ActorSetup) -> Any:
        """Returns what a task names, which comes from the network and so is not to be trusted."""
        module, _, attribute = name.partition(":")
        if name in setup.environments:
            return import_named(name, "", self._cleanup)
        if module not in setup.environments:
            raise ValueError(f"its --env does not allow `{module}`")
        # A module also holds whatever it has imported, such as `os.system`.
        target = import_named(name, "", self._cleanup) if attribute.isidentifier() else None
        home = f"{getattr(target, '__module__', None)}."
        if not (is_environment(target) or home.startswith(f"{module}.")):
            raise ValueError(f"`{attribute}` is not defined in `{module}`: pass --env {name}")
        return target

    def describe(self, exception: BaseException) -> tuple[str, bytes]:
        """Returns an exception of the user's code as one line, and pickled."""
        if isinstance(self._setup, ActorSetup):
            traceback.print_exception(exception)
        frames = traceback.extract_tb(exception.__traceback__)
        place = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
        return f"{type(exception).__name__}{place}: {exception}", pickled_exception(exception)

    def close(self) -> None:
        self._cleanup.close()


if __name__ == "__main__":
    if "--quiet" in sys.argv:
        os.dup2(2, 1)
    _native.serve_worker(Host())
