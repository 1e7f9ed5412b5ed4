"""The threads on which files are touched.

`ThreadPoolExecutor` refuses work once the interpreter begins to shut down, which is before the
exit handlers that drain the writes. These threads serve until the process ends.
"""

import contextlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from mpiaio.engine import background
from mpiaio.engine.operation import Operation
from mpiaio.runtime import service_loop

P = ParamSpec("P")
T = TypeVar("T")

MOST_THREADS = 32

_Job = tuple[Callable[[], Any], Callable[[Any], object], Callable[[BaseException], object]]


class Workers(Executor):
    """An executor for aiofiles, which composites can use directly too."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._add((partial(fn, *args, **kwargs), future.set_result, future.set_exception))
        return future

    def run(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Operation[T]:
        outcome: Operation[T] = Operation()
        self._add((partial(fn, *args, **kwargs), outcome.finish, outcome.fail))
        return outcome

    def _add(self, job: _Job) -> None:
        with self._lock:
            self._unfinished += 1
            if self._threads < min(self._unfinished, MOST_THREADS):
                self._grow()
        self._jobs.put(job)

    def _grow(self) -> None:
        # If the system has no thread to spare, those that exist share the work.
        with contextlib.suppress(*([RuntimeError] if self._threads else [])):
            background.start_thread(f"file-{self._threads}", self._serve)
            self._threads += 1

    def _serve(self) -> None:
        while True:
            self._do_next()

    def _do_next(self) -> None:
        work, succeed, fail = self._jobs.get()
        try:
            report = partial(succeed, work())
        except BaseException as error:
            report = partial(fail, error)
        del work  # whoever hears of the result may at once resize the buffer that it holds
        report()
        with self._lock:
            self._unfinished -= 1

    def has_work(self) -> bool:
        return self._unfinished > 0


workers = Workers()
service_loop.executors.append(workers.has_work)  # a slow disk is no deadlock
os.register_at_fork(after_in_child=workers.reset)
