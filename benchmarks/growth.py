"""How time and memory grow with the work.

mpiaio-launch -n 2 benchmarks/growth.py work          # each kind of work, then ten times as much
mpiaio-launch -n 2 benchmarks/growth.py work connect  # the cases whose names start so
mpiaio-launch -n 32 benchmarks/growth.py ranks        # what one rank holds, in a job of this size
"""

import os
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mpiaiod import wire

heard: list[int] = []  # the size of each message from the daemon
unpack = wire._unpack


def unpack_and_count(body: bytes | bytearray) -> wire.Message:
    heard.append(len(body))
    return unpack(body)


wire._unpack = unpack_and_count

from mpiaio import MPI  # noqa: E402  # which joins the job

world = MPI.COMM_WORLD
heard_at_start = list(heard)


def kibibytes(field: str) -> int:
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def unexpected_sends(count: int) -> None:
    data = np.zeros(1)
    if world.rank == 0:
        MPI.Request.Waitall([world.Isend(data, 1, tag) for tag in range(count)])
    else:
        for tag in reversed(range(count)):
            world.Recv(data, 0, tag)


def pending_receives(count: int) -> None:
    data = np.zeros(1)
    requests = [world.Irecv(data, 0, tag) for tag in range(count * world.rank)]
    world.Barrier()
    for tag in reversed(range(count * (1 - world.rank))):
        world.Send(data, 1, tag)
    MPI.Request.Waitall(requests)


def plain_python(count: int) -> None:
    """No MPI: what as many small objects cost in the collector and the caches."""
    table = {key: [[key]] for key in range(count)}
    for key in reversed(range(count)):
        table[key].append([])


def datatype_blocks(count: int) -> None:
    lengths = 1 + np.arange(count) % 2
    with MPI.DOUBLE.Create_indexed(lengths.tolist(), range(0, 3 * count, 3)).Commit() as blocks:
        world.Sendrecv_replace([np.zeros(3 * count), 1, blocks], 1 - world.rank)


def message_bytes(count: int) -> None:
    world.Bcast(np.ones(count, "u1"))


def live_communicators(count: int) -> None:
    """Each is made and used once. They are freed oldest first, newest first and at random."""
    data = np.zeros(1)
    for reorder in (lambda comms: None, list.reverse, random.shuffle):
        comms = [world.Split(0, -world.rank) if n % 2 else world.Dup() for n in range(count)]
        for comm in comms:
            comm.Allreduce(MPI.IN_PLACE, data)
        reorder(comms)
        for comm in comms:
            comm.Free()


def connect(count: int, held: int) -> None:
    """Rank 1 is the client of rank 0. They have `held` connections at a time."""
    port = world.bcast(MPI.Open_port() if world.rank == 0 else None)
    call = MPI.COMM_SELF.Connect if world.rank else MPI.COMM_SELF.Accept
    for _ in range(count // held):
        comms = [call(port) for _ in range(held)]
        for comm in comms:
            comm.sendrecv(None, 0)
        for comm in comms:
            comm.Disconnect()
    if world.rank == 0:
        MPI.Close_port(port)


def connections_in_turn(count: int) -> None:
    connect(count, 1)


def connections_held(count: int) -> None:
    connect(count, count)


def report_work() -> None:
    cases: list[tuple[Callable[[int], None], int]] = [
        (unexpected_sends, 100_000),
        (pending_receives, 50_000),
        (plain_python, 100_000),
        (datatype_blocks, 100_000),
        (message_bytes, 160 << 20),
        (live_communicators, 2_000),
        (connections_in_turn, 200),
        (connections_held, 200),
    ]
    for case, usual in cases:
        if not case.__name__.startswith(tuple(sys.argv[2:]) or ""):
            continue
        for count in (usual, 10 * usual):
            world.Barrier()
            Path("/proc/self/clear_refs").write_text("5")  # restarts the peak of resident memory
            before, began = peak_kibibytes(), time.perf_counter()
            case(count)
            seconds = world.allreduce(time.perf_counter() - began, MPI.MAX)
            grown = world.allreduce(peak_kibibytes() - before, MPI.MAX)
            if world.rank == 0:
                print(f"{case.__name__:20}{count:14,}{seconds:8.3f} s{grown / 1024:8.0f} MiB")


def peak_kibibytes() -> int:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def report_ranks() -> None:
    blocks = np.ones((world.size, 1024))
    phases: list[tuple[str, Callable[[], object]]] = [
        ("start", lambda: None),
        ("ring", lambda: world.sendrecv(0, (world.rank + 1) % world.size)),
        ("all to all", lambda: [world.Alltoall(MPI.IN_PLACE, blocks) for _ in range(2)]),
    ]
    figures = []
    for _, phase in phases:
        phase()
        time.sleep(1)  # not a collective, which would open links of its own
        own = kibibytes("Pss_Anon") - blocks.nbytes // 1024
        figures.append((len(os.listdir("/proc/self/fd")) - 1, own, kibibytes("Pss_Shmem")))
    everyone = world.gather(figures)
    if everyone is not None:
        print(f"joining: {len(heard_at_start)} answers, {sum(heard_at_start):,} bytes")
        for (name, _), (files, own, shared) in zip(phases, np.median(everyone, 0), strict=True):
            memory = f"{own / 1024:7.1f} MiB own{shared / 1024:7.1f} MiB shared"
            print(f"{name:12}{files:6.0f} descriptors{memory}")


if __name__ == "__main__":
    {"work": report_work, "ranks": report_ranks}[sys.argv[1]]()
