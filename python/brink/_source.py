"""The user's environment as a kind of scenario, whose keys select an instance and a view of it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, NoReturn, Self

from brink._arguments import KeyRefusal
from brink._base_adapter import BaseAdapter, Batching
from brink._factory import LIMIT, SIZE, Factory, import_named, name_of
from brink._instance import Features, Instance, View, adapt
from brink._launch import ActorSetup, Launch, OwnSetup, launch, unpickled_exception
from brink._layout import Grouping
from brink._seeds import CallerGenerators
from brink._step_limit import StepLimit
from brink._values import PARTIAL_ADVICE, as_json
from brink._wrapped import WrappedScenario

KIND = "python"
WRAPPED_PREFIX = "wrapped."
_RANDOM_PLAY = "random-play"
# Every run records these probes, so a large sweep has those of only so many points.
_MAX_PROBED_POINTS = 64
_GIVEN_GROUPS = "given_groups"
# A function's groups may differ from point to point, so the key holds only this word.
_BY_FUNCTION = "function"
_FEATURE_KEYS = ("groups", "masked", "wraps", _GIVEN_GROUPS)

Keys = dict[str, Any]


@dataclass(frozen=True)
class KindDescription:
    """What all of an experiment's points have in common. `python/src/user_env.rs` reads it."""

    metric_names: list[str]
    main_metric_names: list[str]
    fixed_policies: list[str]
    has_master: bool
    wrapped: WrappedScenario | None
    batching: Batching | None


