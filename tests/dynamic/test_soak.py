"""A process that deals with job after job stays as it was. MPIAIO_SOAK=1 runs the full lengths."""

import asyncio
import contextlib
import gc
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest
from dynamic.other_jobs import descriptors, separately, spawn
from launching import wait_until

from mpiaio import MPI
from mpiaio._binding import pending_operations, unexpected_messages
from mpiaio.runtime import process

FULL = os.environ.get("MPIAIO_SOAK") == "1"
SPAWNS, CONNECTS = (300, 1000) if FULL else (12, 100)
SECONDS = 1800 if FULL else 120

alone = MPI.COMM_SELF


class Usage(NamedTuple):
    descriptors: int
    threads: int
    kibibytes: int

    @classmethod
    def of(cls, pid):
        status = Path(f"/proc/{pid}/status").read_text().splitlines()
        fields = dict(line.split()[:2] for line in status if len(line.split()) > 1)
        return cls(len(descriptors(pid)), int(fields["Threads:"]), int(fields["RssAnon:"]))


def at_rest():
    """The usage of this rank and of its daemon, and what waits in the engine."""
    with ThreadPoolExecutor(1) as thread:  # a rank's first sleep opens a descriptor that it keeps
        MPI.Grequest.wrap(thread.submit(time.sleep, 1)).Wait()
    gc.collect()
    time.sleep(0.1)
    queued = len(unexpected_messages()) + len(pending_operations())
    return Usage.of("self"), Usage.of(os.getppid()), queued


def assert_flat(cycle, count):
    for number in range(max(count // 10, 4)):
        cycle(number)
    before = at_rest()
    for number in range(count):
        cycle(number)
    after = at_rest()
    print(f"{count} cycles:\n  {before}\n  {after}")
    for old, new in zip(before[:2], after[:2], strict=True):
        assert new.descriptors <= old.descriptors
        assert new.threads <= old.threads
        assert new.kibibytes - old.kibibytes < 1024
    assert after[2] <= before[2]


LITTER = "other.send(bytes(9000), 0, 1); other.send(0, 0)"
# The last one vanishes with status 0: no call reports it, so a failure would be this job's too.
ENDINGS = ["other.Disconnect()", "other.Free()", "die()", "os._exit(0)"]


def part_from(other, number):
    """The other job leaves a message that nobody wants, and ends in one of several ways."""
    other.recv(source=0, tag=0)
    if number % 4 == 0:
        other.Disconnect()
    elif number % 4 == 2:
        with pytest.raises(MPI.Exception):
            other.Barrier()
    if number % 4 != 3:  # else the handle is just dropped
        other.free()


@pytest.mark.mpiaio(ranks=1, timeout=SECONDS)
def test_spawn_cycles():
    def cycle(number):
        part_from(spawn(f"other = parent; {LITTER}; {ENDINGS[number % 4]}"), number)

    assert_flat(cycle, SPAWNS)


# A fork is a job of its own, and much cheaper than a new interpreter.
FORKER = """
    import mpiaio.comm.dynamic.connecting
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if (pid := os.fork()) == 0:
            try:
                exec(line)
                MPI.Finalize()
            finally:
                os._exit(0)
        print(pid, flush=True)
"""


@pytest.mark.mpiaio(ranks=1, timeout=SECONDS)
def test_connect_cycles():
    def cycle(number):
        MPI.Publish_name("soak", port := MPI.Open_port())
        connect = "other = alone.Connect(MPI.Lookup_name('soak'))"
        forker.write(f"{connect}; {LITTER}; {ENDINGS[number % 4]}\n")
        forker.line()
        part_from(alone.Accept(port), number)
        MPI.Unpublish_name("soak", port)
        MPI.Close_port(port)

    with separately(FORKER) as forker:
        assert_flat(cycle, CONNECTS)


@pytest.mark.mpiaio(ranks=2, timeout=SECONDS)
def test_connect_cycles_with_one_client():
    port = MPI.COMM_WORLD.bcast(MPI.Open_port())
    meet = alone.Connect if MPI.COMM_WORLD.rank else alone.Accept
    assert_flat(lambda number: meet(port).Disconnect(), CONNECTS)


@pytest.mark.mpiaio(ranks=2)
def test_failed_collectives_leave_nothing_in_a_group():
    def cycle(number):
        with spawn("die()", comm=MPI.COMM_WORLD) as child, pytest.raises(MPI.Exception):
            child.Barrier()

    assert_flat(cycle, 2)


@pytest.mark.mpiaio(ranks=1, timeout=120)
async def test_fifty_clients_of_which_some_are_killed(tmp_path):
    port, rng, tasks = MPI.Open_port(), random.Random(4), []
    process.connections().listen()  # as the first Accept does: its sockets and endpoint stay open
    before = len(descriptors())

    async def serve(client):
        with client, contextlib.suppress(MPI.Exception):
            for _ in range(5):
                await client.isend(await client.irecv(source=0) ** 2, 0)
            await client.Idisconnect()

    async def admit():
        while True:
            tasks.append(asyncio.create_task(serve(await alone.Iaccept(port))))

    def client(number):
        steps = [
            f"other = alone.Connect({port!r})",
            f"answers = [other.sendrecv({number} + n, 0, source=0) for n in range(5)]",
            "other.Disconnect()",
            f"open('{tmp_path}/{number}', 'x', 1).write(f'{{answers}}\\n')",
        ]
        return "; ".join([*deaths.get(number, []), *steps]) + "\n"

    soon = "signal.setitimer(signal.ITIMER_REAL, {})"  # whose signal kills
    handshake = "from mpiaio.runtime.streams import Stream; Stream.{} = lambda *_: die()"
    ways = [handshake.format(step) for step in ("write", "read", "send", "receive")]
    ways += [soon.format(0.001 + rng.random() * scale) for scale in (0.01, 0.1, 0.5)]
    deaths = {n: [way] for n, way in zip(rng.sample(range(50), len(ways)), ways, strict=True)}
    accepting = asyncio.create_task(admit())
    with separately(FORKER) as forker:
        forker.write("".join(map(client, range(50))))
        for number in set(range(50)) - set(deaths):
            path, expected = tmp_path / str(number), [(number + n) ** 2 for n in range(5)]
            while not (path.exists() and path.read_text()):
                assert not accepting.done(), accepting.result()
                await asyncio.sleep(0.02)
            assert path.read_text() == f"{expected}\n"
        await asyncio.gather(*tasks)
    accepting.cancel()
    await asyncio.to_thread(wait_until, lambda: len(descriptors()) <= before + 3)
