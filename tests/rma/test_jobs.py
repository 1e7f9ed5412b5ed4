"""Windows that span jobs, and jobs that die."""

import signal
import time
from pathlib import Path

import pytest
from launching import LAUNCHER

EXAMPLE = Path(__file__).parents[2] / "examples" / "shared_counter.py"

MERGED = """
    import sys
    import numpy as np
    from mpiaio import MPI

    parent = MPI.Comm.Get_parent()
    inter = parent or MPI.COMM_WORLD.Spawn(sys.executable, [__file__], 2)
    comm = inter.Merge(high=bool(parent))
    for win in (
        MPI.Win.Create(bytearray(16), 8, comm=comm),
        MPI.Win.Allocate(16, 8, comm=comm),
        MPI.Win.Allocate_shared(16, 8, comm=comm),
    ):
        value = np.ones(1, "i8")
        win.Fence()
        for rank in range(4):
            win.Accumulate(value, rank)
        win.Fence()
        for rank in list(range(4)) * 10:
            win.Lock(rank)
            win.Rget(value, rank, 1).Wait()
            win.Put(value + 1, rank, 1)
            win.Unlock(rank)
        comm.Barrier()
        totals = comm.gather(np.frombuffer(win, "i8").tolist())
        win.Free()
        if totals:
            print(totals)
    comm.Free()
    inter.Disconnect()
"""

# Rank 0 survives. Rank 1 is a job of its own, which the test kills.
PAIR = """
    import sys, time
    import numpy as np
    from mpiaio import MPI

    if len(sys.argv) == 1:
        port = MPI.Open_port()
        print(port, flush=True)
        comm = MPI.COMM_SELF.Accept(port).Merge(False)
    else:
        comm = MPI.COMM_SELF.Connect(sys.argv[1]).Merge(True)

    def outcome(call, *arguments):
        try:
            call(*arguments)
        except MPI.Exception as error:
            return "failed" if error.Get_error_class() == MPI.ERR_PROC_FAILED else error
        return "done"
"""

HOLDER = """
    windows = [MPI.Win.Create(bytearray(8), comm=comm), MPI.Win.Allocate(8, comm=comm)]
    awaited = [MPI.Win.Create(bytearray(8), comm=comm), MPI.Win.Allocate(8, comm=comm)]
    for win in windows if comm.rank else awaited:
        win.Lock(0)
    comm.Barrier()
    requests = [win.Ilock(0) for win in (awaited if comm.rank else windows)]
    comm.Barrier()
    print("ready", flush=True)
    if comm.rank:
        time.sleep(60)
    print([outcome(request.Wait) for request in requests])
    print([outcome(win.Lock, 0) for win in windows])
    print(outcome(windows[0].Lock, 1))
    time.sleep(0.1)
    for win in awaited:  # a rank that died while it waited holds nothing
        win.Unlock(0)
    print([outcome(win.Lock, 0) for win in awaited])
"""

ACCUMULATOR = """
    ones = np.ones(1 << 18, "c16")  # too wide for the processor's atomics
    win = MPI.Win.Allocate_shared(ones.nbytes, comm=comm)
    win.Lock(0, MPI.LOCK_SHARED)
    print("ready", flush=True)
    while comm.rank:
        win.Accumulate(ones, 0)
    print(outcome(comm.recv, None, 1))
    print(outcome(win.Accumulate, ones, 0), outcome(win.Unlock, 0))
"""


@pytest.fixture
def survive(start_job):
    def survive(text):
        survivor = start_job(PAIR + text, ranks=None)
        victim = start_job(PAIR + text, ranks=None, args=[survivor.line()])
        assert survivor.line() == victim.line() == "ready"
        time.sleep(0.1)
        victim.signal(signal.SIGKILL)
        return survivor.finish(timeout=20).check().stdout.splitlines()

    return survive


def test_windows_on_parents_and_children(launch):
    assert launch(MERGED).check().lines == [str([[4, 40]] * 4)] * 3


def test_a_lock_whose_holder_died_raises(survive):
    failed, done = str(["failed"] * 2), str(["done"] * 2)
    assert survive(HOLDER) == [failed, failed, "failed", done]


def test_a_death_inside_an_accumulate_stops_nobody(survive):
    assert survive(ACCUMULATOR) == ["failed", "done done"]


@pytest.mark.parametrize("ranks", [1, 3])
def test_the_shared_counter_example(start, ranks):
    result = start(*LAUNCHER, "-n", ranks, EXAMPLE, 100_000).finish().check()
    assert result.stdout.splitlines()[-1] == "9592 primes below 100000"
    assert len(result.lines) == ranks + 1
