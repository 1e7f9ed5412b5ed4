"""Ports, names and Join, between jobs that were started separately."""

import asyncio
import os
import random
import signal
import socket

import msgpack
import pytest
from dynamic.other_jobs import descriptors, info, program, separately, tcp_sockets
from launching import wait_until
from mpi_checks import is_dropped, raises_class

from mpiaio import MPI
from mpiaio.comm.dynamic import ports
from mpiaio.runtime import descriptors as limits
from mpiaio.runtime import handshake, peers
from mpiaiod import wire

world, alone = MPI.COMM_WORLD, MPI.COMM_SELF


def waiting_at(port):
    return len(ports.find(port)._clients)


def test_jobs_find_each_other_and_merge(start_job):
    both = """
        print(other.remote_size, other.allreduce(1))
        with other.Merge(high) as merged:
            assert merged.allgather(high) == [False] * 2 + [True] * 3
        other.Disconnect()
    """
    client = """
        port = world.rank == 2 and MPI.Lookup_name("a ✓", MPI.Info.Create({"timeout": "50"}))
        other, high = world.Connect(f"\\ufeff{port}\\r\\n", root=2), True
    """
    server = """
        port = MPI.Open_port() if world.rank else None
        world.rank and MPI.Publish_name("a ✓", port)
        other, high = world.Accept(port, root=1), False
    """
    jobs = start_job(program(client + both), 3), start_job(program(server + both), 2)
    assert [job.finish().check().lines for job in jobs] == [["2 2"] * 3, ["3 3"] * 2]


@pytest.mark.mpiaio(ranks=2)
def test_bad_ports_fail_on_every_rank():
    port, closed = world.bcast((MPI.Open_port(), MPI.Open_port()) if world.rank == 0 else None)
    assert len(port) < MPI.MAX_PORT_NAME
    assert "MPIAIO_TRANSPORT" in os.environ or not tcp_sockets()
    if world.rank == 0:
        MPI.Close_port(closed)
    rng = random.Random(1)
    cuts = [rng.randrange(len(port)) for _ in range(20)]
    garbled = [port[:cut] + "AB"[port[cut] == "A"] + port[cut + 1 :] for cut in cuts]
    shortened = [port[:cut] for cut in cuts]
    for name in [closed, "", "nonsense ✓", b"\xff", port + "A", *garbled, *shortened]:
        for call in (world.Connect, world.Accept, MPI.Close_port):
            with raises_class(MPI.ERR_PORT):
                call(name)
    forged = ports.address_of(port)._replace(secret=bytes(32)).name
    with raises_class(MPI.ERR_PORT):
        world.Connect(forged)
    with raises_class(MPI.ERR_PORT, "another process"):
        world.Accept(port, root=1)
    for call in (world.Connect, world.Accept):
        with raises_class(MPI.ERR_PORT, "0.1 s"):
            call(port, info(timeout=0.1))
        with raises_class(MPI.ERR_INFO_VALUE, "-1"):
            call(port, info(timeout=-1))
        with pytest.raises(TypeError):
            call(None if world.rank == 0 else port)
    with raises_class(MPI.ERR_ARG, "no-such-interface"):
        MPI.Open_port(info(interface="no-such-interface"))


@pytest.mark.mpiaio(ranks=2)
def test_closing_a_port_ends_those_who_wait():
    if world.rank == 0:
        port, other = MPI.Open_port(), MPI.Open_port()
        world.send(other, 1)
        request = alone.Iaccept(port)
        with raises_class(MPI.ERR_PORT, "both accept and connect"):
            alone.Connect(port)
        wait_until(lambda: waiting_at(other))
        MPI.Close_port(port)
        MPI.Close_port(other)
    else:
        request = alone.Iconnect(world.recv())
    with raises_class(MPI.ERR_PORT, "closed"):
        request.Wait()


def test_client_of_the_same_job_may_finish_without_disconnecting(launch):
    text = """
        port = world.bcast(MPI.Open_port())
        other = (alone.Connect if world.rank else alone.Accept)(port)
        world.rank or other.Disconnect()
    """
    launch(program(text), 2).check()


