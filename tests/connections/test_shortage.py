"""A process that is short of descriptors gets more, or says so. It neither dies nor spins."""

import contextlib
import os
import resource
import socket
import time

import pytest
from connections.pairs import announce, on_both_transports, wait_for
from dynamic.other_jobs import info
from launching import wait_until
from mpi_checks import raises_class

from mpiaio import MPI
from mpiaio.comm.dynamic import connecting, ports  # noqa: F401 - an import needs a descriptor
from mpiaio.runtime import descriptors, handshake, process

world, alone = MPI.COMM_WORLD, MPI.COMM_SELF
LIMIT = 128
CAUSE = f"has too many open files (`ulimit -n` is {LIMIT})"


def use_up_descriptors(free=0, hard=LIMIT):
    """Returns those that it has taken."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (LIMIT, hard))
    taken = []
    with contextlib.suppress(OSError):
        while True:
            taken.append(os.dup(2))
    give_back(taken[:free])
    return taken[free:]


def give_back(taken):
    for fd in taken:
        os.close(fd)


@contextlib.contextmanager
def short(free=0, hard=LIMIT):
    taken = use_up_descriptors(free, hard)
    try:
        yield
    finally:
        give_back(taken)


def receive_without_dialing(source):
    wait_until(lambda: world.Iprobe(source), 30)
    return world.recv(source=source)


@on_both_transports
def test_both_ends_of_a_link_raise_their_soft_limits(transport, tmp_path):
    with short(hard=4 * LIMIT):
        announce(tmp_path, str(world.rank))
        wait_for(tmp_path, str(1 - world.rank))
        if world.rank == 0:
            world.ssend("through", 1)
        else:
            assert receive_without_dialing(0) == "through"
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > LIMIT


@on_both_transports
@pytest.mark.parametrize("short_rank", [0, 1])
def test_a_link_waits_for_a_brief_shortage_to_pass(transport, short_rank, tmp_path, monkeypatch):
    monkeypatch.setattr(descriptors, "SHORTAGE_SECONDS", 30)
    with short() if world.rank == short_rank else contextlib.nullcontext():
        announce(tmp_path, str(world.rank))
        wait_for(tmp_path, str(1 - world.rank))
        request = world.issend("kept", 1) if world.rank == 0 else None
        time.sleep(0.5)
    if request:
        request.wait()
    else:
        assert receive_without_dialing(0) == "kept"


@on_both_transports
def test_a_rank_that_cannot_dial_says_why(transport, tmp_path):
    if world.rank == 0:
        with short(), raises_class(MPI.ERR_PROC_FAILED, f"process {os.getpid()} {CAUSE}"):
            world.ssend("lost", 1)
        announce(tmp_path, "failed")
    wait_for(tmp_path, "failed")


def refuse_a_link(directory, free):
    if world.rank == 0:
        wait_for(directory, "short")
        with raises_class(MPI.ERR_PROC_FAILED, CAUSE) as caught:
            world.ssend("lost", 1)
        assert "it refused the link" in str(caught.value)
        announce(directory, "refused")
    else:
        with short(free):
            announce(directory, "short")
            wait_for(directory, "refused")
        with raises_class(MPI.ERR_PROC_FAILED, CAUSE):
            world.recv(source=0)


@on_both_transports
def test_a_refused_link_gives_both_ranks_the_cause(transport, tmp_path):
    refuse_a_link(tmp_path, free=0)


@pytest.mark.mpiaio(ranks=2, env={"MPIAIO_TRANSPORT": "auto"})
@pytest.mark.parametrize("free", [1, 3])
def test_a_link_whose_passed_descriptors_do_not_fit_is_refused(free, tmp_path):
    refuse_a_link(tmp_path, free)


@pytest.mark.mpiaio(ranks=2, env={"MPIAIO_TRANSPORT": "tcp"})
def test_unauthenticated_connections_make_room_for_a_peer(tmp_path, monkeypatch):
    monkeypatch.setattr("mpiaio.runtime.handshake.STEP_SECONDS", 600)
    if world.rank == 0:
        wait_for(tmp_path, "short")
        card = process.connections().address_vector.card_of(process.world_peers()[1])
        with contextlib.ExitStack() as silent:
            for _ in range(8):
                silent.enter_context(socket.create_connection(tuple(card["tcp"][0])))
            world.ssend("through", 1)
    else:
        with short(free=4):
            announce(tmp_path, "short")
            assert receive_without_dialing(0) == "through"


def open_port(transport):
    """A port, and the name by which a client uses that transport."""
    port = MPI.Open_port(info(interface="lo"))
    elsewhere = ports.address_of(port)._replace(node="another")
    return port, elsewhere.name if transport == "tcp" else port


@on_both_transports
@pytest.mark.parametrize("free", [0, ports.HEADROOM - 1])
def test_a_port_refuses_clients_with_the_cause_and_recovers(transport, free):
    if world.rank == 1:
        name = world.sendrecv(None, 0)
        world.Barrier()
        for request in [alone.Iconnect(name, info(interface="lo")) for _ in range(3)]:
            with raises_class(MPI.ERR_PORT, CAUSE):
                request.wait()
        world.Barrier()
        world.Barrier()
        alone.Connect(name, info(interface="lo")).Disconnect()
        return
    port, name = open_port(transport)
    world.sendrecv(name, 1)
    time.sleep(0.2)  # for a second link, if both ranks have dialled
    with short(free):
        world.Barrier()
        world.Barrier()
        with raises_class(MPI.ERR_PORT, f"was refused: process {os.getpid()} {CAUSE}"):
            alone.Accept(port, info(timeout=0))
    world.Barrier()
    alone.Accept(port).Disconnect()


@on_both_transports
def test_a_program_that_takes_every_descriptor_leaves_a_port_the_one_to_refuse_with(transport):
    if world.rank == 1:
        name = world.sendrecv(None, 0)
        for _ in range(2):
            world.Barrier()
            with raises_class(MPI.ERR_PORT, CAUSE):
                alone.Connect(name, info(interface="lo", timeout=20))
            world.Barrier()
        return
    world.sendrecv(open_port(transport)[1], 1)
    time.sleep(0.2)  # for a second link, if both ranks have dialled
    with contextlib.ExitStack() as shortages:
        for _ in range(2):
            shortages.enter_context(short())
            world.Barrier()
            world.Barrier()
            wait_until(lambda: descriptors._spare is not None)


@pytest.mark.mpiaio(ranks=1)
@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_calls_that_cannot_open_a_socket_say_why(transport):
    port, name = open_port(transport)
    with raises_class(MPI.ERR_PORT):
        alone.Connect(name, info(timeout=0, interface="lo"))
    time.sleep(0.2)
    with short():
        with raises_class(MPI.ERR_OTHER if transport == "tcp" else MPI.ERR_PORT, CAUSE):
            alone.Connect(name, info(interface="lo"))  # over TCP, it must listen first
        with raises_class(MPI.ERR_PORT, CAUSE):
            MPI.Open_port()
    MPI.Close_port(port)


@pytest.mark.mpiaio(ranks=1, env={"MPIAIO_TRANSPORT": "tcp"})
def test_listeners_that_cannot_accept_at_all_do_not_spin():
    address = ports.address_of(MPI.Open_port(info(interface="lo")))
    process.connections().listen()
    card = process.own_peer().card
    places = [address.path, tuple(address.tcp[0]), card["path"], tuple(card["tcp"][0])]
    with contextlib.ExitStack() as cleanup:
        families = (socket.AF_UNIX, socket.AF_INET) * 2
        clients = [cleanup.enter_context(socket.socket(family)) for family in families]
        descriptors.release_spare()  # as if the program had taken it
        with short():
            for client, place in zip(clients, places, strict=True):
                client.connect(place)
            began = time.process_time()
            time.sleep(2)
            assert time.process_time() - began < 0.3
        clients[0].settimeout(30)
        clients[0].sendall(bytes(handshake.HELLO_SIZE))
        assert clients[0].recv(1)
