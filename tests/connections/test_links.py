"""When a link opens and closes."""

import ctypes
import socket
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
