"""A result that asyncio has read, but the program has not been given, survives a cancellation.

The tests send to their own rank, so they decide in which turn of the loop each thing happens.
"""

import asyncio
import contextlib
import functools
import itertools
import random
import time
from asyncio import CancelledError, create_task, gather, shield, wait_for

import numpy as np
import pytest
from mpi_checks import on_both_loops, raises_class

import mpiaio
from mpiaio import MPI, profiling

world, alone = MPI.COMM_WORLD, MPI.COMM_SELF
TURNS = range(16)  # more than any form here takes from the last arrival to its end
LONG = 60


def in_both_loops(test):
    """Run an async test in this process on each loop, and fail if the loop logs any error."""

    @functools.wraps(test)
    def run(**arguments):
        async def main():
            asyncio.get_running_loop().set_exception_handler(lambda _, what: logged.append(what))
            await test(**arguments)

        logged = []
        try:
            mpiaio.run(main())
            asyncio.run(main())
        finally:
            left = drain()
        assert not left
        # Python 3.11's `wait_for` leaves this unread, whatever the gather is of.
        assert not [what for what in logged if type(what.get("exception")) is not CancelledError]

    return run


def drain():
    found = []
    while message := alone.improbe():
        found.append(message.recv())
    return found


def after(turns, action, *args):
    if turns:
        asyncio.get_running_loop().call_soon(after, turns - 1, action, *args)
    else:
        action(*args)


async def pause(turns):
    for _ in range(turns):
        await asyncio.sleep(0)


async def fail_after(turns):
    await pause(turns)
    raise ZeroDivisionError


def send_to_nobody():
    return alone.isend(None, MPI.PROC_NULL)


async def cut_short(wait, turns, how):
    """Whether `await wait()` was cancelled, and else its result.

    The cancellation comes in that turn, "ahead" of the turn's other callbacks or "behind" them.
    """

    async def main():
        async with asyncio.timeout(None) as limit:
            if how == "timeout":
                after(turns, lambda: task.done() or limit.reschedule(0))
            elif how == "ahead":
                after(turns, task.cancel)
            awaitable = wait()
            if how == "behind":
                after(turns, task.cancel)
            outcome[:] = False, await awaitable

    outcome = [True, None]
    task = create_task(main())
    with contextlib.suppress(TimeoutError, CancelledError):
        await task
    return outcome


def moments():
    return itertools.product(TURNS, ("ahead", "behind", "timeout"))


def numbers_in(result):
    if isinstance(result, list | tuple):
        return [number for each in result for number in numbers_in(each)]
    assert result is None or isinstance(result, int), result
    return [] if result is None else [result]


async def in_a_task_group(first, second):
    async def child():
        given.append(await gather(first, second))

    given = []
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(child())
    except CancelledError:
        if not given:
            raise
    return given


