"""A request is a future, on either loop."""

import asyncio
import contextlib
import gc
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import uvloop
from mpi_checks import on_both_loops, raises_class

import mpiaio
from mpiaio import MPI

world = MPI.COMM_WORLD


@on_both_loops
async def test_asyncio_takes_requests_wherever_it_takes_futures(loop_kind):
    assert type(asyncio.get_running_loop()).__module__.startswith(loop_kind)
    peer = 1 - world.rank

    def pair(value):
        return world.irecv(source=peer), world.isend(value, peer)

    receive, send = pair("gather")
    assert asyncio.isfuture(receive) and asyncio.ensure_future(send) is send
    assert await asyncio.gather(receive, send, receive) == ["gather", None, "gather"]
    done, pending = await asyncio.wait(requests := pair("wait"))
    assert (done, pending, requests[0].result()) == (set(requests), set(), "wait")
    assert await asyncio.wait_for(pair("wait_for")[0], 30) == "wait_for"
    assert await asyncio.shield(pair("shield")[0]) == "shield"
    assert {await each for each in asyncio.as_completed(pair("each"))} == {"each", None}


@on_both_loops
async def test_results_and_the_two_states(loop_kind):
    peer, into = 1 - world.rank, np.zeros(3)
    receive, send = world.Irecv(into, peer), world.Isend(np.ones(2), peer, 9)
    hashes = hash(receive), hash(send)
    assert receive and receive != send and receive != MPI.REQUEST_NULL
    status = await receive
    assert (status.source, status.tag, status.Get_count(MPI.DOUBLE)) == (peer, 9, 2)
    assert not receive and receive == MPI.REQUEST_NULL and receive.done()
    assert await receive is status
    send.Wait()
    assert await send is None
    assert (hash(receive), hash(send)) == hashes
    with pytest.raises(TypeError):
        hash(MPI.REQUEST_NULL)
    assert await MPI.REQUEST_NULL is None

    request = world.irecv(tag=4)
    assert request.status is None
    with pytest.raises(asyncio.InvalidStateError):
        request.result()
    await world.Ibarrier()
    world.isend([world.rank], peer, 4)
    assert request.wait() is await request
    assert (request.result(), request.status.source, request.wait()) == ([peer], peer, None)

    world.isend("probed", peer, 5)
    assert (await world.Iprobe_wait(peer)).tag == 5
    assert await (await world.Improbe_wait(peer)).irecv() == "probed"


@on_both_loops
async def test_errors_are_raised_by_the_await(loop_kind):
    peer = 1 - world.rank
    world.Isend(bytes(10), peer)
    receive = world.Irecv(bytearray(2), peer)
    (error,) = await asyncio.gather(receive, return_exceptions=True)
    assert error is receive.exception()
    with raises_class(MPI.ERR_TRUNCATE):
        await receive


@on_both_loops
async def test_each_start_gives_a_fresh_future(loop_kind):
    peer, into = 1 - world.rank, np.zeros(1, "i4")
    receive = world.Recv_init(into, peer)
    for tag in range(3):
        receive.Start()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(receive, 0.001)
        await world.Ibarrier()
        receive.Start()
        assert not receive.cancelled()
        world.Isend(np.full(1, tag, "i4"), peer, tag)
        assert ((await receive).tag, into[0]) == (tag, tag)
        await world.Ibarrier()


@on_both_loops
async def test_awaits_that_are_done_at_once_let_other_tasks_run(loop_kind):
    other = asyncio.create_task(asyncio.sleep(0.02))
    while not other.done():
        assert await world.Isend(b"", MPI.PROC_NULL) is None


@on_both_loops
async def test_a_blocking_call_inside_a_loop_serves_its_awaiters_too(loop_kind):
    async def receive():
        return await world.irecv(tag=1)

    task = asyncio.create_task(receive())
    await asyncio.sleep(0.01)
    world.ssend("blocking", 1 - world.rank, tag=1)
    world.Barrier()
    assert await task == "blocking"


@pytest.mark.mpiaio(ranks=2)
def test_one_request_in_several_loops_and_threads():
    async def wait(request, seconds):
        await asyncio.wait([request], timeout=seconds)
        return request.result() if request.done() else "pending"

    request = world.irecv(source=1 - world.rank)
    assert mpiaio.run(wait(request, 0.01)) == asyncio.run(wait(request, 0.01)) == "pending"
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(run, wait(request, 30)) for run in (mpiaio.run, asyncio.run) * 2]
        world.Barrier()
        time.sleep(0.05)
        world.send("to all", 1 - world.rank)
        assert [each.result() for each in waits] == ["to all"] * 4


