"""What somebody on the path between two ranks can see and do."""

import contextlib
import os
import random
import socket
import subprocess
from importlib.util import find_spec

import numpy as np
import pytest
from clusters.needs import need_programs
from connections.pairs import announce, wait_for
from connections.relay import Relay
from launching import wait_until
from mpi_checks import raises_class, unavailable

from mpiaio import MPI
from mpiaio._binding import Tls
from mpiaio.comm.dynamic import ports
from mpiaio.runtime import encryption, handshake, process

world, alone = MPI.COMM_WORLD, MPI.COMM_SELF
WORDS = b"the words of a message"
over_tcp = pytest.mark.mpiaio(
    ranks=2, timeout=60, env={"MPIAIO_TRANSPORT": "tcp", "MPIAIO_ENCRYPT": ""}
)


@pytest.fixture(autouse=True)
def openssl():
    if find_spec("_ssl") is None:
        unavailable("it needs a Python that has OpenSSL")
    try:
        encryption._load()
    except OSError as error:
        unavailable(f"it needs OpenSSL: {error}")


def relay_to_rank_1(is_elsewhere=True):
    """Rank 0's link will lead through the relay, as through a tunnel to another node."""
    peer = process.world_peers()[1]
    card = process.connections().address_vector.card_of(peer)
    relay = Relay(card["tcp"][0])
    card["tcp"] = [relay.address]
    if is_elsewhere:
        peer.node = "elsewhere/0"
    return relay


def receive_first():
    wait_until(lambda: world.Iprobe(0), 30)  # a receive would open a link from this side
    return world.recv(source=0)


@over_tcp
@pytest.mark.parametrize(
    ("is_elsewhere", "settings", "is_clear"),
    [
        (True, ["", ""], False),
        (True, ["0", "0"], True),
        (True, ["0", "1"], False),
        (True, ["", "0"], False),
        (False, ["", ""], True),
        (False, ["1", "1"], False),
    ],
)
def test_a_link_is_in_the_clear_only_if_both_ends_allow_it(
    is_elsewhere, settings, is_clear, tmp_path
):
    os.environ["MPIAIO_ENCRYPT"] = settings[world.rank]
    if world.rank == 1:
        announce(tmp_path, "set")
        world.send(receive_first(), 0)
        return
    wait_for(tmp_path, "set")
    relay = relay_to_rank_1(is_elsewhere)
    world.ssend(WORDS, 1)
    assert world.recv(source=1) == WORDS
    assert (WORDS in relay.to_server, WORDS in relay.to_client) == (is_clear, is_clear)


