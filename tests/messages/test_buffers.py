"""Point-to-point calls for buffers: modes, sizes, probes and bad arguments."""

import gc
import time
from types import SimpleNamespace

import numpy as np
import pytest
from mpi_checks import raises_class

from mpiaio import MPI

world = MPI.COMM_WORLD

# Around each boundary: a slot's inline part, a fragment, the eager limit, a ring, a TCP frame.
SIZES = [0, 1, 80, 81, 4096, 32768, 32769, 65536, 65537, 300_001, (2 << 20) + 1, 5 << 20]


def pattern(size, seed):
    return np.random.default_rng([size, seed]).integers(0, 256, size, "u1")


@pytest.mark.mpiaio(ranks=3)
def test_each_mode_carries_each_size_to_a_peer_and_to_itself():
    MPI.Attach_buffer(MPI.BUFFER_AUTOMATIC)
    for shift in (0, 1):
        dest, source = (world.rank + shift) % 3, (world.rank - shift) % 3
        for size in SIZES:
            for send in (world.Isend, world.Issend, world.Ibsend, world.Irsend):
                for posted_first in (True, False):
                    into, status = np.full(size + 3, 7, "u1"), MPI.Status()
                    receive = world.Irecv(into, source, 5) if posted_first else None
                    world.Barrier()
                    sent = send(pattern(size, world.rank), dest, 5)
                    if not posted_first:
                        world.Probe(source, 5)
                        receive = world.Irecv(into)
                    receive.Wait(status)
                    sent.Wait()
                    assert (status.source, status.tag, status.Get_count()) == (source, 5, size)
                    assert np.array_equal(into, np.append(pattern(size, source), [7, 7, 7]))
    assert MPI.Detach_buffer() is MPI.BUFFER_AUTOMATIC


@pytest.mark.mpiaio(ranks=2)
def test_blocking_modes_and_strided_views():
    MPI.Attach_buffer(bytearray(1 << 20))
    for send in (world.Send, world.Ssend, world.Bsend, world.Rsend):
        for count in (3, 100_001):
            data = np.arange(2 * count, dtype="i4")
            if world.rank == 0:
                send(data[::2], 1)
                MPI.Flush_buffer()
            else:
                into = np.zeros(3 * count, "i4")
                world.Recv(into[::-3], 0)
                assert np.array_equal(into[::-3], data[::2])
                assert into.sum() == data[::2].sum()


@pytest.mark.mpiaio(ranks=2)
def test_a_synchronous_send_waits_for_its_receive():
    if world.rank == 0:
        request = world.Issend(b"x", 1)
        world.Barrier()
        time.sleep(0.05)
        assert not request.Test()
        world.Barrier()
        request.Wait()
    else:
        world.Barrier()
        world.Barrier()
        world.Recv(bytearray(1), 0)


@pytest.mark.mpiaio(ranks=2)
def test_a_buffered_send_needs_room():
    peer, large = 1 - world.rank, np.zeros(100_000, "u1")
    with raises_class(MPI.ERR_BUFFER, "Attach_buffer"):
        world.Bsend(b"x", peer)
    buffer = bytearray(large.nbytes + MPI.BSEND_OVERHEAD)
    world.Attach_buffer(buffer)
    world.Bsend(large, peer)
    large[:] = 1
    with raises_class(MPI.ERR_BUFFER, "0 free"):
        world.Bsend(b"x", peer)
    world.Barrier()
    detached = world.Idetach_buffer()
    world.Recv(large, peer)
    assert not large.any()
    assert detached.wait() is buffer
    methods = {name: getattr(large, name) for name in ("__dlpack__", "__dlpack_device__")}
    world.Attach_buffer(SimpleNamespace(**methods))
    world.Bsend(b"x", peer)
    world.Recv(bytearray(1), peer)
    world.Detach_buffer()


@pytest.mark.mpiaio(ranks=3)
def test_sendrecv_and_its_replace_form_go_round_a_ring():
    right, left = (world.rank + 1) % 3, (world.rank - 1) % 3
    for size in SIZES:
        mine, status = pattern(size, world.rank), MPI.Status()
        into = np.zeros_like(mine)
        world.Sendrecv(mine, right, 1, into, left, 1, status)
        assert np.array_equal(into, pattern(size, left))
        assert (status.source, status.count) == (left, size)
        world.Sendrecv_replace(mine, right, 2, left, 2)
        world.Isendrecv_replace(mine, right, 2, left, 2).Wait()
        assert np.array_equal(mine, pattern(size, right))


@pytest.mark.mpiaio(ranks=2)
def test_persistent_requests_see_the_buffer_at_each_start():
    peer, out, into = 1 - world.rank, np.zeros(50_000), np.zeros(50_000)
    MPI.Attach_buffer(None)
    for init in (world.Send_init, world.Ssend_init, world.Bsend_init, world.Rsend_init):
        requests = [world.Recv_init(into, peer), init(out, peer)]
        for step in range(3):
            out[:] = step + world.rank
            MPI.Prequest.Startall(requests)
            with raises_class(MPI.ERR_REQUEST, "still active"):
                requests[0].Start()
            MPI.Request.Waitall(requests)
            assert (into == step + peer).all()
            assert all(requests)
        for request in requests:
            request.Free()
        assert not any(requests)