@pytest.mark.mpiaio(ranks=2)
def test_a_request_that_nobody_keeps_completes():
    into = np.zeros(1 << 18)
    world.Irecv(into, 1 - world.rank)
    world.Isend(np.ones(1 << 18), 1 - world.rank).Free()
    gc.collect()
    while not into[-1]:
        time.sleep(0.001)
    assert into.all()


@on_both_loops
async def test_a_generalized_request_is_completed_from_any_thread(loop_kind):
    calls = []
    request = MPI.Grequest.Start(
        lambda status, word: status.Set_tag(8), calls.append, None, args=("freed",)
    )
    threading.Timer(0.02, request.complete, ["result"]).start()
    assert await request == "result"
    assert (request.status.tag, calls, bool(request)) == (8, ["freed"], False)


@on_both_loops
async def test_wrapped_futures_join_a_waitany(loop_kind):
    never = world.irecv(tag=99)
    with ThreadPoolExecutor() as pool:
        slow = MPI.Grequest.wrap(pool.submit(lambda: time.sleep(0.02) or "pool"))
        assert MPI.Request.waitany([never, slow]) == (1, "pool")
        with pytest.raises(ZeroDivisionError):
            MPI.Grequest.wrap(pool.submit(divmod, 1, 0)).Wait()
    task = MPI.Grequest.wrap(asyncio.create_task(asyncio.sleep(0.02, "task")))
    with pytest.raises(RuntimeError, match="hold up the loop"):
        MPI.Request.Waitany([task])
    assert await asyncio.to_thread(MPI.Request.waitany, [never, task]) == (1, "task")
    wrapped = MPI.Grequest.wrap(future := asyncio.get_running_loop().create_future())
    wrapped.Cancel()
    with pytest.raises(asyncio.CancelledError):
        await wrapped
    assert future.cancelled() and never.cancel()
    await world.Ibarrier()


@pytest.fixture(params=[asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def idle_loop(request):
    with contextlib.closing(request.param()) as loop:
        yield loop


def test_run_until_complete_takes_a_request(idle_loop):
    comm = MPI.COMM_SELF
    idle_loop.call_later(0.01, comm.send, "late", 0)
    assert idle_loop.run_until_complete(request := comm.irecv()) == "late"
    with contextlib.closing(asyncio.new_event_loop()) as other:
        assert other.run_until_complete(request) == "late"
    assert idle_loop.run_until_complete(comm.isend("early", 0)) is None
    with raises_class(MPI.ERR_TRUNCATE):
        idle_loop.run_until_complete(comm.Irecv(bytearray(1)))
    idle_loop.call_soon((request := comm.irecv()).cancel)
    with pytest.raises(asyncio.CancelledError):
        idle_loop.run_until_complete(request)


def test_futures_that_are_built_outside_a_running_loop(idle_loop):
    def receive(value):
        idle_loop.call_soon(MPI.COMM_SELF.send, value, 0)
        return MPI.COMM_SELF.irecv()

    run, called = idle_loop.run_until_complete, []
    request = asyncio.ensure_future(receive(1), loop=idle_loop)
    request.add_done_callback(called.append)
    assert run(asyncio.gather(request, receive(2))) == [1, 2] and called[0] is request
    assert run(asyncio.wait_for(receive(3), 30)) == 3
    assert run(asyncio.gather(idle_loop.create_task(asyncio.sleep(0)), receive(4))) == [None, 4]
    asyncio.set_event_loop(idle_loop)
    try:
        assert run(asyncio.gather(receive(5), receive(6))) == [5, 6]
        assert run(asyncio.shield(receive(7))) == 7
        assert run(asyncio.ensure_future(receive(8))) == 8
    finally:
        asyncio.set_event_loop(None)


def test_a_child_forked_inside_a_task_awaits_on_its_own_loop():
    program = textwrap.dedent("""
        import asyncio, os
        from mpiaio import MPI

        async def receive():
            asyncio.get_running_loop().call_later(0.01, MPI.COMM_SELF.send, 7, 0)
            return await MPI.COMM_SELF.irecv()

        async def main():
            await receive()
            if not (child := os.fork()):
                asyncio.set_event_loop(loop := asyncio.new_event_loop())
                assert MPI.REQUEST_NULL.get_loop() is loop
                os._exit(loop.run_until_complete(receive()))
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

        asyncio.run(main())
    """)
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60) == b"7\n"