class Source:
    """Its block keeps the environments that it makes, and the caller's global generators."""

    def __init__(
        self,
        env: Any = None,
        *,
        max_steps: int | None = None,
        groups: Grouping | None = None,
        repeatable: bool | None = None,
    ) -> None:
        self._env = env
        self._grouping = groups
        options = {"max_steps": max_steps, "repeatable": repeatable}
        self._options = {key: value for key, value in options.items() if value is not None}
        self._instances: dict[str, Instance] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self.generators = self._cleanup.enter_context(CallerGenerators())
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        self._instances.clear()

    @property
    def is_given(self) -> bool:
        return self._env is not None

    def check_unused(self) -> None:
        if unused := [*self._options, *(["groups"] if self._grouping else [])]:
            hint = ": a scenario has the key `slots`" if "max_steps" in unused else ""
            raise TypeError(f"`{unused[0]}` goes with `env`{hint}")

    def open(self, name: str | None, folder: str, keys_json: str) -> KindDescription:
        """Makes the first instance. `name` is the user's `module:name`, unless `env` was given."""
        self._opened_with = (name, folder)
        keys = json.loads(keys_json)
        target = name if self._env is None else self._env
        if isinstance(target, str):
            name = target
            target = import_named(target, folder, self._cleanup)
        self._factory = Factory(target)
        if ":" not in str(keys.get("env", ":")):
            raise KeyRefusal("env", f"is Brink's own key, and names the factory: {PARTIAL_ADVICE}")
        # Stored runs keep the name that they have, since their probes show what matters.
        if not _describes_instance(keys) and ("env" in keys or name or self._factory.makes_new):
            self._name = keys.get("env") or name or name_of(target)
        else:
            self._name = None
        self._take_stored_options(keys)
        self._first = self._instance(self._point(keys))
        traits = self._first.adapter.traits
        groups = list(traits.reward_groups)[:4]
        return KindDescription(
            metric_names=traits.metric_names,
            main_metric_names=[*traits.env_metric_names[:4], "reward", *groups],
            fixed_policies=self._first.adapter.fixed_policies,
            has_master=self._first.adapter.method("refine") is not None,
            wrapped=self._first.wrapped,
            batching=self._first.adapter.batching,
        )

    def _take_stored_options(self, keys: Keys) -> None:
        """Takes what `train` was given from a stored run's keys, unless it is given again."""
        if _describes_instance(keys):
            self._options.setdefault(LIMIT, keys[LIMIT])
        stored = keys.get(_GIVEN_GROUPS)
        if stored is None or self._grouping:
            return
        if not (isinstance(stored, list) and all(it and isinstance(it, list) for it in stored)):
            raise KeyRefusal(_GIVEN_GROUPS, "were made by a function: pass it again as `groups`")
        self._grouping = {name: agents for name, *agents in stored}

    @property
    def _given_groups(self) -> Any:
        """The option `groups` as a key: for each group, its name and then its agents."""
        if not self._grouping:
            return None
        if callable(self._grouping) and self._name is not None:
            return _BY_FUNCTION
        return [[group.name, *map(str, group.agents)] for group in self._first.adapter.groups]

    def _point(self, keys: Mapping[str, Any]) -> Keys:
        """Returns the keys that decide which instance is played, with their defaults."""
        keys = {key: value for key, value in keys.items() if not key.startswith(WRAPPED_PREFIX)}
        keys.pop(_GIVEN_GROUPS, None)
        if keys.pop("kind", KIND) != KIND:
            raise KeyRefusal("kind", f"is Brink's own key, and must be {KIND!r}: {PARTIAL_ADVICE}")
        if keys.pop("env", self._name) != self._name:
            raise KeyRefusal(
                "env", f"must be {self._name!r} throughout: vary its arguments instead"
            )
        own: Keys = {key: keys.pop(key) for key in ("max_steps", "repeatable") if key in keys}
        own = self._options | own
        if not isinstance(own.get("repeatable", True), bool):
            raise KeyRefusal("repeatable", f"must be true or false, not {own['repeatable']!r}")
        if self._name is None and _describes_instance(keys):
            # These describe the environment that a stored run had, and `difference` compares them.
            keys = {}
            own = {key: own[key] for key in own.keys() - {"max_steps"}} | self._options
        if own.get("repeatable", False):
            del own["repeatable"]
        if LIMIT in own and LIMIT in self._factory.defaults:
            keys[LIMIT] = own[LIMIT]
        resolved = self._factory.resolve(keys)
        return own if self._name is None else resolved | own

    def _instance(self, point: Keys) -> Instance:
        identity = json.dumps(point, sort_keys=True)
        if identity not in self._instances:
            must_repeat = "repeatable" not in point
            arguments = {key: value for key, value in point.items() if key != "repeatable"}
            # A run on an environment that was made already stores the cut, which is no argument.
            is_named = self._name is not None
            limit = self._factory.step_limit(arguments) if is_named else StepLimit(point.get(LIMIT))
            if not limit.taken:
                arguments.pop(LIMIT, None)
            is_first = not self._instances
            may_need_copies = is_first or self._first.adapter.traits.pristine is not None
            takes_size = self._factory.takes_size and SIZE not in arguments

            def adapted(cleanup: ExitStack) -> BaseAdapter:
                def make(size: int) -> Any:
                    return self._make(arguments | ({SIZE: size} if takes_size else {}), cleanup)

                return adapt(make, takes_size, self._grouping, limit)

            instance = Instance(adapted(self._cleanup), must_repeat, may_need_copies)
            self._cleanup.callback(instance.release)
            if is_first and must_repeat and self._factory.makes_new:
                with ExitStack() as cleanup:
                    instance.check_twin(adapted(cleanup))
            self._instances[identity] = instance
        return self._instances[identity]

    def _make(self, arguments: Keys, cleanup: ExitStack) -> Any:
        env = self._factory.make(arguments)
        if self._factory.makes_new and callable(getattr(env, "close", None)):
            cleanup.callback(env.close)
        return env

    def view(self, keys_json: str) -> tuple[str, View]:
        """Returns the scenario's resolved keys, as JSON, and the view that they describe."""
        keys = json.loads(keys_json)
        if difference := self._difference(keys):
            raise difference
        point = self._point(keys)
        instance = self._instance(point)
        features = Features()
        given_groups = {_GIVEN_GROUPS: self._given_groups} if self._grouping else {}
        if self._name is not None:
            resolved = {"env": self._name, **point, **given_groups}
        elif not _describes_instance(keys):
            resolved = point | instance.sizes | instance.feature_keys | given_groups
        else:
            # A stored run is played as it was trained, without the features that its keys lack.
            kept = {key: keys[key] for key in (*instance.sizes, *_FEATURE_KEYS) if key in keys}
            resolved = point | kept
            features = Features(
                has_groups="groups" in keys or len(instance.adapter.groups) == 1,
                obeys_masks="masked" in keys or "wraps" in keys,
                steers_scenario="wraps" in keys,
                may_pool_state=keys.get("state") == instance.adapter.state_size,
            )
        scenario_keys = instance.effective_keys(
            wrapped_keys(keys) if features.steers_scenario else {}
        )
        resolved |= {WRAPPED_PREFIX + key: value for key, value in scenario_keys.items()}
        return as_json(resolved), instance.view(features, scenario_keys, self._first.adapter.traits)

    def difference(self, keys_json: str) -> str | None:
        """Says how a stored run's environment differs from this one."""
        keys = json.loads(keys_json)
        if keys.get("env") != self._name:
            was, now = (
                name or "one that was made already" for name in (keys.get("env"), self._name)
            )
            return f"its `env` was {was}, and this one is {now}"
        stored_groups = keys.get(_GIVEN_GROUPS)
        # An environment that was made already may be stored from before there were groups.
        if stored_groups != self._given_groups and (stored_groups or self._name):
            if isinstance(stored_groups, list):
                stored_groups = {name: agents for name, *agents in stored_groups}
            was = "a function" if stored_groups == _BY_FUNCTION else stored_groups
            return f"its `groups` were {was or 'not given'}: pass the same `groups`"
        refusal = self._difference(keys)
        return f"its `{refusal.scenario_key}` {refusal.reason}" if refusal else None

    def _difference(self, keys: Keys) -> KeyRefusal | None:
        if self._name is not None or not _describes_instance(keys):
            return None
        current = self._first.sizes | self._first.feature_keys
        if keys.get("state") == self._first.adapter.joint_state_size:
            current["state"] = self._first.adapter.traits.env_state_size or keys["state"]
        for key in sorted(keys.keys() - {"kind", "repeatable", _GIVEN_GROUPS}):
            if not key.startswith(WRAPPED_PREFIX) and keys[key] != current.get(key):
                was, now = (json.dumps(table.get(key)) for table in (keys, current))
                advice = f": pass `max_steps={was}`" if key == LIMIT else ""
                return KeyRefusal(key, f"was {was}, and this one's is {now}{advice}")
        return None

    def probes(self, runs: list[tuple[str, str]]) -> dict[str, dict[str, str]]:
        """Hashes the behaviour that bears on runs, each given by its keys and its algorithm."""
        policies: dict[str, set[str]] = {}
        points = {}
        for keys_json, algorithm in runs:
            with suppress(KeyRefusal):
                point = self._point(json.loads(keys_json))
                suffix = hashlib.sha256(json.dumps(point, sort_keys=True).encode()).hexdigest()[:10]
                name = _RANDOM_PLAY if self._name is None else suffix
                points[name] = point
                policies.setdefault(name, set()).add(algorithm)
        probes: dict[str, dict[str, str]] = {KIND: {}}
        for name in sorted(points)[:_MAX_PROBED_POINTS]:
            instance = self._instance(points[name])
            probes[KIND][name] = instance.digest
            for policy in sorted(policies[name]):
                if digest := instance.policy_digest(policy):
                    probes.setdefault(f"{KIND}/{policy}", {})[name] = digest
        return probes

    def behaviour(self, keys_json: str, algorithm: str) -> str:
        """Hashes all that a run meets, which must be the same in every process that plays it."""
        instance = self._instance(self._point(json.loads(keys_json)))
        metric_names = self._first.adapter.traits.metric_names
        parts = [instance.digest, instance.policy_digest(algorithm), instance.sizes, metric_names]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]

    def worker_launch(self) -> Launch:
        """Says how to start a worker that has its own copy of the environment."""
        options = self._options | {"env": self._env, "groups": self._grouping}
        return launch(OwnSetup(options, *self._opened_with))

    def actor_launch(self, environments: list[str]) -> Launch:
        return launch(ActorSetup(environments))

    def raise_pickled(self, pickled: bytes) -> NoReturn:
        raise unpickled_exception(pickled)

    def as_caller(self, function: Callable[..., object]) -> Callable[..., None]:
        """Wraps the caller's own code so that it meets the caller's global generators."""

        def call(*arguments: Any) -> None:
            with self.generators.restored():
                function(*arguments)

        return call


def _describes_instance(keys: Mapping[str, Any]) -> bool:
    """Returns whether these are a stored run's keys, of an environment that had no factory."""
    return "env" not in keys and keys.keys() >= {"environment", "agents", "observation", "action"}


def wrapped_keys(keys: Mapping[str, Any]) -> Keys:
    """Returns the keys that a run gives to the built-in scenario within its environment."""
    prefixed = {key: value for key, value in keys.items() if key.startswith(WRAPPED_PREFIX)}
    return {key.removeprefix(WRAPPED_PREFIX): value for key, value in prefixed.items()}
