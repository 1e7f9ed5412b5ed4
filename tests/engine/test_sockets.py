"""Who can connect to a rank, and how a rank finds its way to a peer over TCP."""

import os
import queue
import socket
import threading
import time
from pathlib import Path

import pytest
from mpi_checks import is_dropped, raises_class

from mpiaio import MPI
from mpiaio._binding import block, start
from mpiaio.engine import control_thread
from mpiaio.runtime import handshake, process, streams
from mpiaiod import unix_sockets

world = MPI.COMM_WORLD
TCP = {"MPIAIO_TRANSPORT": "tcp"}


def own_tcp_sockets():
    descriptors = [Path(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    inodes = {os.readlink(fd)[8:-1] for fd in descriptors if fd.is_socket()}
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return [row[1] for row in rows if row[9] in inodes]


def peer_card():
    return process.connections().address_vector.card_of(process.world_peers()[1 - world.rank])


@pytest.mark.mpiaio(ranks=2, env={"MPIAIO_TRANSPORT": "auto"})
def test_a_job_on_one_node_opens_no_tcp_port():
    assert world.allreduce(1) == 2
    assert own_tcp_sockets() == []
    assert os.stat(Path(peer_card()["path"]).parent).st_mode & 0o777 == 0o700


@pytest.mark.mpiaio(ranks=2, env=TCP)
def test_forced_tcp_stays_on_loopback_and_maps_no_rings():
    assert world.allreduce(1) == 2
    assert {place.split(":")[0] for place in own_tcp_sockets()} == {"0100007F"}
    assert "mpiaio-link" not in Path("/proc/self/maps").read_text()
    world.Barrier()


@pytest.mark.mpiaio(ranks=2, env=TCP)
def test_unauthenticated_connections_are_dropped_and_the_job_goes_on():
    card = peer_card()
    place = tuple(card["tcp"][0])
    silent = socket.create_connection(place)
    for garbage in (b"GET / HTTP/1.1\r\n" * 20, os.urandom(116), bytes(5000)):
        with socket.create_connection(place) as unauthenticated:
            unauthenticated.sendall(garbage)
            assert is_dropped(unauthenticated)
    with unix_sockets.connect(card["path"]) as unauthenticated:
        unauthenticated.sendall(bytes(500))
        assert is_dropped(unauthenticated)
    assert world.sendrecv(world.rank, 1 - world.rank) == 1 - world.rank
    assert is_dropped(silent)
    silent.close()
    world.Barrier()


@pytest.mark.mpiaio(ranks=2, env=TCP)
def test_addresses_that_lead_elsewhere_are_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as mute, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        own = process.own_peer().card["tcp"]
        peer_card()["tcp"][:0] = [closed.getsockname(), mute.getsockname(), *own]
        if world.rank == 0:
            world.ssend("found", 1)
        else:
            while not world.Iprobe(0):  # a receive would open a link from this side
                time.sleep(0.01)
            assert world.recv(source=0) == "found"


@pytest.mark.mpiaio(ranks=2, env=TCP)
def test_a_failure_lists_what_was_tried(tmp_path):
    if world.rank == 0:
        own = process.own_peer().card["tcp"]
        peer_card()["tcp"] = own
        with raises_class(MPI.ERR_PROC_FAILED, f"127.0.0.1:{own[0][1]} (another process"):
            world.send("lost", 1)
        (tmp_path / "tried").touch()
    while not (tmp_path / "tried").exists():
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("MPIAIO_TRANSPORT", "udp", "auto, tcp or ofi"),
        ("MPIAIO_ENCRYPT", "off", "0 or 1"),
        ("MPIAIO_POLL_US", "-1", "whole number"),
        ("MPIAIO_INTERFACE", "nosuch0", "it has lo (127.0.0.1)"),
    ],
)
def test_a_bad_setting_is_named(launch, name, value, complaint):
    result = launch("from mpiaio import MPI", env=TCP | {name: value})
    assert result.status == 1
    assert value in result.stderr and complaint in result.stderr


@pytest.mark.mpiaio(ranks=2)
def test_a_failed_dial_does_not_condemn_a_peer_whose_own_link_has_arrived(monkeypatch):
    connections, other = process.connections(), process.world_peers()[1 - world.rank]
    failed = threading.Event()

    async def fail_once_linked(peer):
        while not peer.links:
            await control_thread.sleep(0.01)
        failed.set()
        raise OSError("no route")

    if world.rank == 0:
        monkeypatch.setattr(connections, "_open_link", fail_once_linked)
        connections.dial(other)
        assert failed.wait(30)
    else:
        time.sleep(0.3)
    assert world.sendrecv(world.rank, other.rank, source=other.rank) == other.rank
    time.sleep(0.1)
    assert not other.gone
    world.Barrier()


@pytest.mark.mpiaio(ranks=1, timeout=30)
def test_a_socket_that_is_ready_when_its_timer_runs_has_not_timed_out():
    ours, theirs = socket.socketpair()
    outcomes = queue.Queue()

    def begin():
        control_thread.Readiness(ours.fileno(), 0).then(lambda wait: outcomes.put(wait.result()))
        # Two turns on, the timer is due: this writes between that turn's poll and its timers.
        control_thread.call_soon(lambda: control_thread.call_soon(lambda: theirs.send(b"x")))

    with ours, theirs:
        control_thread.call_soon(begin)
        assert outcomes.get()


@pytest.mark.mpiaio(ranks=1, timeout=60)
def test_a_client_that_is_held_up_tries_for_as_long_as_it_takes(monkeypatch):
    """Its program may hold the GIL past the server's limit, time after time."""
    monkeypatch.setattr(handshake, "STEP_SECONDS", 0.02)
    key, slow = handshake.Key(bytes(32), b"port"), iter(range(handshake.ATTEMPTS + 1))

    def serve(server):
        for _ in slow:
            with server.accept()[0]:
                time.sleep(0.05)
        server.close()

    server = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=[server], daemon=True).start()
    with pytest.raises(streams.Unreachable, match="refused"):
        block(start(handshake.call([server.getsockname()], key, None, streams.Deadline())))
    assert list(slow) == []
