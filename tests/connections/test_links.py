"""When a link opens and closes."""

import ctypes
import os
import socket
import threading
import time

import pytest
from connections.pairs import announce, wait_for
from launching import wait_until
from mpi_checks import raises_class

from mpiaio import MPI
from mpiaio.runtime import connections, links, process

world, alone = MPI.COMM_WORLD, MPI.COMM_SELF
over_tcp = pytest.mark.mpiaio(ranks=2, timeout=30, env={"MPIAIO_TRANSPORT": "tcp"})


@pytest.mark.mpiaio(ranks=2, env={"MPIAIO_TRANSPORT": "auto"})
def test_a_first_message_leaves_before_its_sender_holds_the_gil(tmp_path):
    if world.rank == 0:
        wait_for(tmp_path, "ready")
        sleep_holding_the_gil = ctypes.PyDLL(None).sleep
        request = world.isend(time.monotonic(), 1)
        sleep_holding_the_gil(3)
        request.wait()
    else:
        announce(tmp_path, "ready")
        wait_until(lambda: world.Iprobe(0), 30)  # a receive would open a link from this side
        sent_at = world.recv(source=0)
        assert time.monotonic() - sent_at < 2


def open_files():
    paths = (f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd"))
    return {os.readlink(path) for path in paths if os.path.islink(path)}


@pytest.mark.mpiaio(ranks=2, timeout=30, env={"MPIAIO_TRANSPORT": "auto"})
def test_a_child_that_is_forked_while_a_link_opens_keeps_none_of_it(tmp_path, monkeypatch):
    """Or the peer would not see this process die while the child lives."""
    if world.rank == 1:
        wait_for(tmp_path, "forked")
        return
    half_open, link_class, ends = threading.Event(), links.SharedMemoryLink, set()

    def slowly(memory, capacity, is_opener, *sockets_and_pid):
        ends.update(os.readlink(f"/proc/self/fd/{fd}") for fd in sockets_and_pid[:2])
        half_open.set()
        time.sleep(0.3)
        return link_class(memory, capacity, is_opener, *sockets_and_pid)

    monkeypatch.setattr(links, "SharedMemoryLink", slowly)
    connections._run(process.connections()._open_link, process.world_peers()[1])
    assert half_open.wait(20)
    if (child := os.fork()) == 0:
        os._exit(len(ends & open_files()))
    announce(tmp_path, "forked")
    assert os.waitpid(child, 0)[1] == 0


@over_tcp
def test_a_peer_is_given_up_when_only_one_of_two_links_breaks(tmp_path, monkeypatch):
    other, sockets, tcp_link_on = process.world_peers()[1 - world.rank], [], links.tcp_link_on

    def keep_socket(stream):
        sockets.append(stream.socket.dup())
        return tcp_link_on(stream)

    monkeypatch.setattr(connections, "VERDICT_SECONDS", 0.1)
    if world.rank == 0:
        monkeypatch.setattr(links, "tcp_link_on", keep_socket)
    for count in (1, 2):
        if world.rank == 0:
            connections._run(process.connections()._open_link, other)
        wait_until(lambda count=count: len(other.links) >= count)
    if world.rank == 0:
        wait_for(tmp_path, "1 is linked")
        sockets.pop().close()
        with sockets.pop() as first:
            first.shutdown(socket.SHUT_RDWR)
    else:
        announce(tmp_path, "1 is linked")
    with raises_class(MPI.ERR_PROC_FAILED, "link"):
        world.recv(source=other.rank)
    announce(tmp_path, f"{world.rank} knows")
    wait_for(tmp_path, f"{other.rank} knows")


def test_a_rank_that_is_exiting_takes_no_link_on_which_it_cannot_say_goodbye(launch):
    text = """
        import threading, time
        from pathlib import Path
        from mpiaio import MPI
        from mpiaio.engine.control_thread import sleep
        from mpiaio.runtime import handshake, process

        read_request, has_request = handshake.read_request, threading.Event()

        async def read_and_wait_for_the_exit(stream, key):
            request = await read_request(stream, key)
            has_request.set()
            while not all(each._stopping for each in process.connections()._tcp.values()):
                await sleep(0.01)
            return request

        if MPI.COMM_WORLD.rank == 0:
            handshake.read_request = read_and_wait_for_the_exit
            Path("ready").touch()
            has_request.wait()
        else:
            had_link, attach = [], process.connections()._attach
            process.connections()._attach = lambda *args: had_link.append(attach(*args))
            while not Path("ready").exists():
                time.sleep(0.01)
            try:
                MPI.COMM_WORLD.recv(source=0)
            except MPI.Exception as error:
                peer = process.world_peers()[0]
                print("has finished" in str(error), not had_link or peer.said_goodbye)
    """
    assert launch(text, env={"MPIAIO_TRANSPORT": "tcp"}).check().lines == ["True True"]
