"""What makes the user's environments, and how scenario keys become its arguments."""

import dataclasses
import difflib
import functools
import importlib
import inspect
import json
import re
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from types import ModuleType
from typing import Any

from brink._arguments import KeyRefusal, example_of, rebuild
from brink._batch_interface import BatchEnvironment
from brink._dialect import is_environment
from brink._seeds import seed_global_generators
from brink._step_limit import StepLimit
from brink._values import PARTIAL_ADVICE, as_json

SIZE = "episodes"
LIMIT = "max_steps"
RESERVED_KEYS = ("kind", "env", "repeatable", "given_groups")
"""These are Brink's, so an argument with such a name keeps its default."""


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


def _parameters(target: Any) -> dict[str, inspect.Parameter]:
    """Returns what can be passed by keyword, with the defaults that a signature hides."""
    by_keyword = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    listed = inspect.signature(target).parameters.values()
    parameters = {each.name: each for each in listed if each.kind in by_keyword}
    made = getattr(target, "func", target)
    defaults = {
        field.name: field.default_factory()
        for field in (dataclasses.fields(made) if dataclasses.is_dataclass(made) else ())
        if field.name in parameters and callable(field.default_factory)
    }
    defaults |= target.keywords if isinstance(target, functools.partial) else {}
    for name, default in defaults.items():
        hidden = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY)
        parameters[name] = parameters.get(name, hidden).replace(default=default)
    return parameters


class Factory:
    """A class or a function that makes environments, or an environment that stands for itself."""

    def __init__(self, target: Any) -> None:
        self.makes_new = not is_environment(target)
        if self.makes_new and not callable(target):
            raise TypeError(f"`env` must be an environment, or make one, and {target!r} is none")
        self._target = target
        signature = inspect.signature(target) if self.makes_new else inspect.Signature()
        self._takes_any = any(it.kind == it.VAR_KEYWORD for it in signature.parameters.values())
        parameters = _parameters(target) if self.makes_new else {}
        for name in parameters.keys() & RESERVED_KEYS:
            if parameters.pop(name).default is inspect.Parameter.empty:
                raise KeyRefusal(
                    name, f"is Brink's own key, and {name_of(target)} needs it: {PARTIAL_ADVICE}"
                )
        self.defaults = {name: each.default for name, each in parameters.items()}
        made = target.func if isinstance(target, functools.partial) else target
        is_batch_class = isinstance(made, type) and issubclass(made, BatchEnvironment)
        is_required = self.defaults.get(SIZE) is inspect.Parameter.empty
        self.takes_size = (
            is_required or is_batch_class and (SIZE in self.defaults or self._takes_any)
        )
        """Whether it makes batches, of a size that Brink chooses unless a key sets it."""
        if self.takes_size:
            self.defaults[SIZE] = None
        # A class passes the keywords that it does not name to its bases.
        for base in made.__mro__[1:] if self._takes_any and isinstance(made, type) else ():
            if inspect.isfunction(initialiser := vars(base).get("__init__")):
                parameters = _parameters(initialiser) | parameters
        self._examples = {name: example_of(each) for name, each in parameters.items()}
        # These are taken once, since an environment may change a default in place.
        self._spelled_defaults: dict[str, Any] = {}
        for name, default in self.defaults.items():
            if not isinstance(default, Mapping):
                with suppress(ValueError):
                    self._spelled_defaults |= json.loads(as_json({name: default}))

    def resolve(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        """Checks the keys, and adds the defaults that a file could spell."""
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
            if default is inspect.Parameter.empty and name not in given:
                needs = f"{name_of(self._target)} needs it"
                raise KeyRefusal(name, f"is missing, and {needs}: set it, or {PARTIAL_ADVICE}")
        unset = {name: it for name, it in self._spelled_defaults.items() if name not in given}
        return dict(keys) | unset

    def step_limit(self, keys: Mapping[str, Any]) -> StepLimit:
        """Finds out whether the factory takes the `max_steps` among the keys."""
        if LIMIT in self.defaults:
            return StepLimit(keys.get(LIMIT), "by-name")
        if LIMIT not in keys or not self._takes_any:
            return StepLimit(keys.get(LIMIT))
        try:
            env = self.make({SIZE: 1, **keys} if self.takes_size else keys)
        except (TypeError, ValueError) as error:
            # It passes its keywords on, to a class or to a built-in scenario that lacks this one.
            if not re.search(
                rf"unexpected keyword argument '{LIMIT}'|`scenario.{LIMIT}`", str(error)
            ):
                raise
            return StepLimit(keys[LIMIT])
        if callable(getattr(env, "close", None)):
            env.close()
        return StepLimit(keys[LIMIT], "among-any")

    def make(self, keys: Mapping[str, Any]) -> Any:
        """A value takes the type of its default, and a dotted key changes a part of that."""
        if not self.makes_new:
            return self._target
        spelled = {key: json.dumps(value) for key, value in self._spelled_defaults.items()}
        changed = {key: it for key, it in keys.items() if json.dumps(it) != spelled.get(key)}
        arguments = rebuild(changed, self._examples)
        # A constructor that draws from the global generators then draws the same every time.
        seed_global_generators(0)
        return self._target(**arguments)
