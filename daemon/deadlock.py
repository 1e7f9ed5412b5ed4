"""When the answers of a job's ranks prove a deadlock.

A rank answers with a mark if nothing but a message could move it, it has read all that has
arrived, and all that it sent has reached its peers' side. The mark changes whenever it wakes or
reads a frame. Each round of questions begins after the last has ended, so a frame that was under
way in one round changes a mark in the next: equal rounds mean that nothing can happen any more.
"""

import math
from collections.abc import Mapping

from mpiaiod.wire import Refusal

SETTING = "MPIAIO_DEADLOCK_SECONDS"
DEFAULT_SECONDS = 5.0
STATUS = 1

# Rounds span several of the sweeps that turn a wait for a finished rank into an error.
_SHORTEST_INTERVAL = 0.2
_LONGEST_INTERVAL = 1.0
_FEWEST_REPEATS = 3


def patience(environment: Mapping[str, str]) -> float:
    """How long a job may stand still before it is ended. 0 is for ever."""
    text = environment.get(SETTING) or str(DEFAULT_SECONDS)
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise Refusal(f"{SETTING} is {text!r}; it must be a number of seconds, or 0 for no detection")


class Evidence:
    """Counts the rounds in which nothing has changed."""

    def __init__(self, seconds: float) -> None:
        self.interval = min(max(seconds / _FEWEST_REPEATS, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)
        self._needed = max(math.ceil(seconds / self.interval), _FEWEST_REPEATS)
        self._marks: object = None
        self._repeats = 0

    def proves_deadlock(self, marks: object) -> bool:
        """Take one round: the marks of all ranks, or None if one of them could act."""
        self._repeats = self._repeats + 1 if marks is not None and marks == self._marks else 0
        self._marks = marks
        return self._repeats >= self._needed
