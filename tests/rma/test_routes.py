"""Accesses and locks give the same results whichever way they travel."""

import ctypes
import errno
import os
import platform
import signal
import struct
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from launching import wait_until
from mpi_checks import unavailable
from rma.windows import Case, locked, one, world

from mpiaio import MPI
from mpiaio.rma import control_files, node_memory

PROCESS_VM_READV = {"x86_64": 310, "aarch64": 270}.get(platform.machine())
NO_TCP = {"MPIAIO_TRANSPORT": "auto"}


def count_under_locks(case, rounds=30):
    """Each rank adds to each rank's first element, by a get and a put."""
    win, value = case.win, one()
    for rank in list(range(world.size)) * rounds:
        with locked(win, rank, MPI.LOCK_SHARED):
            win.Get(value, rank, case.at(rank))
        with locked(win, rank):
            win.Get(value, rank, case.at(rank))
            win.Flush(rank)
            win.Put(value + 1, rank, case.at(rank))
    world.Barrier()
    assert case.memory[0] == rounds * world.size
    win.Free()


@pytest.mark.mpiaio(ranks=3, env=NO_TCP)
def test_a_rank_that_cannot_open_the_nodes_file_takes_part():
    if world.rank == 1:
        for module in (node_memory, control_files):
            mock.patch.object(module, "open_file", return_value=-1).start()
    for kind in ("create", "dynamic", "allocate", "shared"):
        case = Case(kind)
        if kind in ("allocate", "shared"):
            assert all(len(case.win.Shared_query(rank)[0]) == 64 for rank in range(3))
        count_under_locks(case)
    mock.patch.stopall()


def test_a_file_is_not_opened_for_another_at_its_path():
    fd, (path, (device, inode)) = node_memory.create_file(b"test", 1)
    opened = node_memory.open_file((path, (device, inode)))
    assert opened >= 0 and node_memory.open_file((path, (device, inode + 1))) == -1
    os.close(opened)
    os.close(fd)


def forbid_reading_other_processes():
    """As Yama does, for this thread."""
    load_number, jump_if_equal, answer, fail, allow = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
    steps = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 0, 1, PROCESS_VM_READV),
        (answer, 0, 0, fail | errno.EPERM),
        (answer, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    no_new_privileges, set_seccomp, by_filter = 38, 22, 2
    prctl, words = ctypes.CDLL(None).prctl, [ctypes.c_ulong(value) for value in (1, 0, 0, 0)]
    if prctl(no_new_privileges, *words) or prctl(set_seccomp, ctypes.c_ulong(by_filter), program):
        unavailable("it needs a kernel with seccomp filters")


@pytest.mark.skipif(PROCESS_VM_READV is None, reason="the system call's number is not known")
@pytest.mark.mpiaio(ranks=2, env=NO_TCP)
def test_gets_are_served_where_the_kernels_copy_is_forbidden():
    forbid_reading_other_processes()
    count_under_locks(Case("create"))


@pytest.mark.mpiaio(ranks=2, env=NO_TCP)
def test_locks_within_a_node_need_nothing_of_their_target():
    cases = [Case(kind) for kind in ("create", "dynamic")]
    pid = world.bcast(os.getpid(), root=1)
    if world.rank == 0:
        os.kill(pid, signal.SIGSTOP)
        try:
            wait_until(lambda: Path(f"/proc/{pid}/stat").read_text().split()[2] == "T")
            for case in cases:
                request = case.win.Ilock(1)
                assert request.Test() and case.win.Iunlock(1).Test()
        finally:
            os.kill(pid, signal.SIGCONT)
    for case in cases:
        case.win.Free()


@pytest.mark.mpiaio(ranks=2, env=NO_TCP)
def test_many_windows_have_locks_of_their_own_and_leave_one_file():
    windows = [MPI.Win.Create(None, comm=world) for _ in range(300)]
    for win in windows[world.rank :: 2]:
        assert win.Ilock(0).Test()
    world.Barrier()
    for win in windows[world.rank :: 2]:
        win.Unlock(0)
    while windows:
        win = windows.pop()
        win.Free()
    wait_until(lambda: Path("/proc/self/maps").read_text().count("mpiaio-locks") == 1)


@pytest.mark.mpiaio(ranks=3, env={"MPIAIO_TRANSPORT": "tcp"})
def test_a_kept_lock_opens_an_epoch_at_once_and_is_recalled():
    win = MPI.Win.Create(one(), comm=world)
    for rank in (1, 2):  # the second time, the keeper has finished
        if world.rank == 1:
            with locked(win, 0, MPI.LOCK_SHARED):
                win.Accumulate(one(1), 0)
            assert win.Ilock(0, MPI.LOCK_SHARED).done()
            win.Unlock(0)
        world.Barrier()
        if rank == 2 and world.rank == 1:
            return
        if world.rank == 2:
            with locked(win, 0):
                win.Get(value := one(), 0)
            assert value[0] == rank
        if rank == 1:
            world.Barrier()
    world.sendrecv(None, 2 - world.rank, source=2 - world.rank)


@pytest.mark.mpiaio(ranks=2)
def test_a_put_arrives_though_nothing_flushes_it():
    memory = np.zeros(1, "i8")
    with MPI.Win.Create(memory, comm=world) as win, locked(win, 1 - world.rank):
        win.Put(one(7), 1 - world.rank)
        wait_until(lambda: memory[0])
        world.Barrier()
    assert memory[0] == 7
