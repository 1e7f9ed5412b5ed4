"""The threads that do the work of I-forms on files."""

import contextlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

import aiofiles.os

from mpiaio._binding import FileJob, Operation
from mpiaio.engine import control_thread
from mpiaio.runtime import private_loop

P = ParamSpec("P")
T = TypeVar("T")

MOST_THREADS = 32


class Workers(Executor):
    """An executor for aiofiles, which the library's coroutines can use directly too.

    `ThreadPoolExecutor` refuses work once the interpreter begins to shut down, which is before the
    exit handlers that drain the writes. These threads serve until the process ends.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._work: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        def work() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._add(work)
        return future

    def run(self, function: Callable[..., T], *arguments: object) -> Operation[T]:
        """For long work in Python, which a signal handler would cut short in the caller."""
        job = FileJob(self.add, function, *arguments)
        job.then(lambda _: None)  # a job with a continuation is submitted at once
        return job

    def add(self, job: FileJob[Any]) -> None:
        self._add(job.perform)

    def _add(self, work: Callable[[], object]) -> None:
        """`work` must not raise."""
        with self._lock:
            self._unfinished += 1
            control_thread.pending_work.add(self)  # a slow disk is no deadlock
            if self._threads < self._unfinished and self._threads < MOST_THREADS:
                self._grow()
        self._work.put(work)

    def is_locked(self) -> bool:
        return self._lock.locked()

    def _grow(self) -> None:
        # If the system has no thread to spare, those that exist share the work.
        with contextlib.suppress(*([RuntimeError] if self._threads else [])):
            control_thread.start_thread(f"file-{self._threads}", self._serve)
            self._threads += 1

    def _serve(self) -> None:
        while True:
            self._work.get()()
            with self._lock:
                self._unfinished -= 1
                if not self._unfinished:
                    control_thread.pending_work.discard(self)


workers = Workers()
os.register_at_fork(after_in_child=workers.reset)


def through_aiofiles(job: FileJob[Any]) -> None:
    async def run() -> None:
        try:
            await aiofiles.os.wrap(job.perform)(executor=workers)
        except Exception as error:  # no worker could be started
            job.fail(error)

    private_loop.submit(run())


# The functions that pass a job on, by identity: to hash a code object takes long.
SUBMITTING = {id(Workers.add.__code__), id(through_aiofiles.__code__)}