# Each awaits two receives. It passes the futures that a program could keep through `keep`.
FORMS = {
    "gather": lambda a, b, keep: keep(gather(a, b, send_to_nobody())),
    "exceptions": lambda a, b, keep: keep(gather(a, b, return_exceptions=True)),
    "beside a task": lambda a, b, keep: keep(gather(a, b, pause(3))),
    "wait_for": lambda a, b, keep: wait_for(keep(gather(a, b, pause(2))), LONG),
    "nested": lambda a, b, keep: gather(keep(gather(a)), keep(gather(b, send_to_nobody()))),
    "nested beside a task": lambda a, b, keep: keep(gather(gather(gather(a), b), pause(4))),
    "in a branch that ends later": lambda a, b, keep: gather(
        keep(gather(gather(gather(a, pause(1)), pause(6)))), b
    ),
    "beside a wait_for task": lambda a, b, keep: gather(a, wait_for(b, LONG), pause(2)),
    "wait_for tasks": lambda a, b, keep: gather(
        keep(create_task(wait_for(a, LONG))), keep(create_task(wait_for(b, LONG))), pause(3)
    ),
    "gather of a wait_for task of a gather": lambda a, b, keep: gather(
        wait_for(keep(gather(a, b)), LONG), pause(5)
    ),
    "wait_for task of a gather": lambda a, b, keep: keep(create_task(wait_for(gather(a, b), LONG))),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("reads", ["nothing", "requests", "futures"])
@in_both_loops
async def test_each_message_comes_once_whenever_the_cancellation_lands(form, reads):
    outcomes = set()
    for arrivals, (turns, how) in itertools.product([(0, 0), (0, 3), (2, 2), (1, 4)], moments()):
        requests, futures = [alone.irecv(), alone.irecv()], []
        for number, arrival in enumerate(arrivals):
            after(arrival and arrival + 1, alone.send, number, 0)

        def keep(future, futures=futures):
            futures.append(future)
            return future

        # A task that is cancelled before its first step never learns of its request.
        wait = functools.partial(FORMS[form], *requests, keep)
        cancelled, result = await cut_short(wait, turns + 2 * ("for task" in form), how)
        outcomes.add(cancelled)
        seen = numbers_in(result)
        for kept in {"requests": requests, "futures": futures}.get(reads, ()) if cancelled else ():
            with contextlib.suppress(CancelledError):
                seen += numbers_in(await kept)
        await pause(6)
        alone.send(2, 0)
        assert seen + drain() == [0, 1, 2], (arrivals, turns, how)
    assert outcomes == {True, False}


@pytest.mark.parametrize("form", FORMS)
@in_both_loops
async def test_a_message_is_back_ahead_of_later_ones_when_the_error_is_raised(form):
    async def receive(delay):
        requests = alone.irecv(), alone.irecv()
        for number in range(3):
            after(delay, alone.send, number, 0)
        try:
            return await FORMS[form](*requests, lambda future: future)
        except CancelledError:
            return [alone.recv()] if alone.Iprobe() else []

    for delay, (turns, how) in itertools.product(range(4), moments()):
        wait = functools.partial(receive, delay)
        _, result = await cut_short(wait, turns + 2 * ("for task" in form), how)
        await pause(6)
        assert numbers_in(result) + drain() == [0, 1, 2], (delay, turns, how)


def random_tree(draw, depth):
    """A function that makes a gather of receives, sends, tasks and further gathers."""

    def child(depth):
        kind = draw.choice(["receive", "receive", "send", "task", "wait_for", "gather"])
        if kind == "wait_for":
            inner = random_tree(draw, depth - 1) if depth and draw.random() < 0.5 else alone.irecv
            return lambda: wait_for(inner(), LONG)
        if kind == "gather" and depth:
            return random_tree(draw, depth - 1)
        if kind == "task":
            return functools.partial(pause, draw.randrange(6))
        return send_to_nobody if kind == "send" else alone.irecv

    children = [child(depth) for _ in range(draw.randint(1, 3))]
    return lambda: gather(*(make() for make in children))


@in_both_loops
async def test_random_trees_of_gathers():
    async def receive(tree):
        try:
            return await tree()
        except CancelledError:
            return [alone.recv()] if alone.Iprobe() else []

    def send_next():
        alone.send(next(numbers), 0)

    for seed in range(1500):
        draw, numbers = random.Random(seed), itertools.count()
        for _ in range(30):
            after(draw.choice([0, 0, 2, 3, 5, 8]) * (seed % 4) // 3, send_next)
        wait = functools.partial(receive, random_tree(draw, 2))
        _, result = await cut_short(wait, draw.randrange(2, 14), draw.choice(["ahead", "behind"]))
        await pause(12)
        assert numbers_in(result) + drain() == list(range(30)), seed


@in_both_loops
async def test_a_directly_awaited_gather_of_complete_requests():
    async def receive(*others):
        alone.send(0, 0)
        return await gather(alone.irecv(), send_to_nobody(), *(other() for other in others))

    for others, (turns, how) in itertools.product([(), [lambda: pause(2)]], moments()):
        _, result = await cut_short(functools.partial(receive, *others), turns, how)
        assert numbers_in(result) + drain() == [0]


@in_both_loops
async def test_a_gather_that_is_read_right_after_the_cancel_call():
    async def wait(future):
        seen.extend(await future)

    for turns in TURNS[1:]:
        alone.send(0, 0)
        seen, both = [], gather(alone.irecv(), send_to_nobody())
        task = create_task(wait(both))
        await pause(turns)
        if task.cancel() and both.done():
            seen.extend(both.result())
        await asyncio.wait([task])
        assert numbers_in(seen) + drain() == [0]


@in_both_loops
async def test_a_gather_that_is_awaited_only_after_its_inner_one_is_done():
    for turns, how in moments():
        alone.send(0, 0)
        outer = gather(gather(alone.irecv()), pause(9))
        await pause(4)
        _, result = await cut_short(lambda outer=outer: outer, turns, how)
        assert numbers_in(result) + drain() == [0]


@in_both_loops
async def test_a_task_group():
    for turns, how in moments():
        requests = alone.irecv(), alone.irecv()
        alone.send(0, 0)
        after(4, alone.send, 1, 0)
        _, result = await cut_short(functools.partial(in_a_task_group, *requests), turns + 2, how)
        await pause(4)
        assert numbers_in(result) + drain() == [0, 1]


def buffer_receive(into):
    return alone.Irecv(into, 0), lambda status: into[0]


def persistent_receive(into):
    request = alone.Recv_init(into, 0)
    request.Start()
    return request, lambda status: into[0]


def exchange(into):
    return alone.Isendrecv(b"", MPI.PROC_NULL, recvbuf=into), lambda status: into[0]


def matched_probe(into):
    return alone.Improbe_wait(), lambda message: message.Recv(into) or into[0]


def matched_receive(into):
    return alone.Mprobe().Irecv(into), lambda status: into[0]


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize(
    "start", [buffer_receive, persistent_receive, exchange, matched_probe, matched_receive]
)
@in_both_loops
async def test_every_kind_of_buffer_receive(start, size):
    for turns, how in moments():
        sends = [alone.Isend(np.full(size, number), 0) for number in (1, 2)]
        request, read = start(into := np.zeros(size, int))
        cancelled, result = await cut_short(lambda r=request: gather(r, pause(2)), turns, how)
        seen = [] if cancelled else [read(result[0])]
        assert request.cancelled() == cancelled
        while len(seen) < 2:
            into[:] = 0
            assert alone.Iprobe()
            if isinstance(request, MPI.Prequest):
                request.Start()
                request.Wait()
            else:
                alone.Recv(into)
            assert into[0] == into[-1]
            seen.append(into[0])
        assert seen == [1, 2]
        MPI.Request.Waitall(sends)


@pytest.mark.parametrize("start", [lambda: alone.isendrecv(0, MPI.PROC_NULL), alone.irecv])
@in_both_loops
async def test_a_large_object(start):
    for turns, how in moments():
        alone.isend(sent := np.arange(50_000), 0)
        cancelled, result = await cut_short(lambda: gather(start(), pause(2)), turns, how)
        assert np.array_equal(drain() if cancelled else result[:1], [sent])


@pytest.mark.parametrize("return_exceptions", [False, True])
@in_both_loops
async def test_a_receive_whose_error_the_program_never_saw(return_exceptions):
    async def receive():
        try:
            request = alone.Irecv(bytearray(1))
            return (await gather(request, pause(3), return_exceptions=return_exceptions))[0]
        except MPI.Exception as error:
            return error

    for turns, how in moments():
        alone.send("too long", 0)
        cancelled, error = await cut_short(receive, turns, how)
        assert drain() == ["too long"] if cancelled else error.error_class == MPI.ERR_TRUNCATE


@in_both_loops
async def test_a_collective_can_still_be_waited_for():
    for turns, how in moments():
        total = alone.iallreduce(7)
        cancelled, result = await cut_short(lambda t=total: gather(t, pause(2)), turns, how)
        assert (total.wait() if cancelled else result[0]) == 7


@in_both_loops
async def test_a_lock_is_held_only_if_the_program_was_told():
    with MPI.Win.Allocate(8, comm=alone) as win:
        for turns, how in moments():
            cancelled, _ = await cut_short(lambda: gather(win.Ilock(0), pause(2)), turns, how)
            with raises_class(MPI.ERR_RMA_SYNC) if cancelled else contextlib.nullcontext():
                win.Unlock(0)


@on_both_loops
async def test_a_client_goes_to_the_next_accept(loop_kind):
    port = world.bcast(MPI.Open_port() if world.rank == 0 else None)
    for number, (turns, how) in enumerate(moments()):
        if world.rank == 1:
            link = alone.Connect(port)
            link.send(number, 0)
        else:
            request = alone.Iaccept(port)
            while not request.done():
                await asyncio.sleep(0.001)
            cancelled, result = await cut_short(lambda r=request: gather(r, pause(2)), turns, how)
            link = alone.Accept(port) if cancelled else result[0]
            assert link.recv() == number
        link.Disconnect()


@pytest.mark.parametrize("ending", ["await", "wait", "cancel"])
@pytest.mark.parametrize("arrival", [0, 3])
@in_both_loops
async def test_a_shielded_receive_runs_on(ending, arrival):
    for turns, how in moments():
        request = alone.irecv()
        after(arrival, alone.send, 0, 0)
        cancelled, result = await cut_short(lambda r=request: shield(r), turns, how)
        await pause(4)
        assert not request.cancelled()
        if cancelled and ending == "cancel":
            assert request.cancel()
            (result,) = drain()
        elif cancelled:
            result = await request if ending == "await" else request.wait()
        assert result == 0


@in_both_loops
async def test_shield_protects_a_request_that_is_done_already():
    alone.send("early", 0)
    request = alone.irecv()
    assert (await cut_short(lambda: gather(shield(request), pause(9)), 2, "ahead"))[0]
    assert await request == "early"
    alone.send("polled", 0)
    assert await wait_for(shield(alone.irecv()), 0) == "polled"


@pytest.mark.parametrize("form", ["wait", "as_completed"])
@in_both_loops
async def test_wait_and_as_completed_leave_their_requests_unread(form):
    async def first(request):
        if form == "wait":
            return (await asyncio.wait([request]))[0].pop().result()
        return await next(asyncio.as_completed([request]))

    for turns, how in moments():
        request = alone.irecv()
        after(3, alone.send, 0, 0)
        cancelled, result = await cut_short(functools.partial(first, request), turns, how)
        await pause(4)
        assert request.cancel() == cancelled
        assert numbers_in(result) + drain() == [0]


FAILING = {
    "flat": lambda start, failing: gather(start(), start(), failing),
    "nested": lambda start, failing: gather(gather(start()), gather(start()), failing),
    "in a nested one": lambda start, failing: gather(gather(start(), start(), failing)),
    "wait_for task": lambda start, failing: gather(wait_for(start(), LONG), start(), failing),
}


@pytest.mark.parametrize("form", FAILING)
@pytest.mark.parametrize("keeps", [False, True])
@in_both_loops
async def test_a_failed_gather_leaves_messages_to_kept_requests_or_to_later_ones(form, keeps):
    def start():
        request = alone.irecv()
        kept.extend([request] * keeps)
        return request

    for turns, how in [*moments(), (0, "never")]:
        kept = []
        alone.send(0, 0)
        with contextlib.suppress(ZeroDivisionError):
            await cut_short(lambda: FAILING[form](start, fail_after(4)), turns + 2, how)
        alone.send(1, 0)
        assert how != "never" or not any(request.cancelled() for request in kept)
        seen = [await request for request in kept if not request.cancelled()]
        assert sorted(seen + drain()) == [0, 1], (turns, how)


@in_both_loops
async def test_a_gather_with_a_child_that_has_failed_before_the_call():
    failed = asyncio.get_running_loop().create_future()
    failed.set_exception(ZeroDivisionError())
    alone.send(0, 0)
    with pytest.raises(ZeroDivisionError):
        await gather(failed, alone.irecv(), alone.irecv())
    await pause(2)
    alone.send(1, 0)
    assert drain() == [0, 1]


@in_both_loops
async def test_a_failed_gather_leaves_a_kept_inner_gather_alone():
    alone.send(0, 0)
    done, pending = gather(alone.irecv()), gather(alone.irecv())
    with pytest.raises(ZeroDivisionError):
        await gather(done, pending, fail_after(4))
    alone.send(1, 0)
    assert (await done, await pending) == ([0], [1])


@in_both_loops
async def test_one_of_two_time_limits_in_a_gather_expires():
    for arrives_first in (True, False):
        if arrives_first:
            alone.send(0, 0)
        with pytest.raises(TimeoutError):
            await gather(wait_for(alone.irecv(tag=0), LONG), wait_for(alone.irecv(tag=1), 0.01))
        if not arrives_first:
            alone.send(0, 0)
        await pause(10)
        assert drain() == [0]


@in_both_loops
async def test_a_request_that_is_cancelled_after_its_gather_counted_it():
    alone.send(0, 0)
    both = gather(request := alone.irecv(), pause(6))
    await pause(3)
    assert request.cancel()
    with pytest.raises(CancelledError):
        await both
    assert drain() == [0]


@in_both_loops
async def test_a_request_that_the_program_reads_under_a_gather_stays_consumed():
    alone.send(0, 0)
    outer = gather(gather(request := alone.irecv()), asyncio.sleep(LONG))
    await pause(4)
    assert request.result() == 0
    outer.cancel()
    with pytest.raises(CancelledError):
        await outer
    assert not drain()


@in_both_loops
async def test_a_gathered_receive_lets_go_of_its_buffer():
    alone.Send(b"x", 0)
    both = gather(gather(request := alone.Irecv(into := bytearray(1))), pause(2))
    await both
    into.extend(b"y")  # which a remaining export would forbid
    assert into == b"xy" and not request and not request.cancel()


@in_both_loops
async def test_under_a_wrapper():
    remove = profiling.install(lambda call: call.proceed())
    try:
        for turns, how in moments():
            alone.send(0, 0)
            _, result = await cut_short(lambda: gather(gather(alone.irecv()), pause(2)), turns, how)
            assert numbers_in(result) + drain() == [0]
    finally:
        remove()


@on_both_loops
async def test_timeouts_round_gathers_race_arrivals(loop_kind):
    async def with_timeout(start, seconds):
        async with asyncio.timeout(seconds):
            return await gather(start(), send_to_nobody())

    def with_wait_for(start, seconds):
        return wait_for(gather(start(), send_to_nobody()), seconds)

    def nested(start, seconds):
        return wait_for(gather(gather(start()), pause(2)), seconds)

    draw, count, seen = random.Random(world.rank), 1500, []
    if world.rank == 0:
        for number in range(count):
            time.sleep(draw.random() * 0.001)
            world.send(number, 1)
        return
    while len(seen) < count and seen == list(range(len(seen))):
        wait = draw.choice([with_timeout, with_wait_for, nested])
        with contextlib.suppress(TimeoutError):
            seen += numbers_in(await wait(lambda: world.irecv(source=0), draw.random() * 0.0012))
    assert seen == list(range(count))
