"""A pool's thread: it starts and replaces the workers, hands out tasks, and takes their answers.

Other threads only add to `_queue` and `_inbox`. So nothing else needs a lock, and no signal handler
can interrupt a step, since those run in the main thread.
"""

import concurrent.futures
import contextlib
import signal
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Final

from mpiaio import MPI
from mpiaio._binding import BufferDescriptor, Context, Operation, WaitSet
from mpiaio.engine import control_thread
from mpiaio.futures import protocol
from mpiaio.futures.future import Future, WorkerDied
from mpiaio.futures.protocol import ANSWER, CANCEL, RAISED, RETURNED, STARTED, STOPPED, TASK
from mpiaio.futures.spawner import Spawner
from mpiaio.runtime import process, reported_ends

STOP_SECONDS: Final = 1.0  # for a cancelled task to end, before its worker is killed
EXIT_SECONDS: Final = 5.0  # likewise, for a worker that was told to leave
RETRY_SECONDS: Final = 10.0  # for which a host is avoided, once workers fail to start there


class Task:
    __slots__ = ("deaths", "future", "misses", "payload", "worker")

    def __init__(self, payload: BufferDescriptor, future: "Future[Any] | None") -> None:
        self.payload, self.future = payload, future  # a worker's preparation has no future
        self.worker: _Worker | None = None
        self.deaths = 0  # how many workers have died after they had started it
        self.misses = 0  # how many have died after it was sent to them, but before they started it


class _Worker:
    def __init__(
        self, context: Context, rank: int, comm: MPI.Intercomm | None = None, slot: int = -1
    ) -> None:
        self.context, self.rank, self.slot = context, rank, slot
        self.comm = comm  # None for a rank that was not spawned, and so cannot be replaced
        self.task: Task | None = None
        self.tasks_sent = 0
        self.preparation: deque[BufferDescriptor] = deque()  # the tasks that it has yet to run
        self.is_ready = False
        self.was_killed = False  # by the pool, so it gets no further task
        self.answer: Operation[Any] | None = None  # always posted, so that its death shows

    def __str__(self) -> str:
        if self.comm is None:
            return f"rank {self.rank}"
        return f"process {self.comm.job.pids[0]} on {self.comm.job.hosts[0]}"


