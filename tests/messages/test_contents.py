"""Messages between arrays that differ in what they hold, or that overlap."""

import asyncio
import inspect
import random
import weakref

import numpy as np
import pytest
from mpi_checks import raises_class

from mpiaio import MPI


def _persistent(request):
    request.Start()
    request.Wait()


def _partitioned_send(comm, buf):
    request = comm.Psend_init(buf, 2, 1, 0)
    request.Start()
    request.Pready_list([0, 1])
    request.Wait()


FORMS = [
    (lambda c, a: c.Send(a, 1), lambda c, a: c.Recv(a, 0)),
    (lambda c, a: c.Ssend(a, 1), lambda c, a: c.Irecv(a).Wait()),
    (lambda c, a: c.Bsend(a, 1), lambda c, a: c.Mprobe().Recv(a)),
    (lambda c, a: _persistent(c.Send_init(a, 1)), lambda c, a: _persistent(c.Recv_init(a))),
    (
        lambda c, a: c.Sendrecv_replace(a, 1, source=MPI.PROC_NULL),
        lambda c, a: c.Sendrecv_replace(a, MPI.PROC_NULL),
    ),
    (_partitioned_send, lambda c, a: _persistent(c.Precv_init(a, 2, 0, 0))),
]


@pytest.mark.mpiaio(ranks=2)
def test_every_form_of_receive_refuses_other_elements_or_another_order():
    comm = MPI.COMM_WORLD
    MPI.Attach_buffer(MPI.BUFFER_AUTOMATIC)
    for send, receive in FORMS:
        for shape in ((2, 3), (400, 300)):
            sent = np.arange(np.prod(shape)).reshape(shape)
            for wrong, words in [
                (np.zeros(shape), ("int64", "float64")),
                (np.zeros(shape, "c16"), ("int64", "complex128")),
                (np.zeros(shape, "i8", order="F"), ("C order", "Fortran order")),
            ]:
                if comm.rank == 0:
                    send(comm, sent)
                    send(comm, sent)
                    continue
                with raises_class(MPI.ERR_TYPE) as caught:
                    receive(comm, wrong)
                assert all(word in str(caught.value) for word in ("rank 0", "rank 1", *words))
                assert not wrong.any()
                receive(comm, right := np.zeros_like(sent))
                assert np.array_equal(right, sent)
    MPI.Detach_buffer()


@pytest.mark.mpiaio(ranks=2)
def test_a_narrower_type_is_not_taken_for_a_short_buffer():
    comm = MPI.COMM_WORLD
    for send, receive in FORMS[:2] + FORMS[3:]:
        if comm.rank == 0:
            send(comm, np.ones(4))
        else:
            with raises_class(MPI.ERR_TYPE, "float32"):
                receive(comm, np.zeros(4, "f4"))


@pytest.mark.mpiaio(ranks=2)
def test_sendrecv_with_buffers_that_overlap():
    comm = MPI.COMM_WORLD
    peer = 1 - comm.rank
    for length in (4, 3000, 600_000):
        for sent, received in [np.s_[:, :], np.s_[:-1, 1:], np.s_[1:, :-1], np.s_[:-2:2, 2::2]]:
            data, theirs = (np.arange(length) + rank * 10**6 for rank in (comm.rank, peer))
            if comm.rank:
                comm.Probe(peer)  # so that its receive completes before its send begins
            comm.Sendrecv(data[sent], peer, 0, data[received], peer)
            assert np.array_equal(data[received], theirs[sent])


@pytest.mark.mpiaio(ranks=2)
def test_a_receive_does_not_change_what_a_pending_send_delivers():
    comm = MPI.COMM_WORLD
    for peer in (1 - comm.rank, comm.rank):
        for length in (4, 3000, 600_000):
            for sent, received in [np.s_[:, :], np.s_[:-1, 1:], np.s_[:-2:2, 2::2]]:
                data, theirs = (np.arange(length) + rank * 10**6 for rank in (comm.rank, peer))
                send = comm.Issend(data[sent], peer)
                if peer < comm.rank:  # so that the peer's receive is over before this one begins
                    comm.recv(source=peer, tag=1)
                comm.Recv(data[received], peer, 0)
                if peer > comm.rank:
                    comm.send(None, peer, 1)
                send.Wait()
                assert np.array_equal(data[received], theirs[sent])


