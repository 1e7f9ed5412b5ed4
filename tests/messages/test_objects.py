"""Point-to-point calls for Python objects."""

import json
import pickle
import weakref

import numpy as np
import pytest

from mpiaio import MPI

world = MPI.COMM_WORLD


def read_only(array):
    array.flags.writeable = False
    return array


def arrays():
    return {
        "small": np.arange(5),
        "large": np.arange(300_000.0),
        "odd": np.arange(70_001, dtype="u1"),
        "fortran": np.asfortranarray(np.arange(40_000).reshape(200, 200)),
        "strided": np.arange(100_000)[::3],
        "small read-only": read_only(np.arange(5)),
        "large read-only": read_only(np.arange(100_000)),
    }


@pytest.mark.mpiaio(ranks=2)
def test_received_arrays_are_equal_aligned_and_writable():
    MPI.Attach_buffer(None)
    blocking = [world.send, world.ssend, world.bsend]
    started = [lambda *a, s=s: s(*a).wait() for s in (world.isend, world.issend, world.ibsend)]
    for send in blocking + started:
        for sent in [arrays(), *({name: array} for name, array in arrays().items())]:
            if world.rank == 0:
                send(sent, 1)
                continue
            got = world.irecv(source=0).wait()
            np.testing.assert_equal(got, sent)
            assert all(array.flags.writeable and array.flags.aligned for array in got.values())
    MPI.Detach_buffer()


@pytest.mark.mpiaio(ranks=2)
def test_a_nonblocking_send_takes_its_snapshot_at_the_call():
    if world.rank == 0:
        value = {"field": np.zeros(500_000), "list": [1]}
        request = world.isend(value, 1)
        value["field"][:] = 1
        value["list"].clear()
        world.Barrier()
        request.wait()
    else:
        world.Barrier()
        got = world.recv(source=0)
        assert got["list"] == [1]
        assert not got["field"].any()


@pytest.mark.mpiaio(ranks=2)
def test_an_object_message_can_be_received_as_bytes_or_after_a_matched_probe():
    for sent in ("text", np.arange(100_000)):
        if world.rank == 0:
            world.send(sent, 1)
            world.send(sent, 1)
            world.Send(pickle.dumps(sent), 1)
            continue
        world.probe(0, status=(status := MPI.Status()))
        world.Recv(raw := bytearray(status.count), 0)
        np.testing.assert_equal(MPI.pickle.loads(raw), sent)
        np.testing.assert_equal(world.mprobe(0).recv(), sent)
        np.testing.assert_equal(world.recv(source=0), sent)


@pytest.mark.mpiaio(ranks=2)
def test_another_serializer():
    MPI.pickle.__init__(lambda obj: json.dumps(obj).encode(), lambda data: json.loads(bytes(data)))
    assert world.sendrecv((1, world.rank), 1 - world.rank) == [1, 1 - world.rank]
    MPI.pickle.__init__()
    assert world.sendrecv((1, 2), 1 - world.rank) == (1, 2)


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


@pytest.mark.mpiaio(ranks=2)
def test_pickling_errors_reach_the_caller_and_spare_later_messages():
    peer = 1 - world.rank
    with pytest.raises((pickle.PicklingError, AttributeError)):
        world.send(lambda: None, peer)
    world.send(Unloadable(), peer)
    world.send("next", peer)
    with pytest.raises(ValueError, match="not a number"):
        world.recv(source=peer)
    assert world.recv(source=peer) == "next"


class Meddler:
    """Runs an action while it is pickled, and arrives as 0."""

    def __init__(self, action):
        self.action = action

    def __reduce__(self):
        self.action()
        return int, ()


@pytest.mark.mpiaio(ranks=1)
def test_pickling_may_itself_send():
    shared = ["shared"]
    inner = Meddler(lambda: world.send([shared, "inner"], 0))
    world.send([shared, inner, shared], 0)
    assert world.recv() == [shared, "inner"]
    assert world.recv() == [shared, 0, shared]


@pytest.mark.mpiaio(ranks=1)
def test_a_value_is_sent_as_it_was_when_its_turn_came():
    for size in (10, 70_000):
        changing = bytearray(size)
        sent = [changing, Meddler(changing.clear), b"x" * size, "y" * size]
        assert world.sendrecv(sent, 0) == [bytearray(size), 0, b"x" * size, "y" * size]


@pytest.mark.mpiaio(ranks=1)
def test_a_send_remembers_nothing_of_earlier_ones():
    for padding in (0, 1000):
        sent = {"before", *range(padding)}
        world.sendrecv(sent, 0)
        with pytest.raises(ZeroDivisionError):
            world.send([sent, np.zeros(100_000), Meddler(lambda: 1 / 0)], 0)
        sent.add("after")
        assert world.sendrecv(sent, 0) == sent
        reference = weakref.ref(sent)
        del sent
        assert reference() is None
