"""PMIx, which Open MPI's launcher, Slurm's pmix plugin and PALS serve."""

import contextlib
import ctypes as c
import math
import os
import queue
from collections.abc import Callable
from functools import partial

from mpiaio.engine import control_thread
from mpiaio.runtime import descriptors
from mpiaio.runtime.bootstrap import libpmix
from mpiaio.runtime.bootstrap.libpmix import Info, Proc, PublishedData, Value
from mpiaio.runtime.bootstrap.manager_client import ABORT_SECONDS, ManagerClient, Unanswered
from mpiaiod.wire import Refusal

_SLICE_SECONDS = 0.25


def _threads() -> frozenset[int]:
    return frozenset(map(int, os.listdir("/proc/self/task")))


class _Caller:
    """A thread that calls libpmix, which waits for its server with no limit, and deaf to signals.

    The thread that PMIx_Init starts inherits this one's blocked signals.
    """

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], int]] = queue.SimpleQueue()
        self._statuses: queue.SimpleQueue[int] = queue.SimpleQueue()
        control_thread.start_thread("pmix", self._serve)

    def _serve(self) -> None:
        while True:
            self._statuses.put(self._calls.get()())

    def call(self, function: Callable[[], int], seconds: float) -> int | None:
        """The status. None if the time is up: the call then runs on, and keeps its arguments."""
        self._calls.put(function)
        # Time in which the program holds the GIL, or is stopped, uses up only one of these slices.
        for _ in range(math.ceil(seconds / _SLICE_SECONDS)):
            with contextlib.suppress(queue.Empty):
                return self._statuses.get(timeout=_SLICE_SECONDS)
        return None


class PmixClient(ManagerClient):
    """Calls libpmix, which has its own connection to the launcher, and a thread to serve it."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._library = libpmix.load()
        self._own = Proc()
        self._idle_callers = [_Caller()]
        threads = _threads()
        with descriptors.closing_on_exec():
            self._require("PMIx_Init", self._own, None, 0)
        self.threads = _threads() - threads
        self.rank = self._own.rank
        if (size := self._number(libpmix.RANK_WILDCARD, "pmix.job.size")) is None:
            raise Refusal("the launcher's PMIx server does not give the size of the job")
        self.size = size

    def appnum(self) -> int:
        return self._number(self.rank, "pmix.appnum") or 0

    def universe_size(self) -> int:
        return self._number(libpmix.RANK_WILDCARD, "pmix.univ.size") or 0

    def put(self, key: str, value: bytes) -> None:
        self._require("PMIx_Put", libpmix.GLOBAL, key.encode(), libpmix.byte_object(value))
        self._require("PMIx_Commit")

    def get(self, rank: int, key: str) -> bytes | None:
        # With "pmix.immediate", Open MPI's server would not find the values of other nodes.
        value = self._get(rank, key)
        return value if isinstance(value, bytes) else None

    def barrier(self) -> None:
        # Values are collected now, since a node's server may end with the last of its ranks.
        self._require("PMIx_Fence", None, 0, libpmix.flag("pmix.collect"), 1)

    def publish(self, key: str, value: bytes) -> bool:
        entry = Info(key.encode(), 0, libpmix.byte_object(value))
        if self._find(key) or self._call("PMIx_Publish", entry, 1) != libpmix.SUCCESS:
            return False
        # Open MPI lets two ranks publish one key at the same time. Look-ups then find the first.
        if (found := self._find(key)) and found[0] == self.rank:
            return True
        self.unpublish(key, value)
        return False

    def unpublish(self, key: str, value: bytes) -> None:
        self._call("PMIx_Unpublish", (c.c_char_p * 2)(key.encode(), None), None, 0)

    def lookup(self, key: str) -> bytes | None:
        return found[1] if (found := self._find(key)) else None

    def finalize(self) -> None:
        self._call("PMIx_Finalize", None, 0)

    def abort(self, status: int) -> None:
        self._call("PMIx_Abort", status, b"mpiaio ends the job", None, 0, seconds=ABORT_SECONDS)

    def disown(self) -> None:
        """libpmix has no call for that. Its thread is gone, so its connection stays unused."""

    def _find(self, key: str) -> tuple[int, bytes] | None:
        """The rank that has published a key, and its value."""
        entry = PublishedData(key=key.encode())
        if self._call("PMIx_Lookup", entry, 1, None, 0) != libpmix.SUCCESS:
            return None
        value = self._take(entry.value)
        return (entry.proc.rank, value) if isinstance(value, bytes) else None

    def _number(self, rank: int, key: str) -> int | None:
        """A fact about the job. They all come with PMIx_Init, so the server is not asked."""
        value = self._get(rank, key, libpmix.flag("pmix.optional"))
        return value if isinstance(value, int) else None

    def _get(self, rank: int, key: str, directive: Info | None = None) -> bytes | int | None:
        found = c.POINTER(Value)()
        count = 0 if directive is None else 1
        arguments = Proc(self._own.nspace, rank), key.encode(), directive, count, found
        if (status := self._call("PMIx_Get", *arguments)) == libpmix.ERR_NOT_FOUND:
            return None
        self._check("PMIx_Get", status)
        value = self._take(found.contents)
        self._library.free(found)
        return value

    def _take(self, value: Value) -> bytes | int | None:
        """What a value from libpmix holds. Its memory is freed."""
        if value.type == libpmix.BYTE_OBJECT:
            content = c.string_at(value.data.bo.bytes, value.data.bo.size)
            self._library.free(value.data.bo.bytes)
            return content
        return int(value.data.uint32) if value.type == libpmix.UINT32 else None

    def _call(self, name: str, *arguments: object, seconds: float | None = None) -> int:
        """A function's status. It does not wait behind a call that is under way, or is overdue."""
        seconds = seconds or self.seconds
        try:
            caller = self._idle_callers.pop()
        except IndexError:
            caller = _Caller()
        status = caller.call(partial(getattr(self._library, name), *arguments), seconds)
        if status is None:
            raise Unanswered(name, seconds)
        self._idle_callers.append(caller)
        return status

    def _require(self, name: str, *arguments: object) -> None:
        self._check(name, self._call(name, *arguments))

    def _check(self, name: str, status: int) -> None:
        if status != libpmix.SUCCESS:
            cause = self._library.PMIx_Error_string(status).decode()
            raise Refusal(f"{name} has failed with {cause}, in {self._library._name}")