@pytest.mark.mpiaio(ranks=2)
def test_partitions_arrive_one_by_one_in_another_division():
    data = np.zeros(120_000)
    if world.rank == 0:
        request = world.Psend_init(data, 4, 1, tag=3)
    else:
        request = world.Precv_init(data, 2, 0, tag=3)
    for step in (1, 2):
        request.Start()
        if world.rank == 0:
            data[:] = step
            request.Pready_range(2, 3)
            with raises_class(MPI.ERR_ARG, "ready already"):
                request.Pready(3)
            world.Barrier()
            request.Pready_list([1, 0])
        else:
            while not request.Parrived(1):
                pass
            assert not request.Parrived(0)
            assert (data[60_000:] == step).all()
            world.Barrier()
        request.Wait()
        assert (data == step).all()


@pytest.mark.mpiaio(ranks=2)
@pytest.mark.parametrize("kind", ["intra", "inter"])
def test_a_dropped_partitioned_request_does_not_affect_later_ones(kind):
    other = 1 - world.rank
    if kind == "intra":
        comm, turns = world, [(0, 1), (1, 0), (0, 0), (1, 1), (0, 1)]
    else:
        comm, turns = MPI.COMM_SELF.Create_intercomm(0, world, other), [(0, 1), (1, 0), (0, 1)]
    for turn, (source, dest) in enumerate(turns):
        if world.rank == source:
            with comm.Psend_init(np.full(4, turn), 2, 0 if comm.is_inter else dest) as request:
                request.Start()
                request.Pready_range(0, 1)
                request.Wait()
        request = None
        gc.collect()
        world.Barrier()  # the partitions arrive before their receive is set up
        if world.rank == dest:
            data = np.full(4, -1)
            with comm.Precv_init(data, 2, 0 if comm.is_inter else source, 0) as request:
                request.Start()
                request.Wait()
            assert (data == turn).all()


@pytest.mark.mpiaio(ranks=2)
def test_a_matched_probe_sets_its_message_aside():
    if world.rank == 0:
        world.Send(b"first", 1, 1)
        world.Send(b"second", 1, 1)
        world.Send(pattern(200_000, 0), 1, 2)
        return
    status = MPI.Status()
    message = world.Mprobe(0, 1, status)
    assert status.count == 5
    world.Recv(second := bytearray(6), 0, 1)
    message.Recv(first := bytearray(5))
    assert (first, second, message) == (b"first", b"second", MPI.MESSAGE_NULL)
    while (message := world.Improbe(0, 2)) is None:
        pass
    assert not world.Iprobe()
    message.Irecv(large := np.zeros(200_000, "u1")).Wait()
    assert np.array_equal(large, pattern(200_000, 0))


@pytest.mark.mpiaio(ranks=1)
def test_proc_null_completes_at_once():
    status, into = MPI.Status(), bytearray(b"kept")
    world.Send(b"x", MPI.PROC_NULL)
    world.Recv(into, MPI.PROC_NULL, status=status)
    assert (into, status.source, status.tag, status.count) == (b"kept", MPI.PROC_NULL, -1, 0)
    assert world.Iprobe(MPI.PROC_NULL)
    assert world.Mprobe(MPI.PROC_NULL) == MPI.MESSAGE_NO_PROC
    assert world.sendrecv(1, MPI.PROC_NULL, source=MPI.PROC_NULL) is None


@pytest.mark.mpiaio(ranks=2)
def test_bad_arguments_name_the_value_and_leave_the_communicator_usable():
    data, peer = np.zeros(4), 1 - world.rank
    for call in (world.Send, world.Isend, world.Recv, world.Irecv, world.Send_init):
        for rank in (2, -7, 2**40):
            with raises_class(MPI.ERR_RANK, str(rank)):
                call(data, rank)
        for tag in (-5, 2**31):
            with raises_class(MPI.ERR_TAG, str(tag)):
                call(data, peer, tag)
        with raises_class(MPI.ERR_COUNT, "-3"):
            call([data, -3, MPI.DOUBLE], peer)
    with raises_class(MPI.ERR_RANK):
        world.Send(data, MPI.ANY_SOURCE)
    with raises_class(MPI.ERR_TAG):
        world.Sendrecv(data, peer, MPI.ANY_TAG, data, peer)
    with raises_class(MPI.ERR_COMM):
        MPI.COMM_NULL.Send(data, 0)
    assert world.sendrecv(world.rank, peer, 2**31 - 1, recvtag=2**31 - 1) == peer


@pytest.mark.mpiaio(ranks=2)
def test_a_truncated_receive_writes_nothing_past_its_buffer():
    for size in SIZES[2:]:
        if world.rank == 0:
            world.Send(pattern(size, 0), 1)
            continue
        into, status = np.zeros(size, "u1"), MPI.Status()
        with raises_class(MPI.ERR_TRUNCATE, str(size)):
            world.Recv(into[:70], 0, status=status)
        assert np.array_equal(into[:70], pattern(size, 0)[:70])
        assert not into[70:].any()
        assert status.error == MPI.ERR_TRUNCATE
    assert world.allreduce(1) == 2


@pytest.mark.mpiaio(ranks=2)
def test_an_unmatched_send_can_be_cancelled():
    if world.rank == 0:
        request, status = world.Issend(b"never", 1, 1), MPI.Status()
        request.Cancel()
        request.Wait(status)
        assert status.Is_cancelled()
        world.Send(b"after", 1, 1)
    world.Barrier()
    if world.rank == 1:
        world.Recv(into := bytearray(5), 0, 1)
        assert into == b"after"
