"""Many threads in MPI at once. On a free-threaded build they really do run together."""

import asyncio
import gc
import os
import queue
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from launching import wait_until

from mpiaio import MPI
from mpiaio.engine import control_thread

world = MPI.COMM_WORLD
THREADS = 4
ROUNDS = 3000 if os.environ.get("MPIAIO_SOAK") == "1" else 90
SIZES = 1, 500, 100_000  # of doubles: eager messages, and a rendezvous


def in_threads(*works):
    """Start the functions together, and give their results."""
    ready = threading.Barrier(len(works))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(works)) as pool:
            futures = [pool.submit(lambda work=work: (ready.wait(), work())[1]) for work in works]
            return [future.result() for future in futures]
    finally:
        sys.setswitchinterval(interval)


def in_each_thread(work):
    return in_threads(*(lambda thread=thread: work(thread) for thread in range(THREADS)))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="there is always a GIL")
def test_no_import_turns_the_gil_on(launch):
    result = launch(
        """
        import asyncio, sys
        import aiofiles, msgpack, numpy
        import mpiaio
        from mpiaio import MPI

        mpiaio.run(asyncio.sleep(0))
        MPI.Win.Allocate(8).Free()
        MPI.File.Open(MPI.COMM_WORLD, "file", MPI.MODE_CREATE | MPI.MODE_RDWR).Close()
        print(sys._is_gil_enabled())
        """
    )
    assert (result.stdout.split(), result.stderr) == (["False", "False"], "")


@pytest.mark.mpiaio(ranks=2)
def test_each_thread_gets_its_own_buffers_and_objects_in_order():
    peer = 1 - world.rank

    def trade(tag):
        for round in range(ROUNDS):
            data = np.full(SIZES[round % 3], float(round * THREADS + tag))
            into = np.zeros_like(data)
            if round % 2:
                world.Sendrecv([data, MPI.DOUBLE], peer, tag, into, peer, tag)
            else:
                MPI.Request.Waitall([world.Irecv(into, peer, tag), world.Isend(data, peer, tag)])
            assert (into == data).all()
            obj = {"round": round, "text": str(tag) * round}
            assert world.sendrecv(obj, peer, tag, None, peer, tag) == obj
            if round % 50 == tag:
                gc.collect(0)

    in_each_thread(trade)


@pytest.mark.mpiaio(ranks=2)
def test_threads_that_compete_for_messages_get_each_one_once():
    peer = 1 - world.rank

    def compete(thread):
        got = []
        for round in range(ROUNDS):
            send = world.issend((thread, round), peer)
            got.append(world.mprobe().recv() if thread % 2 else world.recv())
            sends.append(send)
        return got

    sends = []
    got = [message for part in in_each_thread(compete) for message in part]
    MPI.Request.Waitall(sends)
    assert sorted(got) == [(thread, round) for thread in range(THREADS) for round in range(ROUNDS)]


@pytest.mark.mpiaio(ranks=2)
@pytest.mark.parametrize("cancel", ["Cancel", "cancel"])
def test_a_receive_that_another_thread_cancels_loses_no_message(cancel):
    count, posted = 4 * ROUNDS, queue.SimpleQueue()

    def send():
        for number in range(count):
            world.ssend(number, 1 - world.rank)

    def receive():
        got, status = [], MPI.Status()
        try:
            while len(got) < count:
                request = world.irecv(source=1 - world.rank)
                posted.put(MPI.Request(request))
                if (number := request.wait(status)) is not None:
                    got.append(number)
        finally:
            posted.put(None)
        return got

    def cancel_each():
        while (request := posted.get()) is not None:
            try:
                getattr(request, cancel)()
            except MPI.Exception as error:  # the wait has ended it
                assert error.Get_error_class() == MPI.ERR_REQUEST

    assert in_threads(receive, send, cancel_each)[0] == list(range(count))


