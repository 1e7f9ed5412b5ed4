"""A link to another job closes with its last communicator, and opens again for the next."""

import contextlib
import gc
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from dynamic.other_jobs import descriptors, separately, spawn
from launching import wait_until
from mpi_checks import raises_class

from mpiaio import MPI
from mpiaio.runtime import connections, links, process

alone = MPI.COMM_SELF

pytestmark = pytest.mark.parametrize(
    "transport",
    [
        pytest.param(
            name, marks=pytest.mark.mpiaio(ranks=1, timeout=180, env={"MPIAIO_TRANSPORT": name})
        )
        for name in ("auto", "tcp")
    ],
)

OBEDIENT = """
    import gc, random
    port = sys.argv[1]
    for line in sys.stdin:
        exec(eval(line))
        print("done", flush=True)
"""


class Client:
    """Another job, which runs the statements that it is given."""

    def __init__(self, running, port):
        self.running, self.port = running, port

    def begin(self, text):
        self.running.write(f"{text!r}\n")

    def wait(self):
        assert self.running.line(120) == "done"

    def run(self, text):
        self.begin(text)
        self.wait()

    def connect(self):
        self.begin("other = alone.Connect(port)")
        other = alone.Accept(self.port)
        self.wait()
        return other

    def usage(self):
        return usage("self"), usage(self.running.pid)


def usage(pid):
    """How many sockets and rings a process has."""
    sockets = sum(name.startswith("socket:") for name in descriptors(pid))
    return sockets, Path(f"/proc/{pid}/maps").read_text().count("mpiaio-link")


@pytest.fixture
def client(transport):
    """It must end with as many sockets and rings as it had at the start, and so must this rank."""
    port = MPI.Open_port()
    with separately(OBEDIENT, port) as running:
        client = Client(running, port)
        client.run("from mpiaio.runtime import process; process.connections().listen()")
        process.connections().listen()
        client.unlinked = client.usage()
        yield client


def assert_closes(client):
    with contextlib.suppress(AssertionError):
        wait_until(lambda: client.usage() == client.unlinked)
    assert client.usage() == client.unlinked


def assert_stays_open(client):
    time.sleep(0.3)
    assert all(now > then for now, then in zip(client.usage(), client.unlinked, strict=True))


def peer_of(other):
    return other._state.coll.remote[0]


def test_each_way_to_end_a_communicator_closes_the_link(client):
    for ending in ("other.Disconnect()", "other.Free()", "del other; gc.collect()") * 2:
        scope = {"other": client.connect(), "gc": gc}
        peer = peer_of(scope["other"])
        client.begin(f"other.send(other.recv(source=0), 0); other.Barrier(); {ending}")
        assert scope["other"].sendrecv(bytes(300_000), 0, source=0) == bytes(300_000)
        scope["other"].Barrier()
        exec(ending, scope)
        client.wait()
        assert_closes(client)
        assert not peer.gone


def test_finished_requests_keep_no_link_open(client):
    other = client.connect()
    client.begin("other.send(other.recv(), 0); other.Ibarrier().Wait(); other.Disconnect()")
    kept = [other.issend(1, 0), other.irecv(source=0), other.Ibarrier()]
    MPI.Request.waitall(list(kept))
    other.Disconnect()
    client.wait()
    assert_closes(client)


def test_both_links_close_if_there_are_two(client):
    other = client.connect()
    peer = peer_of(other)
    opened = []

    async def open_another():
        opened.append(await process.connections()._open_link(peer))

    # The two may have dialled at once, so a count of links does not show that this one is open.
    connections._run(open_another)
    wait_until(lambda: opened and len(peer.links) >= 2)
    client.begin("other.Disconnect()")
    other.Disconnect()
    client.wait()
    assert_closes(client)
    assert not peer.gone


@pytest.mark.parametrize("kind", ["Dup", "Win", "File"])
def test_the_link_lasts_as_long_as_what_was_made_from_its_communicator(client, kind, tmp_path):
    make, use, free = {
        "Dup": ("merged.Dup()", "made.Barrier()", "made.Free()"),
        "Win": ("MPI.Win.Create(bytearray(8), comm=merged)", "made.Fence()", "made.Free()"),
        "File": (
            f"MPI.File.Open(merged, '{tmp_path}/f', MPI.MODE_CREATE | MPI.MODE_RDWR)",
            "made.Write_ordered(b'x')",
            "made.Close()",
        ),
    }[kind]
    scope = {"other": client.connect(), "MPI": MPI}

    def both(text):
        client.begin(text)
        exec(text, scope)
        client.wait()

    both(f"merged = other.Merge(); made = {make}; merged.Free(); other.Free()")
    assert_stays_open(client)
    both(use)
    both(free)
    wait_until(lambda: not links._links)
    wait_until(lambda: usage("self")[1] == usage(client.running.pid)[1] == 0)