@pytest.mark.mpiaio(ranks=1)
def test_random_pending_sends_keep_their_values():
    comm, rng = MPI.COMM_WORLD, random.Random(4)
    data, pending = np.arange(4000), {}

    def view():
        return data[rng.randrange(4000) :: rng.choice([1, 1, 2, -3])][: rng.randint(1, 200)]

    for tag in range(1, 3000):
        outgoing, incoming = view(), view()
        pending[tag] = comm.Issend(outgoing, 0, tag), outgoing.copy()
        if rng.random() < 0.1:
            comm.Sendrecv(np.full(len(incoming), -tag), 0, 0, incoming, 0, 0)
        while pending and rng.random() < 0.45:
            request, expected = pending.pop(chosen := rng.choice(list(pending)))
            comm.Recv(got := np.zeros_like(expected), 0, chosen)
            request.Wait()
            assert np.array_equal(got, expected)
    assert len(pending) > 100
    for tag, (_, expected) in pending.items():
        comm.Recv(got := np.zeros_like(expected), 0, tag)
        assert np.array_equal(got, expected)


@pytest.mark.mpiaio(ranks=1)
def test_a_send_to_a_posted_receive_that_overlaps_it_in_one_process():
    comm = MPI.COMM_WORLD
    for length in (4, 300, 3000, 600_000):
        for sent, received in [np.s_[:-1, 1:], np.s_[1:, :-1], np.s_[:-2:2, 2::2], np.s_[::-1, :]]:
            data = np.arange(length)
            receive = comm.Irecv(data[received], 0)
            comm.Send(data[sent], 0)
            receive.Wait()
            assert np.array_equal(data[received], np.arange(length)[sent])


@pytest.mark.mpiaio(ranks=1)
def test_a_receive_does_not_release_a_pending_sends_array():
    """Its destructor could run Python, and so let another thread into the engine's step."""
    comm, data = MPI.COMM_WORLD, np.arange(4)
    view = data[:]
    send, kept = comm.Issend(view, 0, 1), weakref.ref(view)
    del view
    comm.Sendrecv(np.zeros_like(data), 0, 0, data, 0, 0)
    assert kept() is not None
    comm.Recv(np.zeros_like(data), 0, 1)
    send.Wait()
    assert kept() is None


@pytest.mark.mpiaio(ranks=2)
def test_a_send_from_the_buffer_of_an_earlier_receive_has_the_old_values_or_raises():
    comm = MPI.COMM_WORLD
    peer = 1 - comm.rank
    for length in (4, 3000, 600_000):
        for view in (np.s_[:], np.s_[::2]):
            data, theirs = ((np.arange(length) + rank)[view] for rank in (comm.rank, peer))
            own = data.copy()
            receive = comm.Irecv(data, peer)
            comm.Barrier()
            try:
                send = comm.Isend(data, peer)
            except MPI.Exception as error:
                assert error.Get_error_class() == MPI.ERR_BUFFER
                send = comm.Isend(own, peer)
            MPI.Request.Waitall([receive, send])
            assert np.array_equal(data, theirs)


async def test_a_received_buffer_can_be_sent_once_the_program_knows_of_it():
    comm, data = MPI.COMM_SELF, np.zeros(4)

    async def by_callback(request):
        request.add_done_callback(lambda _: arrived.set())
        await arrived.wait()

    arrived = asyncio.Event()
    for learn in (
        MPI.Request.Wait,
        MPI.Request.Test,
        MPI.Request.Get_status,
        MPI.Request.Free,
        MPI.Request.done,
        lambda request: request.status,
        lambda request: MPI.Request.Get_status_some([request]),
        lambda request: request,
        lambda request: asyncio.wait([request]),
        asyncio.gather,
        by_callback,
    ):
        comm.Send(np.ones(2), 0)
        request = comm.Irecv(data, 0)
        with raises_class(MPI.ERR_BUFFER, "has overwritten it"):
            comm.Send(data[1:], 0)
        comm.Sendrecv(data[2:], 0, recvbuf=np.zeros(2))  # the message did not reach so far
        if inspect.isawaitable(learnt := learn(request)):
            await learnt
        comm.Sendrecv(data, 0, recvbuf=(passed_on := np.zeros(4)))
        assert passed_on.tolist() == [1, 1, 0, 0]