class Marked:
    """Unpickling it makes a directory."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


PREAMBLE = handshake.HELLO_SIZE + handshake.PROOF_SIZE


def flip(data, index):
    return data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]


def records_in(data):
    while data:
        size = 5 + int.from_bytes(data[3:5])
        yield data[:size]
        data = data[size:]


CHANGES = {
    "flip in the payload": lambda one, two, earlier: flip(one, len(one) - 30) + two,
    "flip in the frame's header": lambda one, two, earlier: flip(one, 8) + two,
    "flip in the record's length": lambda one, two, earlier: flip(one, 4) + two,
    "drop a byte": lambda one, two, earlier: one[:40] + one[41:] + two,
    "drop a record": lambda one, two, earlier: two,
    "reorder": lambda one, two, earlier: two + one,
    "replay": lambda one, two, earlier: (
        list(records_in(earlier.to_server[PREAMBLE:]))[-3] + one + two
    ),
    "reflect": lambda one, two, earlier: (
        list(records_in(earlier.to_client[PREAMBLE:]))[-1] + one + two
    ),
}


@over_tcp
@pytest.mark.parametrize("name", CHANGES)
def test_altered_bytes_close_the_link_before_anything_is_unpickled(name, tmp_path):
    if world.rank == 1:
        world.send(receive_first(), 0)
        with raises_class(MPI.ERR_PROC_FAILED, "TLS has found bytes on its link"):
            world.recv(source=0)
        with raises_class(MPI.ERR_PROC_FAILED):  # so no message is queued either
            world.Iprobe()
        assert os.listdir(tmp_path) == []
        announce(tmp_path, "checked")
        return
    relay, held = relay_to_rank_1(), bytearray()

    def change(data):
        held.extend(data)
        records = list(records_in(bytes(held)))
        return CHANGES[name](*records, relay) if len(records) == 2 else b""

    assert world.sendrecv(WORDS, 1) == WORDS
    relay.change = change
    for path in ("one", "two"):
        world.send(Marked(str(tmp_path / path)), 1)
    wait_for(tmp_path, "checked")
    wait_until(lambda: not process.world_peers()[1].has_links)


@over_tcp
def test_a_whole_connection_cannot_be_replayed():
    if world.rank == 1:
        assert receive_first() == WORDS
        assert world.recv(source=0) == "over"
        return
    address = tuple(
        process.connections().address_vector.card_of(process.world_peers()[1])["tcp"][0]
    )
    relay = relay_to_rank_1()
    world.ssend(WORDS, 1)
    with socket.create_connection(address, 30) as again, contextlib.suppress(ConnectionResetError):
        again.sendall(relay.to_server)
        assert len(again.makefile("rb").read()) == PREAMBLE
    world.ssend("over", 1)


@over_tcp
def test_the_wish_for_encryption_cannot_be_struck_out(tmp_path):
    if world.rank == 0:
        relay = relay_to_rank_1()
        relay.change = lambda hello: hello[:-1] + b"\0"
        with raises_class(MPI.ERR_PROC_FAILED, "another process answers"):
            world.ssend(WORDS, 1)
        assert len(relay.to_server) == handshake.HELLO_SIZE
        announce(tmp_path, "tried")
    wait_for(tmp_path, "tried")


@over_tcp
def test_messages_of_any_size_and_layout_survive_encryption():
    os.environ["MPIAIO_ENCRYPT"] = "1"
    choices = random.Random(20)
    for _ in range(60):
        size = max(
            choices.choice([0, 4096, 16384, 65536, 1 << 17, 3 << 20]) - choices.randrange(70), 0
        )
        steps = [choices.choice([1, 1, 3]) for _ in range(2)]
        data = np.random.default_rng(size).integers(0, 256, (2, size * steps[0]), np.uint8)
        got = np.zeros(size * steps[1], np.uint8)[:: steps[1]]
        world.Sendrecv(data[world.rank, :: steps[0]], 1 - world.rank, recvbuf=got)
        assert np.array_equal(got, data[1 - world.rank, :: steps[0]])


@pytest.mark.mpiaio(ranks=2, timeout=60, env={"MPIAIO_ENCRYPT": ""})
def test_a_port_and_join_do_not_show_the_jobs_secret():
    if world.rank == 1:
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = MPI.Open_port({"interface": "lo"})
            world.send((port, server.getsockname()), 0)
            alone.Accept(port).Disconnect()
            with server.accept()[0] as sock:
                MPI.Comm.Join(sock.fileno()).Disconnect()
        return
    port, place = world.recv(source=1)
    address = ports.address_of(port)
    relays = Relay(address.tcp[0]), Relay(place)
    alone.Connect(address._replace(node="elsewhere/0", tcp=[relays[0].address]).name).Disconnect()
    with socket.create_connection(relays[1].address) as sock:
        MPI.Comm.Join(sock.fileno()).Disconnect()
    for relay in relays:
        assert len(relay.to_server) > 300 and not relay.has_seen(process.job().secret)


@pytest.mark.mpiaio(ranks=1, timeout=60)
def test_tls_refuses_another_key():
    client, server = encryption.new_end(False, bytes(32)), Tls(True, b"x" * 32)
    server.feed(client.handshake()[1])
    with pytest.raises(OSError, match="TLS"):
        server.handshake()


@pytest.mark.mpiaio(ranks=1, timeout=60)
def test_tls_refuses_a_certificate(tmp_path):
    import ssl

    need_programs("openssl")
    pem = tmp_path / "pem"
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=x"]
    subprocess.run(["openssl", *request, "-keyout", pem, "-out", pem], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    context.load_cert_chain(pem)
    client, server = (
        encryption.new_end(False, bytes(32)),
        context.wrap_bio(incoming, outgoing, True),
    )
    incoming.write(client.handshake()[1])
    with pytest.raises(ssl.SSLWantReadError):
        server.do_handshake()
    assert server.cipher()[0] == "TLS_AES_128_GCM_SHA256"
    client.feed(outgoing.read())
    with pytest.raises(OSError, match="TLS"):
        client.handshake()


def test_a_sites_configuration_of_openssl_does_not_break_links(launch, tmp_path):
    (tmp_path / "openssl.cnf").write_text(
        "openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = site\n"
        "[site]\nMaxProtocol = TLSv1.2\nRecordPadding = 512\n"
    )
    settings = {"MPIAIO_TRANSPORT": "tcp", "MPIAIO_ENCRYPT": "1", "OPENSSL_CONF": "openssl.cnf"}
    text = "from mpiaio import MPI; print(MPI.COMM_WORLD.allreduce(1))"
    assert launch(text, env=settings).check().lines == ["2", "2"]


@pytest.mark.mpiaio(ranks=1, timeout=60)
def test_join_refuses_an_echo():
    with socket.create_server(("127.0.0.1", 0)) as server:
        ours, theirs = socket.create_connection(server.getsockname()), server.accept()[0]
    with ours, theirs, raises_class(MPI.ERR_OTHER, "not in a call of Join"):
        request = MPI.Comm.Ijoin(ours.fileno())
        theirs.sendall(theirs.recv(100))
        request.wait()


def test_without_openssl_there_is_an_error_and_no_link_in_the_clear(launch):
    text = """
        import importlib.util
        from mpiaio.runtime import encryption
        importlib.util.find_spec, encryption.SYSTEM_LIBRARIES = lambda name: None, ["libnone.so"]
        from mpiaio import MPI
        print(MPI.COMM_WORLD.allreduce(1))
    """
    result = launch(text, env={"MPIAIO_TRANSPORT": "tcp", "MPIAIO_ENCRYPT": "1"})
    assert (result.status, result.stdout) == (1, "")
    assert "cannot load OpenSSL" in result.stderr and "libnone.so" in result.stderr
    result = launch(text, env={"MPIAIO_TRANSPORT": "tcp", "MPIAIO_ENCRYPT": "0"})
    assert result.check().lines == ["2", "2"]