@pytest.mark.mpiaio(ranks=1, timeout=60)
def test_disconnect_answers_the_living_when_another_rank_has_died():
    port = MPI.Open_port()
    victim = "other = alone.Connect(sys.argv[1]).Merge(False).Connect(sys.argv[2]); input(); die()"
    living = """
        print(own := MPI.Open_port(), flush=True)
        other = alone.Accept(own).Merge(True).Connect(sys.argv[1])
        request = other.issend("unmatched", 0)
        print("sent", flush=True)
        other.Disconnect()
        print(request.Test(), flush=True)
    """
    with separately(living, port) as sender, separately(victim, sender.line(), port) as dying:
        other = alone.Accept(port)
        assert sender.line() == "sent"
        other.Probe(1)
        unread = other.irecv(source=1, tag=7)
        dying.write("\n")
        with raises_class(MPI.ERR_PROC_FAILED, "died"):
            other.Disconnect()
        with raises_class(MPI.ERR_COMM, "disconnected"):
            unread.wait()
        assert sender.line() == "True"


@pytest.mark.mpiaio(ranks=2)
async def test_names():
    mine, theirs = f"name {world.rank}", f"name {1 - world.rank}"
    with raises_class(MPI.ERR_NAME, mine):
        MPI.Lookup_name(mine)
    with raises_class(MPI.ERR_NAME):
        MPI.Lookup_name(mine, info(timeout=0.1))
    with raises_class(MPI.ERR_NAME, "..."):  # quoted in full, it would not fit a frame
        MPI.Lookup_name("\0" * (wire.MAX_FRAME // 3))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(MPI.Ilookup_name(theirs + "?", info(timeout="inf")), 0.05)
    waiting = MPI.Ilookup_name(theirs, info(timeout=30))
    port = MPI.Open_port()
    await MPI.Ipublish_name(mine, port)
    their_port = await waiting
    assert world.sendrecv(port, 1 - world.rank) == their_port
    for call, name, value in [
        (MPI.Publish_name, theirs, port),
        (MPI.Unpublish_name, theirs, their_port),
        (MPI.Unpublish_name, "unknown", port),
    ]:
        with raises_class(MPI.ERR_SERVICE, name):
            call(name, value)
    world.Barrier()
    await MPI.Iunpublish_name(mine, port)
    with raises_class(MPI.ERR_NAME):
        MPI.Lookup_name(mine)


@pytest.mark.mpiaio(ranks=1)
def test_names_and_ports_vanish_with_a_killed_owner():
    text = """
        MPI.Publish_name("doomed", port := MPI.Open_port())
        client = alone.Accept(port)
        if os.fork() == 0:  # which must not keep the port open
            input()
        print("forked", flush=True)
        time.sleep(99)
    """
    with separately(text) as server:
        port = MPI.Lookup_name("doomed", info(timeout=30))
        connected, queued = alone.Connect(port), alone.Iconnect(port)
        server.line()
        server.signal(signal.SIGKILL)
        with raises_class(MPI.ERR_PROC_FAILED, "died"):
            connected.recv(source=0)
        for call in (queued.Wait, lambda: alone.Connect(port)):
            with raises_class(MPI.ERR_PORT):
                call()
        wait_until(lambda: not is_published("doomed"))
        wait_until(lambda: not os.path.exists(ports.address_of(port).path))


def is_published(name):
    try:
        return bool(MPI.Lookup_name(name))
    except MPI.Exception:
        return False


def call_at(port, over_tcp):
    address = ports.address_of(port)
    if over_tcp:
        return socket.create_connection(tuple(address.tcp[0]), timeout=20)
    sock = socket.socket(socket.AF_UNIX)
    sock.settimeout(20)
    sock.connect(address.path)
    return sock


def prove(sock, key, then=b""):
    """Do a client's side of the handshake. Gives the server's hello."""
    sock.sendall(hello := bytes(handshake.HELLO_SIZE))
    answer = sock.recv(100)[: handshake.HELLO_SIZE]
    sock.sendall(key.proof(b"client", hello + answer) + then)
    return answer


@pytest.mark.mpiaio(ranks=2, env={"MPIAIO_ENCRYPT": "0"})  # so that a bad request is parsed
def test_bad_clients_do_not_disturb_accept():
    if world.rank == 1:
        for _ in range(2):
            alone.Connect(world.recv()).Disconnect()
        return
    port = MPI.Open_port(info(interface="lo"))
    right = ports.address_of(port).key
    member = ["not UTF-8: \udcff", *peers.export_self(on_tcp=False)[1:]]
    misnamed = msgpack.packb([[member], False], unicode_errors="surrogateescape")
    for over_tcp in (False, True):
        request = alone.Iaccept(port)
        silent = [call_at(port, over_tcp) for _ in range(limits.most_unauthenticated() + 1)]
        if over_tcp:
            assert is_dropped(silent[0])
        for key, words in [
            (handshake.Key(bytes(32), b"port"), b""),
            (right, b"\xff" * 8),
            (right, b"\0\0\0\1\xc1"),
            (right, b"\0\0\0\4\x92\x91\x01\xc2"),
            (right, len(misnamed).to_bytes(4) + misnamed),
        ]:
            with call_at(port, over_tcp) as sock:
                prove(sock, key, words)
                assert is_dropped(sock)
        with call_at(port, over_tcp) as garbage, call_at(port, over_tcp) as half:
            garbage.sendall(random.Random(2).randbytes(1000))
            assert is_dropped(garbage)
            prove(half, right)
            half.sendall(b"\0\0\1\0half")
            assert not request.Test()
            world.send(port, 1)
            request.wait().Disconnect()
        for sock in silent:
            sock.close()


@pytest.mark.mpiaio(ranks=1)
def test_crowd_of_this_user_is_not_turned_away():
    port = MPI.Open_port()
    crowd = [call_at(port, over_tcp=False) for _ in range(limits.most_unauthenticated() + 10)]
    for sock in reversed(crowd):  # so all are in their handshake at once
        with sock:
            assert prove(sock, ports.address_of(port).key), "the server has hung up"


@pytest.mark.mpiaio(ranks=1)
def test_stopped_and_killed_clients_hold_up_nobody():
    port = MPI.Open_port()
    text = "input(); alone.Connect(sys.argv[1]).send(os.getpid(), 0)"
    with separately(text, port) as a, separately(text, port) as b, separately(text, port) as c:
        for count, client in enumerate((a, b, c), 1):
            client.write("\n")
            wait_until(lambda count=count: waiting_at(port) == count, 30)
        a.signal(signal.SIGSTOP)
        b.close()
        first, second = alone.Accept(port), alone.Accept(port)
        assert second.recv(source=0) == c.pid
        a.signal(signal.SIGCONT)
        assert first.recv(source=0) == a.pid


@pytest.mark.mpiaio(ranks=1)
def test_another_user_is_turned_away(monkeypatch):
    port = MPI.Open_port()
    monkeypatch.setattr("mpiaiod.unix_sockets.peer_uid", lambda sock: os.geteuid() + 1)
    with call_at(port, over_tcp=False) as sock:
        assert sock.recv(1) == b""
    with raises_class(MPI.ERR_PORT, "belongs to user"):
        alone.Connect(port)


@pytest.mark.mpiaio(ranks=1)
def test_join_leaves_the_socket_as_it_was():
    text = """
        import socket
        with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as sock:
            other = MPI.Comm.Join(sock.fileno())
            sock.sendall(b"after")
        other.Merge().allreduce(2)
        other.Disconnect()
    """
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        separately(text, server.getsockname()[1]) as process,
        server.accept()[0] as sock,
    ):
        other = MPI.Comm.Ijoin(sock.fileno()).wait()
        assert os.get_blocking(sock.fileno())
        assert sock.recv(100) == b"after"
        assert other.Merge().allreduce(1) == 3
        other.Disconnect()
        process.finish().check()


@pytest.mark.mpiaio(ranks=1)
def test_join_refuses_what_it_cannot_use():
    def count_sockets():
        return sum(name.startswith(("socket:", os.devnull)) for name in descriptors())

    peers.export_peers([])  # from now on it listens for other jobs
    before = count_sockets()
    with open(os.devnull) as file, socket.socket() as unconnected:
        for fd in (-1, 9999, file.fileno(), unconnected.fileno()):
            with raises_class(MPI.ERR_ARG, f"descriptor {fd}"):
                MPI.Comm.Join(fd)
    for error_class, act in [
        (MPI.ERR_PROC_FAILED, lambda sock: sock.close()),
        (MPI.ERR_OTHER, lambda sock: sock.sendall(b"hi")),
        (MPI.ERR_ARG, lambda sock: MPI.Comm.Ijoin(sock.fileno())),
    ]:
        ours, theirs = socket.socketpair()
        with ours, theirs, raises_class(error_class):
            act(theirs)
            MPI.Comm.Join(ours.fileno())
    wait_until(lambda: count_sockets() == before)
