"""`Pool`: the executor that programs use."""

import concurrent.futures
import operator
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
)
from functools import partial
from typing import Any, ParamSpec, Self, TypeVar, overload

from mpiaio import MPI
from mpiaio._binding import BufferDescriptor, Context
from mpiaio.futures import functions, pickling, protocol, worker
from mpiaio.futures.future import Future
from mpiaio.futures.manager import Manager, Task
from mpiaio.futures.spawner import Spawner
from mpiaio.objects.info import InfoLike
from mpiaio.runtime import process
from mpiaiod.launch.hosts import MAX_RANKS

P = ParamSpec("P")
T = TypeVar("T")

_managers: set[Manager] = set()  # whose threads run


def _checked(number: int, name: str, lowest: int) -> int:
    if not lowest <= operator.index(number) <= MAX_RANKS:
        raise ValueError(f"{name} is {number}; it must be from {lowest} to {MAX_RANKS}")
    return number


def _payload(function: Callable[..., Any], args: Iterable[Any], kwargs: Any) -> BufferDescriptor:
    if not callable(function):
        raise TypeError(f"a task must be callable, not {function!r}")
    return protocol.encode((functions.packed(function), args, kwargs), snapshot=True)


def _extend_path(entries: list[str]) -> None:
    """A worker's first task, so that it can import what its owner can."""
    sys.path[:] = dict.fromkeys([*entries, *sys.path])


