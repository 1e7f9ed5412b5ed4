"""A loop's driver delivers completions in a batch, and loses none."""

import asyncio
import contextlib
import contextvars
import ctypes
import functools
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
import uvloop
from mpi_checks import on_both_loops

from mpiaio import MPI

alone = MPI.COMM_SELF
on_each_loop = pytest.mark.parametrize(
    "new_loop", [asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"]
)


@pytest.fixture
def loop(new_loop):
    with contextlib.closing(new_loop()) as loop:
        yield loop


def receives_with(callbacks):
    """A receive for each callback. All of them are complete when this returns."""
    requests = [alone.irecv(tag=tag) for tag in range(len(callbacks))]
    for request, callback in zip(requests, callbacks, strict=True):
        request.add_done_callback(callback)
    for tag in range(len(callbacks)):
        alone.send(tag, 0, tag)
    MPI.Request.Waitall(requests)
    return requests


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.001)


def raising(error):
    def callback(*_):
        raise error

    return callback


@on_each_loop
def test_a_batch_keeps_order_and_contexts_and_survives_a_failing_callback(loop):
    variable, seen, logged = contextvars.ContextVar("variable"), [], []

    async def main():
        requests = [alone.irecv(tag=tag) for tag in range(50)]
        for tag, request in enumerate(requests):
            variable.set(tag)
            request.add_done_callback(raising(ZeroDivisionError()))
            request.add_done_callback(lambda each: seen.append((each.result(), variable.get())))
        for tag in range(50):
            alone.send(tag, 0, tag)
        await until(lambda: len(seen) == 50)

    loop.set_exception_handler(lambda _, report: logged.append(type(report["exception"])))
    loop.run_until_complete(main())
    assert seen == [(tag, tag) for tag in range(50)]
    assert logged == [ZeroDivisionError] * 50


@on_each_loop
def test_an_interrupt_in_one_callback_leaves_the_rest_for_the_next_run(loop):
    seen = []
    loop.call_soon(receives_with, [seen.append, raising(KeyboardInterrupt()), seen.append])
    with pytest.raises(KeyboardInterrupt):
        loop.run_forever()
    loop.run_until_complete(until(lambda: len(seen) == 2))
    assert [request.result() for request in seen] == [0, 2]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_signal_between_two_callbacks_costs_neither(error):
    seen, caught = [], []
    # Python code would run the handler within this callback, so it is C alone. `raise` ignores
    # the request, which is given as its second argument.
    send_signal = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.py_object)
    kill = functools.partial(send_signal(("raise", ctypes.CDLL(None))), signal.SIGUSR1)
    earlier = signal.signal(signal.SIGUSR1, raising(error()))
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.set_exception_handler(lambda _, report: caught.append(type(report["exception"])))
        loop.call_soon(receives_with, [kill, lambda request: seen.append(request.result())])
        waiting = loop.create_task(until(lambda: seen))
        try:
            loop.run_until_complete(waiting)
        except KeyboardInterrupt:
            caught.append(KeyboardInterrupt)
            loop.run_until_complete(waiting)
        finally:
            signal.signal(signal.SIGUSR1, earlier)
    assert (seen, caught) == ([1], [error])


@on_each_loop
def test_callbacks_run_ahead_of_what_is_scheduled_after_a_cancel_or_a_complete(loop):
    async def main():
        seen, receive, work = [], alone.irecv(), MPI.Grequest.Start()
        for request, end in ((receive, receive.cancel), (work, work.Complete)):
            request.add_done_callback(seen.append)
            end()
            await asyncio.sleep(0)
            assert seen.pop() is request

    loop.run_until_complete(main())


def test_a_callback_may_run_the_loop_itself():
    seen, logged = [], []

    def nested(_):
        receives_with([seen.append])
        loop._run_once()
        seen.append("returned")

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.set_exception_handler(lambda _, report: logged.append(report))
        loop.call_soon(receives_with, [nested])
        loop.run_until_complete(until(lambda: seen))
    assert not logged and len(seen) == 2 and seen[1] == "returned"


