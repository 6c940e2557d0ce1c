"""What a recurrent policy remembers of the episodes that it is playing."""

import numpy as np

from brink._values import Floats


class Memory:
    """Each group's recurrent states, `[..., agents, state]`."""

    def __init__(self, path: str, state_sizes: list[int]) -> None:
        self._path = path
        self._sizes = state_sizes
        self._states: dict[int, Floats] | None = None

    @property
    def is_recurrent(self) -> bool:
        return any(self._sizes)

    def blank(self) -> "Memory":
        return Memory(self._path, self._sizes)

    def reset(self) -> None:
        self._states = {}

    def states(self, group: int, rows: tuple[int, ...]) -> Floats:
        """Returns the states to advance in place. They are blank in an episode's first step."""
        shape = (*rows, self._sizes[group])
        if not self.is_recurrent:
            return np.zeros(shape, np.float32)
        # Without this, a loop written for a policy without memory would carry one episode's
        # states into the next, and nothing would show it.
        if self._states is None:
            raise ValueError(
                f"{self._path} has memory: before each episode, call `reset()` on the policy, or "
                "on the function that `on` returned if you play that"
            )
        if group not in self._states:
            self._states[group] = np.zeros(shape, np.float32)
        states = self._states[group]
        if states.shape != shape:
            raise ValueError(
                f"{self._path} remembers agents of the shape {list(states.shape[:-1])}, and is "
                f"now given {list(rows)}: call `reset()` before each episode"
            )
        return states
