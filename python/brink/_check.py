"""Checks an environment as `train` would, without training."""

from typing import Any

from brink._source import Source
from brink._values import as_json


def check(env: Any, **keys: Any) -> None:
    """Plays a few episodes at random and with each fixed policy, and raises at the first fault.

    It names a wrong shape, a value that is not finite and an ignored seed, among others. `env` is
    as for `train`, and `keys` go to its factory.
    """
    with Source(env) as source:
        keys_json = as_json(keys)
        for policy in source.open(None, "", keys_json).fixed_policies:
            source.behaviour(keys_json, policy)