@on_each_loop
def test_a_loop_whose_requests_are_idle_or_over_sleeps(loop):
    async def idle_time():
        await asyncio.sleep(0.02)
        before = time.thread_time()
        await asyncio.sleep(0.2)
        return time.thread_time() - before

    async def main():
        waiting = asyncio.gather(alone.irecv())
        assert await idle_time() < 0.02
        threading.Thread(target=alone.send, args=("woken", 0)).start()
        assert await waiting == ["woken"]
        assert await idle_time() < 0.02

    loop.run_until_complete(main())


@on_each_loop
def test_closed_loops_leave_no_descriptors_behind(new_loop):
    async def main():
        asyncio.get_running_loop().call_soon(alone.send, None, 0)
        await alone.irecv()

    counts = []
    for _ in range(20):
        with contextlib.closing(new_loop()) as loop:
            loop.run_until_complete(main())
        counts.append(len(os.listdir("/proc/self/fd")))
    assert counts[-1] <= counts[2]


@pytest.mark.parametrize("other", ["ready", "awaiting"])
@on_both_loops
async def test_an_await_does_not_spin_while_another_task_could_run(loop_kind, other):
    def time_to_suspend():
        request = alone.irecv(tag=1)
        before = time.thread_time()
        assert next(request.__await__()) is request
        spent = time.thread_time() - before
        request.cancel()
        return spent

    if other == "ready":
        asyncio.get_running_loop().call_soon(int)
    else:
        (waiting := alone.irecv(tag=2)).add_done_callback(bool)
    assert min(time_to_suspend() for _ in range(200)) < 8e-6  # the shortest spin takes 10 µs
    if other == "awaiting":
        waiting.cancel()


def test_reading_a_request_while_another_thread_cancels_it_loses_no_message():
    current, stop = [MPI.REQUEST_NULL], threading.Event()

    def cancel():
        while not stop.is_set():
            current[0].cancel()

    thread = threading.Thread(target=cancel)
    thread.start()
    try:
        for number in range(100_000):
            alone.send(number, 0)
            current[0] = request = alone.irecv()
            try:
                assert request.result() == number
            except asyncio.CancelledError:
                deadline = time.monotonic() + 10
                while not alone.iprobe():  # the other thread may not have given it back yet
                    assert time.monotonic() < deadline
                assert alone.recv() == number
    finally:
        stop.set()
        thread.join()


@on_each_loop
def test_threads_race_to_complete_cancel_and_await(new_loop):
    """Each message reaches exactly one reader, whichever of them wins."""
    count, given, current = 400, [], [None]

    def send():
        for number in range(count):
            alone.send(number, 0)
            time.sleep(0.0002)

    def cancel():
        while len(given) < count:
            if (request := current[0]) is not None:
                request.cancel()
            time.sleep(0.0001)

    async def receive():
        async with asyncio.timeout(60) as limit:
            while len(given) < count and not limit.expired():
                current[0] = request = alone.irecv()
                with contextlib.suppress(asyncio.CancelledError):
                    given.append(await request)

    threads = [threading.Thread(target=each, daemon=True) for each in (send, cancel)]
    for thread in threads:
        thread.start()
    with contextlib.closing(new_loop()) as loop:
        loop.run_until_complete(receive())
    for thread in threads:
        thread.join()
    assert given == list(range(count))


def test_blocking_waits_do_not_import_asyncio():
    program = (
        "import sys; from mpiaio import MPI; comm = MPI.COMM_SELF\n"
        "first, second = comm.irecv(), comm.irecv(); comm.send(1, 0)\n"
        "assert MPI.Request.waitany([first, second]) == (0, 1) and first.done()\n"
        "assert second.cancel() and 'asyncio' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
