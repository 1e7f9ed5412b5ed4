"""A signal handler that raises fails nothing but the wait that it interrupts."""

import contextlib
import signal
import threading

import numpy as np
import pytest

from mpiaio import MPI

world = MPI.COMM_WORLD


class Alarm(Exception):
    pass


@contextlib.contextmanager
def alarms(kind):
    """Gives a function that waits for a message, through a raising signal every 100 µs."""
    armed = False
    strikes = []

    def handler(*_):
        nonlocal armed
        if armed:
            armed = False
            raise kind

    def wait_for_message(comm, source):
        nonlocal armed
        while True:
            try:
                armed = True
                comm.Probe(source)
                armed = False
                return comm.recv(source=source)
            except kind:
                strikes.append(None)

    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
    try:
        yield wait_for_message, strikes
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def add(incoming, accumulated, datatype):
    np.frombuffer(accumulated)[:] += np.frombuffer(incoming)


@pytest.mark.mpiaio(ranks=2)
@pytest.mark.parametrize("kind", [KeyboardInterrupt, Alarm])
def test_collectives_and_writes_outlast_interrupts_of_another_wait(kind, tmp_path):
    control, op = world.Dup(), MPI.Op.Create(add, commute=True)
    path = world.bcast(str(tmp_path / "data"))
    file = MPI.File.Open(world, path, MPI.MODE_CREATE | MPI.MODE_WRONLY)
    rounds = 0
    with alarms(kind) as (wait_for_message, strikes):
        while world.bcast(len(strikes) < 200):
            total = np.zeros(4)
            requests = [
                world.Isplit(0, -world.rank),
                world.iallreduce(world.rank + 1),
                world.Iallreduce(np.ones(4), total, op),
                file.Iwrite_at_all(16 * rounds + 8 * world.rank, np.ones(1)),
            ]
            if world.rank == 0:
                wait_for_message(control, 1)
            reversed_world, three, *_ = MPI.Request.waitall(requests)
            if world.rank == 1:
                control.send(None, 0)
            assert (reversed_world.rank, three, list(total)) == (1 - world.rank, 3, [2] * 4)
            rounds += 1
    file.Close()
    assert list(np.fromfile(path)) == [1] * (2 * rounds)


@pytest.mark.mpiaio(ranks=2)
def test_a_users_operation_runs_in_the_main_thread_only_for_a_blocking_call():
    threads = []
    op = MPI.Op.Create(lambda *_: threads.append(threading.current_thread()))
    world.Barrier()
    if world.rank == 1:
        world.recv(source=0)  # so that rank 0's call has returned
    request = world.Ireduce(np.ones(1), np.zeros(1), op, root=0)
    if world.rank == 0:
        world.send(None, 1)
    request.Wait()
    assert threading.main_thread() not in threads and len(threads) == (world.rank == 0)