class Manager:
    def __init__(self, size: int, retries: int, preparation: list[BufferDescriptor]) -> None:
        self.size = size  # any thread may set it, and then calls `wake`
        self.broken: BaseException | None = None
        self.finished: concurrent.futures.Future[None] = concurrent.futures.Future()
        self.finished.set_running_or_notify_cancel()
        self.thread = threading.Thread(target=self._run, name="mpiaio.futures", daemon=True)
        self._retries, self._preparation = retries, preparation
        self._spawner: Spawner | None = None
        self._queue: deque[Task] = deque()
        self._inbox: deque[Callable[[], object]] = deque()
        self._wakeup: Operation[None] = Operation()
        self._awaited: dict[Operation[Any], Callable[[Any], object]] = {}
        self._workers: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._starting: set[int] = set()  # the slots of those that are being spawned
        self._leaving = 0  # spawned workers that have yet to exit
        self._last_failure: BaseException | None = None
        self._is_closing = self._has_ended = self._has_had_worker = False
        self._is_dormant = False  # it spawns nothing before its first task

    # ---- For other threads ----

    def start_spawning(self, spawner: Spawner, is_lazy: bool) -> None:
        self._spawner, self._is_dormant = spawner, is_lazy
        self.thread.start()

    def start_over(self, context: Context) -> None:
        """The context's other ranks are the workers."""
        for rank in range(len(context.peers)):
            if rank != context.rank:
                self._inbox.append(partial(self._add, _Worker(context, rank)))
        self.thread.start()

    def wake(self) -> None:
        self._wakeup.finish()

    def submit(self, task: Task) -> None:
        self._queue.append(task)
        # The thread lists a worker as idle and then reads the queue, so one of the two sees both.
        if self._idle or self._is_dormant or self.broken is not None:
            self._wakeup.finish()
        if self._has_ended:
            self._settle(task, RAISED, self._refusal())

    def cancel(self, task: Task) -> None:
        """Its future is cancelled already."""
        self._post(partial(self._stop, task))

    def close(self, cancel_queued: bool, cancel_running: bool = False) -> None:
        """No task will be submitted any more."""
        self._post(partial(self._close, cancel_queued, cancel_running))

    def pids(self) -> list[int]:
        ready = [worker.comm for worker in self._workers[:] if worker.is_ready]
        return [comm.job.pids[0] for comm in ready if comm is not None]

    def _post(self, step: Callable[[], object]) -> None:
        self._inbox.append(step)
        self._wakeup.finish()

    # ---- The loop ----

    def _run(self) -> None:
        try:
            self._serve()
        except BaseException as error:  # MPI was finalized, say: nobody may be left waiting
            self._break("the pool's thread has failed", error)
            for worker in self._workers:
                self._settle(worker.task, RAISED, self.broken)
                with contextlib.suppress(MPI.Exception):
                    worker.context.send(b"", worker.rank, TASK)
        finally:
            self._has_ended = True
            self._fail_queue()
            self._awaited.clear()
            self.finished.set_result(None)

    def _serve(self) -> None:
        awaited, inbox = self._awaited, self._inbox
        while True:
            if self._wakeup.done:  # first, so that whatever is added from now on wakes it again
                self._wakeup = Operation()
            while inbox:
                inbox.popleft()()
            self._take_steps()
            self._hand_out()
            if len(self._workers) != self.size or self._is_closing or self.broken is not None:
                self._adjust()
                if self._is_over():
                    return
            WaitSet([self._wakeup, *awaited], False).wait()

    def _take_steps(self) -> None:
        for operation in [each for each in self._awaited if each.done]:
            if (step := self._awaited.pop(operation, None)) is not None:
                step(operation)

    def _await(self, request: MPI.Request[Any], step: Callable[[Any], object]) -> None:
        assert request._state.operation is not None
        self._awaited[request._state.operation] = step

    def _is_over(self) -> bool:
        is_empty = not (self._workers or self._starting or self._leaving or self._queue)
        return is_empty and self._is_closing

    def _after(self, seconds: float, step: Callable[[], object]) -> control_thread.Timer:
        return control_thread.call_later(seconds, partial(self._post, step))

    # ---- Tasks ----

    def _hand_out(self) -> None:
        while self._idle and self._queue and len(self._workers) <= self.size and not self.broken:
            task = self._queue.popleft()
            if task.future is not None and not task.future.cancelled():
                task.future._is_running = True
                self._send(self._idle.pop(), task)

    def _send(self, worker: _Worker, task: Task) -> None:
        worker.task, task.worker = task, worker
        worker.tasks_sent += 1
        worker.context.send(task.payload, worker.rank, TASK)  # the answer fails if this does

    def _listen(self, worker: _Worker) -> None:
        worker.answer = worker.context.recv_payload(worker.rank, ANSWER)
        self._awaited[worker.answer] = partial(self._take_answer, worker)

    def _take_answer(self, worker: _Worker, answer: Operation[Any]) -> None:
        task, worker.task = worker.task, None
        if task is not None:
            task.worker = None
        if isinstance(answer.error, MPI.ProcessFailed):
            return self._lose(worker, task)
        if isinstance(answer.error, MPI.Revoked) or process.is_finalized():
            worker.task = task
            raise answer.error or MPI.Exception(MPI.ERR_OTHER, "MPI was finalized")
        worker.context.recv_payload(worker.rank, STARTED)  # discard it: the task has ended
        self._listen(worker)
        try:
            outcome, value = protocol.decode(answer.result())
            if outcome == RAISED:
                value = protocol.error_from(*value)
        except BaseException as error:  # unpickling the result has failed
            outcome, value = RAISED, error
        if worker.was_killed:
            pass  # its next receive fails, and `_lose` then removes it
        elif outcome == RAISED and not worker.is_ready:
            self._last_failure = value
            self._note_failed_start(worker.slot)
            self._dismiss(worker)
            if not self._has_had_worker:
                self._break("a worker's initializer has failed", value)
        elif outcome == STOPPED and value and worker.comm is not None:
            self._dismiss(worker)  # the interrupt may have left a lock held, or data half changed
        else:
            self._make_idle(worker)
            self._hand_out()  # before the future's callbacks run
        self._settle(task, outcome, value)

    def _make_idle(self, worker: _Worker) -> None:
        if worker.preparation and self.broken is None:
            return self._send(worker, Task(worker.preparation.popleft(), None))
        if not (worker.is_ready or worker.preparation):  # a broken pool only dismisses it
            worker.is_ready = self._has_had_worker = True
            if self._spawner is not None:
                self._spawner.forget_failures(worker.slot)
        self._idle.append(worker)

    @staticmethod
    def _settle(task: Task | None, outcome: int, value: Any) -> None:
        if task is None or (future := task.future) is None or outcome == STOPPED:
            return
        try:
            (future.set_result if outcome == RETURNED else future.set_exception)(value)
        except concurrent.futures.InvalidStateError:  # it was cancelled just now
            return
        future._on_cancel = None  # which refers to the task's arguments

    def _stop(self, task: Task) -> None:
        if (worker := task.worker) is None:
            return
        worker.context.send(protocol.encode(worker.tasks_sent, True), worker.rank, CANCEL)

        def kill_if_running() -> None:
            if task.worker is worker and worker.comm is not None:
                worker.was_killed = True
                worker.comm.job.kill()

        self._after(STOP_SECONDS, kill_if_running)

    def _close(self, cancel_queued: bool, cancel_running: bool) -> None:
        self._is_closing = True
        tasks = list(self._queue) if cancel_queued else []
        tasks += [worker.task for worker in self._workers if worker.task and cancel_running]
        for task in tasks:
            if task.future is not None:
                task.future.cancel()
            else:
                self._stop(task)
        if cancel_queued:
            self._queue.clear()
        if cancel_running:  # no task will need an initializer any more
            for preparation in self._preparation, *(each.preparation for each in self._workers):
                preparation.clear()

    def _break(self, why: str, cause: BaseException | None) -> None:
        if self.broken is None:
            error = concurrent.futures.BrokenExecutor(why if cause is None else f"{why}: {cause}")
            error.__cause__ = cause
            self.broken = error

    def _fail_queue(self) -> None:
        while self._queue:
            self._settle(self._queue.popleft(), RAISED, self._refusal())

    def _refusal(self) -> BaseException:
        return self.broken or RuntimeError("the pool is shut down")

    # ---- Workers ----

    def _adjust(self) -> None:
        """Start or dismiss workers, until there are as many as are wanted."""
        while self._queue and (future := self._queue[0].future) is not None and future.cancelled():
            self._queue.popleft()
        self._is_dormant &= not self._queue
        wanted = 0 if self.broken is not None or self._is_dormant else self.size
        if self._is_closing:
            busy = sum(worker.is_ready and worker.task is not None for worker in self._workers)
            wanted = min(wanted, busy + len(self._queue))
        while self._idle and len(self._workers) > wanted:
            if self._queue and len(self._workers) <= self.size and self.broken is None:
                break
            self._dismiss(self._idle.pop(0))
        while len(self._workers) + len(self._starting) < wanted and self._spawn():
            pass
        if wanted and not (self._workers or self._starting or self._leaving):
            self._break("the pool has no worker left", self._last_failure)
        if self.broken is not None:
            self._fail_queue()
        self._hand_out()

    def _spawn(self) -> bool:
        taken = {*self._starting, *(worker.slot for worker in self._workers)}
        if self._spawner is None or (slot := self._spawner.next_slot(taken)) is None:
            return False
        self._starting.add(slot)
        self._await(self._spawner.start(slot), partial(self._spawned, slot))
        return True

    def _spawned(self, slot: int, spawn: Operation[MPI.Intercomm]) -> None:
        self._starting.remove(slot)
        try:
            comm = spawn.result()
        except (MPI.Exception, ValueError) as error:
            self._last_failure = error
            return self._note_failed_start(slot)
        self._add(_Worker(comm._state.context, 0, comm, slot))

    def _note_failed_start(self, slot: int) -> None:
        def try_again(spawner: Spawner) -> None:
            spawner.forget_failures(slot)
            if self._has_had_worker:  # so the cause may have passed
                self.broken = None

        if self._spawner is not None and self._spawner.note_failure(slot):
            self._after(RETRY_SECONDS, partial(try_again, self._spawner))

    def _add(self, worker: _Worker) -> None:
        self._workers.append(worker)
        worker.preparation.extend(self._preparation)
        self._listen(worker)
        self._make_idle(worker)

    def _dismiss(self, worker: _Worker) -> None:
        assert worker.answer is not None
        del self._awaited[worker.answer]
        worker.answer.withdraw()
        worker.context.send(b"", worker.rank, TASK)
        self._remove(worker, EXIT_SECONDS, lambda status: None)

    def _remove(
        self, worker: _Worker, seconds: float, then: Callable[[int | None], object]
    ) -> None:
        """Kill a spawned worker unless it exits in time, and call back with its status."""
        self._workers.remove(worker)
        if (comm := worker.comm) is None:
            then(None)
            return

        def exited(wait: Operation[int]) -> None:
            timer.cancel()
            self._leaving -= 1
            comm.Free()
            then(None if wait.error else wait.result())

        self._leaving += 1
        timer = self._after(seconds, comm.job.kill)
        self._await(comm.job.wait(), exited)

    def _lose(self, worker: _Worker, task: Task | None) -> None:
        """Remove a worker that has died or cannot be reached, and retry or fail its task."""
        if worker in self._idle:
            self._idle.remove(worker)
        reported_ends.report([worker.context.peers[worker.rank]])
        has_started = worker.context.recv_payload(worker.rank, STARTED).error is None
        if task is not None and task.future is not None:
            task.future._is_running = False
            task.deaths += has_started
            task.misses += not has_started
            # Each worker may have died while it was idle, which uses up no retry. With more misses
            # than there are workers, it is the task's arrival that kills them.
            if task.deaths <= self._retries and task.misses <= self.size + 1:
                self._queue.appendleft(task)
                task = None
        if not worker.is_ready:  # now, since its replacement starts before its status is known
            self._note_failed_start(worker.slot)

        def report(status: int | None) -> None:
            self._last_failure = death = WorkerDied(f"the worker, {worker}, {_describe(status)}")
            self._settle(task, RAISED, death)

        self._remove(worker, STOP_SECONDS, report)


def _describe(status: int | None) -> str:
    if status is None:
        return "has died"
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