def test_a_side_that_keeps_its_communicator_keeps_the_link(client):
    other = client.connect()
    client.run("other.send('last', 0); other.Free()")
    assert_stays_open(client)
    client.running.finish().check()
    assert other.recv(source=0) == "last"
    with raises_class(MPI.ERR_PROC_FAILED, "has finished"):
        other.recv(source=0)


def test_a_group_outlives_the_link_and_gives_a_new_one(client):
    steps = [
        "merged = other.Merge(); group = merged.group; merged.Free(); other.Free()",
        "again = MPI.Intracomm.Create_from_group(group); assert again.allreduce(1) == 2",
        "again.Free()",
    ]
    scope = {"other": client.connect(), "MPI": MPI}
    for step, check in zip(steps, (assert_closes, assert_stays_open, assert_closes), strict=True):
        client.begin(step)
        exec(step, scope)
        client.wait()
        check(client)


def test_a_spawned_job_that_has_disconnected_keeps_no_link(transport):
    child = spawn("parent.Disconnect(); time.sleep(3)")
    peer = peer_of(child)
    child.Disconnect()
    wait_until(lambda: not peer.links)
    assert not peer.gone


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_new_connection_waits_for_a_close_that_is_under_way(client, is_killed):
    old = client.connect()
    peer = peer_of(old)
    client.run("other.Free(); request = alone.Iconnect(port)")
    time.sleep(0.5)  # for its IDLE, and for its place in the port's queue
    client.running.signal(signal.SIGSTOP)
    time.sleep(0.1)
    old.Free()
    wait_until(lambda: peer.is_closing)
    new = alone.Accept(client.port)
    sends = [new.isend(bytes(size), 0) for size in (1, 500_000, 2)]
    assert peer.is_closing
    if is_killed:
        client.running.signal(signal.SIGKILL)
        with raises_class(MPI.ERR_PROC_FAILED, "died"):
            sends[1].wait()
        return
    client.running.signal(signal.SIGCONT)
    client.begin("other = request.wait(); other.send([len(other.recv()) for _ in range(3)], 0)")
    assert new.recv() == [1, 500_000, 2]
    client.wait()
    MPI.Request.waitall(sends)
    new.Free()
    client.run("other.Free()")
    assert_closes(client)


# Each side frees as soon as it can, so a close is often under way at the next connection.
CYCLES = """
def cycles(meet, port, count, seed):
    ours, shared = random.Random(seed), random.Random(0)
    for number in range(count):
        other = meet(port)
        sizes = shared.choices([0, 10, 70_000], k=shared.randrange(3))
        sends = [other.isend((number, bytes(size)), 0) for size in sizes]
        assert [other.recv(source=0) for _ in sizes] == [(number, bytes(size)) for size in sizes]
        MPI.Request.waitall(sends)
        other.Disconnect() if shared.random() < 0.3 else other.Free()
        if ours.random() < 0.5:
            time.sleep(ours.random() * 0.002)
"""


@pytest.mark.parametrize("threads", [1, 2])
def test_connecting_again_and_again_loses_nothing(client, threads):
    ports = [client.port, *(MPI.Open_port() for _ in range(threads - 1))]
    scope = {"MPI": MPI, "random": random, "time": time}
    exec(CYCLES, scope)
    client.run(CYCLES + "from concurrent.futures import ThreadPoolExecutor")
    client.begin(
        f"list(ThreadPoolExecutor().map(lambda p: cycles(alone.Connect, p, 300, p), {ports}))"
    )
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda port: scope["cycles"](alone.Accept, port, 300, 1), ports))
    client.wait()
    for port in ports[1:]:
        MPI.Close_port(port)
    assert_closes(client)


def test_a_client_that_frees_and_finishes_at_once_has_not_died(client):
    client.begin(
        """if True:
        for number in range(40):
            if os.fork() == 0:
                alone.Connect(port).Free()
                time.sleep(number % 4 * 0.0005)
                alone.Connect(port).Free()
                MPI.Finalize()
                os._exit(0)
            os.wait()
        """
    )
    for _ in range(40):
        alone.Accept(client.port).Free()
        with alone.Accept(client.port) as other, raises_class(MPI.ERR_PROC_FAILED, "has finished"):
            other.recv(source=0)
    client.wait()


def test_the_cost_of_a_connection_does_not_grow_with_the_others(client):
    def seconds_for_each(count):
        client.begin(
            f"for other in [alone.Connect(port) for _ in range({count})]:\n"
            "    other.send(1, 0); other.Disconnect()"
        )
        began = time.process_time()
        others = [request.wait() for request in [alone.Iaccept(client.port) for _ in range(count)]]
        for other, receive in [(other, other.irecv(source=0)) for other in others]:
            receive.wait()
            other.Disconnect()
        client.wait()
        return (time.process_time() - began) / count

    few, many = seconds_for_each(200), seconds_for_each(2000)
    assert many < 2.5 * few
