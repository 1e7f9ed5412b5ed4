"""Dividing a rank's time in MPI among the calls and awaits that are open at once.

Each moment is counted once, so the rows of a profile add up to the time in MPI. It is split equally
among the threads that have something open. A thread's part goes to the call that it is in. If it is
in none, the part is split equally among its awaits.
"""

from collections import defaultdict


class _Thread:
    """What one thread has open, by the labels of the profile's rows."""

    __slots__ = ("awaits", "calls", "settled")

    def __init__(self, settled: float) -> None:
        self.calls: list[str] = []  # the innermost last: a callback may make a call within a call
        self.awaits: dict[str, int] = defaultdict(int)
        self.settled = settled  # the value of `_per_thread` up to which the labels have their time

    def fractions(self) -> list[tuple[str, float]]:
        if self.calls:
            return [(self.calls[-1], 1.0)]
        awaits = self.awaits.copy()  # collecting an abandoned task ends its await, at any point
        total = sum(awaits.values())
        return [(label, count / total) for label, count in awaits.items()]


class TimeShares:
    """The cost of a step does not grow with the number of threads or awaits. It has no lock."""

    def __init__(self) -> None:
        self.inside = 0.0  # the seconds with anything open
        self._per_thread = 0.0  # the seconds that a thread would have, had it always been in MPI
        self._now = 0.0
        self._threads: dict[int, _Thread] = {}
        self._seconds: dict[str, float] = defaultdict(float)

    def enter(self, thread: int, label: str, is_await: bool, now: float) -> None:
        self._advance(now)
        if (state := self._threads.get(thread)) is None:
            state = self._threads[thread] = _Thread(self._per_thread)
        else:
            self._settle(state)
        if is_await:
            state.awaits[label] += 1
        else:
            state.calls.append(label)
        self._threads[thread] = state  # again, in case its last await has just been collected

    def leave(self, thread: int, label: str, is_await: bool, now: float) -> None:
        self._advance(now)
        state = self._threads[thread]
        self._settle(state)
        if not is_await:
            state.calls.pop()
        elif state.awaits[label] > 1:
            state.awaits[label] -= 1
        else:
            del state.awaits[label]
        if not (state.calls or state.awaits):
            del self._threads[thread]

    def take(self, now: float) -> dict[str, float]:
        """Each label's seconds since the last time, with those of what is still open."""
        self._advance(now)
        for state in list(self._threads.values()):
            self._settle(state)
        seconds, self._seconds = self._seconds, defaultdict(float)
        return dict(seconds)

    def fractions(self) -> dict[str, float]:
        """The part of each further second that a label gets, until something begins or ends."""
        fractions: dict[str, float] = defaultdict(float)
        threads = list(self._threads.values())
        for state in threads:
            for label, fraction in state.fractions():
                fractions[label] += fraction / len(threads)
        return dict(fractions)

    def _advance(self, now: float) -> None:
        if (passed := now - self._now) > 0:  # threads read the clock before they get their turn
            self._now = now
            if self._threads:
                self.inside += passed
                self._per_thread += passed / len(self._threads)

    def _settle(self, state: _Thread) -> None:
        seconds, state.settled = self._per_thread - state.settled, self._per_thread
        for label, fraction in state.fractions():
            self._seconds[label] += seconds * fraction
