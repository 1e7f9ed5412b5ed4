"""Windows of every kind, for tests that hold for all of them."""

import contextlib
import os
from unittest import mock

import numpy as np

from mpiaio import MPI

world = MPI.COMM_WORLD
# In a mixed window the last rank maps no other's memory, as if it were on another node.
STATIC = ("create", "allocate", "shared", "mixed")
KINDS = (*STATIC, "dynamic")


class Case:
    """A window with `count` zeroed elements on each rank, whose displacements `at` gives."""

    def __init__(self, kind, count=8, dtype="i8", comm=world):
        self.kind, self.unit, self.bases = kind, 1, [0] * comm.size
        self.memory = np.zeros(count, dtype)
        size, unit = self.memory.nbytes, self.memory.itemsize
        if kind == "create":
            self.win = MPI.Win.Create(self.memory, unit, comm=comm)
        elif kind == "dynamic":
            self.win = MPI.Win.Create_dynamic(comm=comm)
            self.win.Attach(self.memory)
            self.unit, self.bases = unit, comm.allgather(MPI.Get_address(self.memory))
        else:
            apart = kind == "mixed" and comm.rank == comm.size - 1
            with mock.patch.dict(os.environ, {"MPIAIO_TRANSPORT": "tcp"} if apart else {}):
                allocate = MPI.Win.Allocate_shared if kind == "shared" else MPI.Win.Allocate
                self.win = allocate(size, unit, comm=comm)
            self.memory = np.frombuffer(self.win.tomemory(), dtype)

    def at(self, rank, index=0):
        return self.bases[rank] + index * self.unit


def each_window(kinds=KINDS, **options):
    for kind in kinds:
        case = Case(kind, **options)
        print("window:", kind)  # shown if the test fails
        yield case.win, case
        case.win.Free()


@contextlib.contextmanager
def locked(win, rank, lock_type=MPI.LOCK_EXCLUSIVE):
    win.Lock(rank, lock_type)
    yield
    win.Unlock(rank)


def one(value=0):
    return np.full(1, value, "i8")
