"""One-sided accesses of each kind and size, on each kind of window, in each kind of epoch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from families import MPI, Steps, case, partner, rank, world

LONG = 1 << 17  # doubles in a part
KINDS = "allocated", "created"


@contextmanager
def window(kind: str) -> Iterator[tuple[Any, int]]:
    """A window whose parts hold ones, and the displacement at which the partner's begins."""
    memory, start = np.ones(LONG), 0
    if kind == "allocated":
        win = MPI.Win.Allocate(memory.nbytes, 8, comm=world)
        np.frombuffer(win.tomemory())[:] = 1
    elif kind == "created":
        win = MPI.Win.Create(memory, 8, comm=world)
    else:
        win = MPI.Win.Create_dynamic(comm=world)
        win.Attach(memory)
        start = world.allgather(MPI.Get_address(memory))[partner]
    world.Barrier()
    yield win, start
    world.Barrier()
    if kind == "dynamic":
        win.Detach(memory)
    win.Free()


def partners_first(win: Any, start: int) -> float:
    first = np.zeros(1)
    win.Lock(partner, MPI.LOCK_SHARED)
    win.Get(first, partner, start)
    win.Unlock(partner)
    return float(first[0])


def flushed(win: Any, access: Callable[[], object]) -> Steps:
    win.Lock_all()
    yield lambda: (access(), win.Flush(partner))
    win.Unlock_all()


def writes(kind: str, call: str, count: int) -> Steps:
    twos = np.full(count, 2.0)
    with window(kind) as (win, start):
        write = getattr(win, call)
        yield from flushed(win, lambda: write(twos, partner, start))
        assert partners_first(win, start) >= 2


@case(*KINDS, "dynamic")
def put_small(kind: str) -> Steps:
    return writes(kind, "Put", 4)


@case("created", "dynamic")
def put_large(kind: str) -> Steps:
    return writes(kind, "Put", LONG)


@case(*KINDS)
def accumulate_small(kind: str) -> Steps:
    return writes(kind, "Accumulate", 4)


@case("created")
def accumulate_large(kind: str) -> Steps:
    return writes(kind, "Accumulate", LONG)


@case(16, LONG)
def get_created(count: int) -> Steps:
    into = np.zeros(count)
    with window("created") as (win, _):
        yield lambda: (win.Lock(partner), win.Get(into, partner), win.Unlock(partner))
    assert into.all()


@case(*KINDS)
def put_column(kind: str) -> Steps:
    column, twos = MPI.DOUBLE.Create_vector(256, 1, 256).Commit(), np.full(256, 2.0)
    with window(kind) as (win, _):
        yield from flushed(win, lambda: win.Put(twos, partner, (0, 1, column)))
        assert partners_first(win, 0) == 2
    column.Free()


@case(*KINDS)
def fetch_and_op(kind: str) -> Steps:
    one, old = np.ones(1), np.zeros(1)
    with window(kind) as (win, _):
        yield from flushed(win, lambda: win.Fetch_and_op(one, old, partner))
    assert old[0] >= 1


@case()
def compare_and_swap() -> Steps:
    zero, old = np.zeros(1, "i8"), np.zeros(1, "i8")
    with window("allocated") as (win, _):
        yield from flushed(win, lambda: win.Compare_and_swap(zero, zero, old, partner))
    assert old.view("f8")[0] == 1


@case()
def rget() -> Steps:
    into = np.zeros(64)
    with window("allocated") as (win, _):
        win.Lock_all()
        yield lambda: win.Rget(into, partner).Wait()
        win.Unlock_all()
    assert into.all()


@case()
def lock_all() -> Steps:
    ones, old = np.ones(8), np.zeros(8)
    with window("allocated") as (win, _):
        yield lambda: (win.Lock_all(), win.Get_accumulate(ones, old, partner), win.Unlock_all())
    assert old.all()


@case(*KINDS)
def fence(kind: str) -> Steps:
    twos = np.full(32, 2.0)
    with window(kind) as (win, _):
        win.Fence()
        yield lambda: (win.Put(twos, partner), win.Fence())
        assert partners_first(win, 0) == 2


@case()
def post_start() -> Steps:
    twos, group = np.full(32, 2.0), world.group.Incl([partner])
    with window("allocated") as (win, _):

        def step() -> None:
            win.Post(group)
            win.Start(group)
            win.Put(twos, partner)
            win.Complete()
            win.Wait()

        yield step
        assert np.frombuffer(win.tomemory())[0] == 2


@case("Allocate", "Create")
def make_and_free(call: str) -> Steps:
    make, memory = getattr(MPI.Win, call), 4096 if call == "Allocate" else np.zeros(512)
    yield lambda: make(memory, 8, comm=world).Free()
    win = make(memory, 8, comm=world)
    assert win.group_rank == rank
    win.Free()
