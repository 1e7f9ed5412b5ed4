"""When the answers of a job's ranks prove a deadlock, and when they only suggest one.

The launcher asks every rank, in rounds. A rank is quiescent if only a message could move it, it has
read all that has arrived, and all that it sent has reached its peers. It then answers with its
progress counter, which changes whenever it wakes or reads a frame. A round begins only after the
last has ended, so a frame that was under way in one round changes a counter in the next. Rounds
with equal counters therefore prove that nothing can happen any more.

A rank that waits in MPI, but that a timer, a socket or a signal could wake, is only idle. A job
whose ranks stay idle for long has stalled: that is reported, and the job goes on.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mpiaiod.wire import Message, Refusal

SETTING = "MPIAIO_DEADLOCK_SECONDS"
STALL_SETTING = "MPIAIO_STALL_SECONDS"
_DEFAULTS = {SETTING: 5.0, STALL_SETTING: 60.0}
STATUS = 1

# A wait for a rank that has finished becomes an error only after a while. The rounds together must
# last longer than that, or such a wait would be reported as a deadlock.
_SHORTEST_INTERVAL = 0.2
_LONGEST_INTERVAL = 1.0
_FEWEST_REPEATS = 3


class Mark(NamedTuple):
    """The answer of a rank that is idle or quiescent. Any other answers with None."""

    idle: list[int]  # changes when it reads a frame, or uses more than a little processor time
    quiescent: list[int] | None  # its progress counter
    waits_in_mpi: bool  # else its tasks wait only for each other
    other_jobs: list[str]  # that it is connected to


def mark_in(answer: Message) -> Mark | None:
    return None if answer.get("mark") is None else Mark(*answer["mark"])


class Limits(NamedTuple):
    """For how many seconds a job may stand still. 0 is for ever."""

    deadlock: float = _DEFAULTS[SETTING]
    stall: float = _DEFAULTS[STALL_SETTING]


def configured_limits(environment: Mapping[str, str]) -> Limits:
    return Limits(_seconds(environment, SETTING), _seconds(environment, STALL_SETTING))


def _seconds(environment: Mapping[str, str], name: str) -> float:
    text = environment.get(name) or str(_DEFAULTS[name])
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise Refusal(f"{name} is {text!r}; it must be a number of seconds, or 0 for no detection")


class _Repeats:
    """Counts the rounds in which nothing has changed."""

    def __init__(self) -> None:
        self.count = 0
        self._last: object = None

    def take(self, counters: list[list[int] | None]) -> None:
        is_same = counters and None not in counters and counters == self._last
        self.count, self._last = self.count + 1 if is_same else 0, counters


class QuiescenceDetector:
    """Judges one job."""

    def __init__(self, limits: Limits) -> None:
        interval = max(limits.deadlock / _FEWEST_REPEATS, _SHORTEST_INTERVAL)
        self.interval = min(interval, _LONGEST_INTERVAL)
        self.other_jobs: set[str] = set()
        self._limits = limits
        self._quiescent, self._idle = _Repeats(), _Repeats()
        self._stall_is_reported = False
        self._reported_lines: set[frozenset[str]] = set()

    def take_round(self, marks: Sequence[Mark]) -> None:
        """The marks of all running ranks, in order. It is empty if one of them has given none."""
        if not any(mark.waits_in_mpi for mark in marks):
            marks = ()
        self._quiescent.take([mark.quiescent for mark in marks])
        self._idle.take([mark.idle for mark in marks])
        self.other_jobs = {job for mark in marks for job in mark.other_jobs}
        self._stall_is_reported &= self.has_stalled()

    def _has_lasted(self, repeats: _Repeats, seconds: float) -> bool:
        return repeats.count >= max(math.ceil(seconds / self.interval), _FEWEST_REPEATS)

    def proves_deadlock(self) -> bool:
        return self._has_lasted(self._quiescent, self._limits.deadlock)

    def has_stalled(self) -> bool:
        return bool(self._limits.stall) and self._has_lasted(self._idle, self._limits.stall)

    def claim_stall(self) -> bool:
        """True once for each stall. A job that is about to be found deadlocked has none."""
        if self._stall_is_reported or self._quiescent.count or not self.has_stalled():
            return False
        self._stall_is_reported = True
        return True

    def is_new_place(self, reports: Mapping[int, Message]) -> bool:
        """A service may stall in the same lines whenever it has no work, which is told once."""
        stacks = (report["stack"] for report in reports.values())
        lines = frozenset(line for stack in stacks for line in stack if line.startswith("File "))
        is_new = lines not in self._reported_lines
        self._reported_lines.add(lines)
        return is_new
