"""The tracks of a rank's trace: one for each thread, and within limits one for each task."""

import asyncio
import itertools
import re
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

ARRIVALS = 1000  # the track for messages that arrive outside any call; threads' tracks precede it
MOST_TASK_TRACKS = 1000
MOST_TRACKS_OF_A_KIND = 100  # so that a flood of like tasks leaves tracks for the others
_FIRST_LATE_THREAD = 1 << 20  # from here on, for threads that find no number below ARRIVALS

_Kind = tuple[str, str]  # of a task: its coroutine function, and its name without the digits


class Track:
    """A track's slices must nest, and the awaits of `gather` or `wait` overlap in any way.

    So an await's slice begins no earlier than the last one ended, and the track shows at each
    moment the await that is the next to end. Calls need no such care: an await begins and ends
    while its thread is in no call.
    """

    __slots__ = ("awaited_until", "call_starts", "is_shared", "name", "number")

    def __init__(self, number: int, name: str, is_shared: bool) -> None:
        self.number, self.name = number, name
        self.is_shared = is_shared  # by tasks that have none of their own
        self.awaited_until = 0.0
        self.call_starts: list[float] = []  # of the calls that are open

    def place_await(self, start: float, end: float) -> tuple[float, float]:
        """The start and end of the slice for an await that has just ended."""
        start = max(start, self.awaited_until)
        # The exception: garbage collection can end an abandoned task's await during a call.
        end = max(min([end, *(each for each in self.call_starts if each > start)]), start)
        self.awaited_until = end
        return start, end


class _ThreadTracks(threading.local):
    def __init__(self) -> None:
        self.own: Track | None = None
        self.shared: dict[str, Track] = {}  # only one thread's calls are sure to nest


class Tracks:
    """Gives out tracks, and has each named through `announce(number, name)`. It has no lock."""

    def __init__(self, announce: Callable[[int, str], None]) -> None:
        self._announce = announce
        self._thread = _ThreadTracks()
        self._thread_numbers = itertools.chain(range(ARRIVALS), itertools.count(_FIRST_LATE_THREAD))
        self._task_tracks = 0
        self._of_kind: Counter[_Kind] = Counter()
        self._of_task: WeakKeyDictionary[asyncio.Task[Any], Track] = WeakKeyDictionary()
        announce(ARRIVALS, "arrivals")

    def current(self) -> tuple[Track, str | None]:
        """The running task's track, or else the thread's. With a shared one, the task's name."""
        loop = asyncio._get_running_loop()
        if loop is None or (task := asyncio.current_task(loop)) is None:
            if self._thread.own is None:
                name = threading.current_thread().name
                self._thread.own = self._new(next(self._thread_numbers), name, False)
            return self._thread.own, None
        name = task.get_name()
        if (track := self._of_task.get(task)) is None:
            track = self._of_task[task] = self._for_new_task(task)
        if track.is_shared:
            return track, name
        if track.name != name:  # it was renamed, as an eager task is after its first step
            track.name = name
            self._announce(track.number, name)
        return track, None

    def _for_new_task(self, task: asyncio.Task[Any]) -> Track:
        function, name = getattr(task.get_coro(), "__qualname__", "a coroutine"), task.get_name()
        kind, shared = (function, re.sub(r"\d+", "", name)), self._thread.shared
        has_room = self._task_tracks < MOST_TASK_TRACKS
        if has_room and self._of_kind[kind] < MOST_TRACKS_OF_A_KIND:
            self._of_kind[kind] += 1
            return self._new_for_tasks(name, False)
        name = f"more tasks of {function}"
        if name not in shared and not has_room:
            name = "more tasks"
        if name not in shared:
            shared[name] = self._new_for_tasks(name, True)
        return shared[name]

    def _new_for_tasks(self, name: str, is_shared: bool) -> Track:
        self._task_tracks += 1
        return self._new(ARRIVALS + self._task_tracks, name, is_shared)

    def _new(self, number: int, name: str, is_shared: bool) -> Track:
        self._announce(number, name)
        return Track(number, name, is_shared)