class Pool(concurrent.futures.Executor):
    """An executor over spawned workers. It replaces one that dies, and can stop a running task.

    `with` and `async with` wait for all tasks at their end. If Ctrl-C or a cancellation ends the
    block, they cancel the tasks instead.

    Args:
        max_workers: By default the launch's free slots, or else the number of cores.
        retries: How often a task runs again after its worker has died.
        hosts: As for `mpiaio-launch --hosts`. By default the launch's hosts, or else this node.
        initializer: Each worker calls it with `initargs` first. Tasks see the worker's values of
            the globals that it assigns or may change.
        initargs: Its arguments.
        info: Keys for `Spawn`, such as "env" and "wdir".
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        retries: int = 0,
        hosts: str | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        info: InfoLike | None = None,
    ) -> None:
        spawner = Spawner(hosts, info or {})
        size = max(spawner.free_slots, 1) if max_workers is None else max_workers
        path = _payload(_extend_path, [[*map(os.path.abspath, sys.path)]], {})
        self._prepare(_checked(size, "max_workers", 1), retries, [path], initializer, initargs)
        # Every worker may import a module that makes a pool, and would start one of its own.
        self._manager.start_spawning(spawner, is_lazy=worker.is_spawned)

    def _prepare(
        self,
        size: int,
        retries: int,
        first_tasks: list[BufferDescriptor],
        initializer: Callable[..., object] | None,
        initargs: Iterable[Any],
    ) -> None:
        if initializer is not None:
            first_tasks.append(
                _payload(pickling.initialize, [pickling.dumps((initializer, [*initargs]))], {})
            )
        self._manager = manager = Manager(size, _checked(retries, "retries", 0), first_tasks)
        self._is_spawned = True
        self._is_shut_down = False
        self._submitting = threading.RLock()  # no task may follow the close
        _managers.add(manager)
        manager.finished.add_done_callback(lambda _: _managers.discard(manager))
        weakref.finalize(self, manager.close, False).atexit = False

    @classmethod
    def over(
        cls,
        comm: MPI.Intracomm,
        root: int = 0,
        *,
        retries: int = 0,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
    ) -> "_Role":
        """With all ranks, in `with` or `async with`: make the others the root's workers.

        The root gets the pool. The others serve it until its block ends, and then get None. They
        are never killed or replaced, and the pool cannot be resized.
        """
        coll = MPI.Intracomm._state_of(comm).coll
        if coll.remote is not None or coll.size < 2:
            raise ValueError("a pool needs an intracommunicator of two ranks or more")
        is_root, _ = coll.role(root)
        private = coll.fork()
        context = Context(private.id, coll.rank, coll.local, private.communicator)
        if not is_root:
            return _Role(None, context, root)
        pool = cls.__new__(cls)
        try:
            pool._prepare(coll.size - 1, retries, [], initializer, initargs)
        except Exception:
            for rank in set(range(coll.size)) - {root}:
                context.send(b"", rank, protocol.TASK)
            raise
        pool._is_spawned = False
        pool._manager.start_over(context)
        return _Role(pool, context, root)

    @property
    def size(self) -> int:
        """How many workers it is meant to have."""
        return self._manager.size

    @property
    def pids(self) -> list[int]:
        """The process ids of the spawned workers that are ready, each on its own host."""
        return self._manager.pids()

    def resize(self, max_workers: int) -> None:
        """Change the number of workers. It returns at once, and no running task is disturbed."""
        if not self._is_spawned:
            raise RuntimeError("a pool over a communicator's ranks cannot be resized")
        self._manager.size = _checked(max_workers, "max_workers", 1)
        self._manager.wake()

    @overload
    def submit(
        self, fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]: ...
    @overload
    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]: ...
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Have a worker call a function or a coroutine function, with the values of this moment.

        Raises:
            RuntimeError: If the pool is shut down; `BrokenExecutor` if it can get no worker.
        """
        manager = self._manager
        future: Future[Any] = Future()
        task = Task(_payload(fn, args, kwargs), future)
        future._on_cancel = partial(manager.cancel, task)
        with self._submitting:
            if (broken := manager.broken) is not None:
                raise type(broken)(*broken.args) from broken.__cause__
            if self._is_shut_down or manager not in _managers:
                raise RuntimeError(
                    "the pool is shut down, or belongs to the parent of this process"
                )
            manager.submit(task)
        return future

    async def amap(
        self,
        fn: Callable[..., Any],
        /,
        *iterables: Iterable[Any] | AsyncIterable[Any],
        buffersize: int | None = None,
    ) -> AsyncIterator[Any]:
        """Like `map`, for `async for`. Closing it cancels the tasks whose results were not taken.

        Args:
            fn: It gets an item of each iterable.
            iterables: They may be asynchronous, and endless.
            buffersize: How many items it reads ahead. By default, twice the number of workers.
        """
        import asyncio

        if buffersize is not None and operator.index(buffersize) < 1:
            raise ValueError(f"buffersize is {buffersize}; it must be 1 or more")
        if not iterables:
            raise TypeError("amap needs an iterable")
        submitted: deque[Future[Any]] = deque()
        has_room, has_news = asyncio.Event(), asyncio.Event()

        async def read_ahead() -> None:
            """In a task of its own, so that a slow input holds back no result."""
            async for items in _zipped(iterables):
                submitted.append(self.submit(fn, *items))
                has_news.set()
                while len(submitted) >= (buffersize or 2 * self.size):
                    has_room.clear()
                    await has_room.wait()

        reader = asyncio.create_task(read_ahead())
        reader.add_done_callback(lambda _: has_news.set())
        try:
            while submitted or not reader.done():
                if not submitted:
                    has_news.clear()
                    await has_news.wait()
                    continue
                result = await submitted[0]
                submitted.popleft()
                has_room.set()
                yield result
            reader.result()
        finally:
            if not reader.cancel() and not reader.cancelled():
                reader.exception()  # an earlier task's error is raised in its place
            for future in submitted:
                future.cancel()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more tasks, and end the workers once they have run those that there are.

        Args:
            wait: Return only when the workers have exited.
            cancel_futures: Cancel the tasks that have not begun.
        """
        self._close(cancel_futures, False)
        if wait and self._manager in _managers:
            self._manager.thread.join()

    def _close(self, cancel_queued: bool, cancel_running: bool) -> None:
        with self._submitting:
            self._is_shut_down = True
            self._manager.close(cancel_queued, cancel_running)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        is_interrupted = kind is not None and issubclass(kind, KeyboardInterrupt)
        self._close(is_interrupted, is_interrupted)
        try:
            self.shutdown()
        except KeyboardInterrupt:
            self._close(True, True)
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        import asyncio

        interrupts = KeyboardInterrupt, asyncio.CancelledError
        is_interrupted = kind is not None and issubclass(kind, interrupts)
        self._close(is_interrupted, is_interrupted)
        try:
            await asyncio.wrap_future(self._manager.finished)
        except interrupts:
            self._close(True, True)
            raise


class _Role:
    """A rank's part in a pool over a communicator. Only the root has a `Pool`."""

    def __init__(self, pool: Pool | None, context: Context, root: int) -> None:
        self._pool, self._context, self._root = pool, context, root

    def _serve(self) -> None:
        worker.Worker(self._context, self._root, on_owner_lost=lambda: None).serve()

    def __enter__(self) -> Pool | None:
        if self._pool is None:
            with worker.signals_left_to_owner():
                self._serve()
        return self._pool

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._pool is not None:
            self._pool.__exit__(kind)

    async def __aenter__(self) -> Pool | None:
        import asyncio

        if self._pool is None:
            with worker.signals_left_to_owner():
                await asyncio.to_thread(self._serve)
        return self._pool

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._pool is not None:
            await self._pool.__aexit__(kind)


async def _zipped(
    iterables: Iterable[Iterable[Any] | AsyncIterable[Any]],
) -> AsyncIterator[list[Any]]:
    sources = [aiter(each) if isinstance(each, AsyncIterable) else iter(each) for each in iterables]
    while True:
        items = []
        for source in sources:
            try:
                items.append(next(source) if isinstance(source, Iterator) else await anext(source))
            except (StopIteration, StopAsyncIteration):
                return
        yield items


def _finish_all(at_exit: bool) -> None:
    """Before MPI ends. The tasks of a program that has failed are of no more use."""
    managers = list(_managers)
    for manager in managers:
        manager.close(process.has_failed(), process.has_failed())
    for manager in managers if not process.has_failed() else ():
        manager.thread.join()


process.before_finalize(_finish_all)
os.register_at_fork(after_in_child=_managers.clear)
