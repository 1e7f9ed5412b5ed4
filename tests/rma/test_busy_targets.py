"""Windows and a file's shared state are served whatever the target's program is doing."""

import contextlib
import ctypes
import os
import signal
import statistics
import time

import numpy as np
import pytest
from rma.windows import KINDS, Case, locked, one, world

from mpiaio import MPI

TRANSPORTS = [
    pytest.param(name, marks=pytest.mark.mpiaio(ranks=3, env=env, timeout=120))
    for name, env in (("default", {}), ("tcp", {"MPIAIO_TRANSPORT": "tcp"}))
]
LARGE = 100_000


@contextlib.contextmanager
def while_rank_0_holds_the_gil(tmp_path):
    """Rank 0 is in a `read` that keeps the GIL, until the others have run the body."""
    pipe, others = tmp_path / "pipe", world.Split(world.rank > 0)
    others.Barrier()
    if world.rank == 0:
        os.mkfifo(pipe)
    world.Barrier()
    if world.rank == 0:
        libc = ctypes.PyDLL(None)
        libc.read(libc.open(bytes(pipe), os.O_RDONLY), ctypes.create_string_buffer(1), 1)
        yield False
    else:
        with pipe.open("w"):  # the read returns once both have closed it
            others.Barrier()
            time.sleep(0.1)
            yield True
    world.Barrier()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_epochs_complete_while_the_target_holds_the_gil(transport, tmp_path):
    cases = [Case(kind, count=2 * LARGE + 1) for kind in KINDS]
    evens = MPI.INT64_T.Create_vector(LARGE, 1, 2).Commit()
    with while_rank_0_holds_the_gil(tmp_path) as is_origin:
        for case in cases if is_origin else ():
            win, values, counter, old = case.win, np.empty(LARGE, "i8"), case.at(0, 1), one()
            for _ in range(3):
                with locked(win, 0):
                    win.Get(values, 0, (case.at(0), 1, evens))
                    win.Flush(0)
                    win.Put(values + 1, 0, (case.at(0), 1, evens))
                win.Lock_all()
                win.Accumulate(np.ones(LARGE, "i8"), 0, (case.at(0), 1, evens))
                win.Fetch_and_op(one(1), old, 0, counter)
                win.Compare_and_swap(one(9), one(0), old, 0, case.at(0, 3))
                win.Unlock_all()
    for case in cases:
        if world.rank == 0:
            assert (case.memory[:-1:2] == 12).all() and case.memory[1:4:2].tolist() == [6, 9]
        case.win.Free()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_shared_and_atomic_writes_complete_while_rank_0_holds_the_gil(transport, tmp_path):
    with MPI.File.Open(world, tmp_path / "data", MPI.MODE_CREATE | MPI.MODE_RDWR) as file:
        file.Set_atomicity(True)
        with while_rank_0_holds_the_gil(tmp_path) as is_origin:
            for _ in range(10 if is_origin else 0):
                file.Write_shared(b"%d" % world.rank)
        assert file.Get_position_shared() == 20
    assert sorted((tmp_path / "data").read_text()) == ["1"] * 10 + ["2"] * 10


class Tick(Exception):
    pass


def count_interrupts_of(call):
    """Repeat a call until it returns, while a timer's handler raises every millisecond."""
    armed, ticks = False, 0

    def handler(*_):
        nonlocal armed
        if armed:
            armed = False
            raise Tick

    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    while True:
        try:
            armed = True
            call()
            armed = False
            break
        except Tick:
            ticks += 1
    signal.setitimer(signal.ITIMER_REAL, 0)
    return ticks


@pytest.mark.mpiaio(ranks=2)
def test_a_raising_signal_handler_at_the_target_loses_no_access(tmp_path):
    rounds, case = 300, Case("create", count=20_000)
    with MPI.File.Open(world, tmp_path / "data", MPI.MODE_CREATE | MPI.MODE_WRONLY) as file:
        file.Set_atomicity(True)
        if world.rank == 0:
            assert count_interrupts_of(lambda: world.Probe(1)) > 0
            world.recv(source=1)
        else:
            ones, old = np.ones_like(case.memory), np.empty_like(case.memory)
            for number in range(rounds):
                with locked(case.win, 0):
                    case.win.Get_accumulate(ones, old, 0)
                assert (old == number).all()
                file.Write_shared(b"x")
            world.send(None, 0)
        assert file.Get_position_shared() == rounds
    case.win.Free()


@pytest.mark.mpiaio(ranks=2)
def test_a_target_in_a_python_loop_is_served_within_50_ms():
    memory = np.array([42, 0])
    win = MPI.Win.Create(memory, 8, comm=world)
    world.Barrier()
    if world.rank == 1:
        flag = memoryview(memory)
        while not flag[1]:
            pass
    else:
        seconds, value = [], one()
        for _ in range(9):
            time.sleep(0.03)
            began = time.perf_counter()
            with locked(win, 1):
                win.Get(value, 1)
            seconds.append(time.perf_counter() - began)
        with locked(win, 1):
            win.Put(one(1), 1, 1)
        assert value[0] == 42
        assert statistics.median(seconds) < 0.05, seconds
    win.Free()


@pytest.mark.mpiaio(ranks=2)
def test_a_flood_of_writes_reaches_a_target_that_is_away():
    count, case = 3000, Case("create", count=1000)
    if world.rank == 0:
        with locked(case.win, 1):
            for _ in range(count):  # far more than a link holds
                case.win.Accumulate(np.ones(1000, "i8"), 1)
    else:
        while case.memory[-1] < count:
            time.sleep(0.01)
        assert (case.memory == count).all()
    case.win.Free()
