"""What makes the user's environments, and how scenario keys become its arguments."""

import difflib
import functools
import importlib
import inspect
import json
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from types import ModuleType
from typing import Any

from brink._batch_interface import BatchEnvironment
from brink._dialect import is_environment
from brink._seeds import seed_global_generators
from brink._values import as_json

SIZE = "episodes"


class KeyRefusal(ValueError):
    """A scenario key that cannot be used. The reason reads on from the key's name."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(f"`scenario.{key}` {reason}")
        self.scenario_key = key
        self.reason = reason


def import_named(name: str, folder: str, cleanup: ExitStack) -> Any:
    """Imports `module:name`, looking first in `folder` and the working directory.

    The name must come from the user. One that a stored run or a policy holds is never passed here.
    """
    module_name, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), *attribute.split(".")]):
        raise ValueError(f'`env` must be "module:name", as in "uav:UavMec", not {name!r}')
    module = import_module(module_name, folder, cleanup)
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise ValueError(f"`env` names `{attribute}`, which `{module_name}` lacks") from None


def import_module(module_name: str, folder: str, cleanup: ExitStack) -> ModuleType:
    # The folders stay on the path for now, since the module may import its neighbours later.
    for entry in dict.fromkeys(["", folder]):
        sys.path.insert(0, entry)
        cleanup.callback(sys.path.remove, entry)
    importlib.invalidate_caches()
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise ValueError(
            f"`env` names the module `{module_name}`, which is neither installed nor in the "
            "working directory or beside the experiment's file"
        ) from None


def name_of(factory: Any) -> str:
    while isinstance(factory, functools.partial):
        factory = factory.func
    named = factory if hasattr(factory, "__qualname__") else type(factory)
    return f"{named.__module__}:{named.__qualname__}"


class Factory:
    """A class or a function that makes environments, or an environment that stands for itself."""

    def __init__(self, target: Any) -> None:
        self.makes_new = not is_environment(target)
        if self.makes_new and not callable(target):
            raise TypeError(f"`env` must be an environment, or make one, and {target!r} is none")
        self._target = target
        signature = inspect.signature(target) if self.makes_new else inspect.Signature()
        parameters = signature.parameters.values()
        self._takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters)
        by_keyword = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        self.defaults = {each.name: each.default for each in parameters if each.kind in by_keyword}
        # This names the kind of scenario, which is "python" here.
        self.defaults.pop("kind", None)
        made = target.func if isinstance(target, functools.partial) else target
        is_batch_class = isinstance(made, type) and issubclass(made, BatchEnvironment)
        is_required = self.defaults.get(SIZE) is inspect.Parameter.empty
        self.takes_size = (
            is_required or is_batch_class and (SIZE in self.defaults or self._takes_any)
        )
        """Whether it makes batches, of a size that Brink chooses unless a key sets it."""
        if self.takes_size:
            self.defaults[SIZE] = None

    def resolve(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        """Checks the keys, and adds the defaults that a file could spell."""
        resolved = dict(keys)
        given = {key.split(".")[0] for key in keys}
        for name in sorted(given - self.defaults.keys()):
            if not self.makes_new:
                raise KeyRefusal(
                    name, "cannot be set for an environment that is made already: pass its class"
                )
            if not self._takes_any:
                similar = difflib.get_close_matches(name, self.defaults, n=1)
                choices = ", ".join(self.defaults) or "none"
                advice = f"did you mean `{similar[0]}`?" if similar else f"it takes {choices}"
                raise KeyRefusal(name, f"is no argument of {name_of(self._target)}; {advice}")
        for name, default in self.defaults.items():
            if name in given:
                continue
            if default is inspect.Parameter.empty:
                raise KeyRefusal(name, f"is missing, and {name_of(self._target)} needs it")
            if not isinstance(default, Mapping):
                with suppress(ValueError):
                    resolved |= json.loads(as_json({name: default}))
        return resolved

    def make(self, keys: Mapping[str, Any]) -> Any:
        """Dotted keys are passed as nested dictionaries."""
        if not self.makes_new:
            return self._target
        # A default is left to the factory, since JSON would turn a tuple or an array into a list.
        defaults = self.resolve(dict.fromkeys(self._required()))
        arguments: dict[str, Any] = {}
        for key, value in keys.items():
            if key not in defaults or json.dumps(value) != json.dumps(defaults[key]):
                *tables, last = key.split(".")
                table = functools.reduce(
                    lambda outer, name: outer.setdefault(name, {}), tables, arguments
                )
                table[last] = value
        # A constructor that draws from the global generators then draws the same every time.
        seed_global_generators(0)
        return self._target(**arguments)

    def _required(self) -> list[str]:
        return [
            name for name, default in self.defaults.items() if default is inspect.Parameter.empty
        ]