@pytest.mark.mpiaio(ranks=2)
def test_several_threads_and_loops_wait_for_requests_that_another_has_started():
    peer, started = 1 - world.rank, [queue.SimpleQueue() for _ in range(3)]

    def start():
        for round in range(ROUNDS):
            into = np.zeros(SIZES[round % 3])
            request = world.Irecv(into, peer)
            for inbox in started:
                inbox.put((MPI.Request(request), into))
            world.Ssend(np.full_like(into, round + 1), peer)

    def finish(inbox, wait):
        for round in range(ROUNDS):
            request, into = inbox.get()
            wait(request)
            assert (into == round + 1).all()

    async def awaiting(request):
        await request

    def on_a_loop():
        with asyncio.Runner() as runner:
            finish(started[2], lambda request: runner.run(awaiting(request)))

    in_threads(
        start,
        lambda: finish(started[0], MPI.Request.Wait),
        lambda: finish(started[1], lambda request: MPI.Request.Waitall([request])),
        on_a_loop,
    )


@pytest.mark.mpiaio(ranks=3)
def test_threads_run_collectives_on_their_own_communicators():
    def add(incoming, into, datatype):
        np.frombuffer(into)[:] += np.frombuffer(incoming)

    comms = [world.Dup() for _ in range(THREADS)]
    ops = [(MPI.SUM, 6), (MPI.MAX, 3), (MPI.MIN, 1), (MPI.Op.Create(add, commute=True), 6)]

    def collect(thread):
        comm, (op, expected) = comms[thread], ops[thread]
        for round in range(ROUNDS // 3):
            total = np.zeros(SIZES[round % 3])
            comm.Iallreduce(np.full_like(total, comm.rank + 1), total, op).Wait()
            assert (total == expected).all()
            assert comm.allreduce([comm.rank]) == [0, 1, 2]
            assert comm.bcast((thread, comm.rank), round % 3) == (thread, round % 3)
            if round % 10 == 0:
                with comm.Split(0, -comm.rank) as reverse:
                    assert reverse.allgather(comm.rank) == [2, 1, 0]

    in_each_thread(collect)


@pytest.mark.mpiaio(ranks=1)
def test_threads_make_and_change_local_objects():
    comms = [world.Dup() for _ in range(ROUNDS)]
    keyvals = [MPI.Comm.Create_keyval() for _ in range(THREADS)]
    info, shared = MPI.Info.Create(), MPI.INT.Create_vector(2, 1, 2)

    def change(thread):
        types = []
        for round, comm in enumerate(comms):
            comm.Set_attr(keyvals[thread], round)
            info[f"{thread} {round}"] = str(len(info.items()))
            types.append(shared.Commit().Create_contiguous(2).Commit())
            types[-1].Get_contents()[3][0].Free()
            MPI.Add_error_class()
            assert world.Get_attr(MPI.LASTUSEDCODE) > MPI.ERR_LASTCODE
        return types

    types = [datatype for part in in_each_thread(change) for datatype in part]
    assert len({datatype.handle for datatype in types}) == len(info) == THREADS * ROUNDS
    assert all(comm.Get_attr(key) == round for round, comm in enumerate(comms) for key in keyvals)
    assert shared.size == 8


@pytest.mark.mpiaio(ranks=2)
def test_threads_mark_the_partitions_of_one_message():
    data, into = np.zeros(THREADS * 8), np.zeros(THREADS * 8)
    send = world.Psend_init(data, len(data), 1 - world.rank, 0)
    receive = world.Precv_init(into, len(into), 1 - world.rank, 0)

    def fill(thread):
        for partition in range(thread, len(data), THREADS):
            data[partition] += partition
            send.Pready(partition)

    for _ in range(ROUNDS // 10):
        MPI.Prequest.Startall([receive, send])
        in_each_thread(fill)
        MPI.Request.Waitall([receive, send])
        assert (into == data).all()


@pytest.mark.mpiaio(ranks=1)
def test_a_library_thread_that_has_ended_is_not_listed():
    control_thread.start_thread("brief", lambda: None)
    wait_until(lambda: all("brief" not in thread.name for thread in threading.enumerate()))
