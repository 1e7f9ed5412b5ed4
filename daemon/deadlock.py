"""When the answers of a job's ranks prove a deadlock.

The launcher asks every rank, in rounds. A rank is quiescent if only a message could move it, it has
read all that has arrived, and all that it sent has reached its peers. It then answers with its
progress counter, which changes whenever it wakes or reads a frame. A round begins only after the
last has ended, so a frame that was under way in one round changes a counter in the next. Rounds
with equal counters therefore prove that nothing can happen any more.
"""

import math
from collections.abc import Mapping

from mpiaiod.wire import Refusal

SETTING = "MPIAIO_DEADLOCK_SECONDS"
DEFAULT_SECONDS = 5.0
STATUS = 1

# A wait for a rank that has finished becomes an error only after a while. The rounds together must
# last longer than that, or such a wait would be reported as a deadlock.
_SHORTEST_INTERVAL = 0.2
_LONGEST_INTERVAL = 1.0
_FEWEST_REPEATS = 3


def configured_seconds(environment: Mapping[str, str]) -> float:
    """How long a job may stand still before it is ended. 0 is for ever."""
    text = environment.get(SETTING) or str(DEFAULT_SECONDS)
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise Refusal(f"{SETTING} is {text!r}; it must be a number of seconds, or 0 for no detection")


class QuiescenceDetector:
    """Counts the rounds in which nothing has changed."""

    def __init__(self, seconds: float) -> None:
        self.interval = min(max(seconds / _FEWEST_REPEATS, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)
        self._needed = max(math.ceil(seconds / self.interval), _FEWEST_REPEATS)
        self._counters: object = None
        self._repeats = 0

    def proves_deadlock(self, counters: object) -> bool:
        """Take one round: the counters of all ranks, or None if one of them could act."""
        self._repeats = (
            self._repeats + 1 if counters is not None and counters == self._counters else 0
        )
        self._counters = counters
        return self._repeats >= self._needed
