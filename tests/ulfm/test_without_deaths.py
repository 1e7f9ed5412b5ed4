"""The calls of ULFM while all ranks live, and revocation."""

import asyncio
import pickle

import numpy as np
import pytest
from mpi_checks import raises_class

from mpiaio import MPI

world = MPI.COMM_WORLD


def halves():
    """An intercommunicator between the even ranks and the odd ones."""
    return world.Split(world.rank % 2).Create_intercomm(0, world, 1 - world.rank % 2)


def test_the_error_code_chooses_the_class():
    for code, cls in [
        (MPI.ERR_PROC_FAILED, MPI.ProcessFailed),
        (MPI.ERR_PROC_FAILED_PENDING, MPI.ProcessFailed),
        (MPI.ERR_REVOKED, MPI.Revoked),
        (MPI.ERR_RANK, MPI.Exception),
    ]:
        error = MPI.Exception(code, "why")
        error.ranks = (3,)
        copy = pickle.loads(pickle.dumps(error))
        assert type(error) is type(copy) is cls and issubclass(cls, MPI.Exception)
        assert (copy.error_class, copy.ranks, str(copy)) == (code, (3,), str(error))
    assert MPI.ProcessFailed().ranks == () and MPI.Revoked() == MPI.ERR_REVOKED


@pytest.mark.mpiaio(ranks=[1, 5])
async def test_agree_and_shrink():
    assert world.Agree(~(1 << world.rank)) == -(1 << world.size)
    assert world.Agree(2**31 - 1) == 2**31 - 1
    flags = [np.array([n if world.rank else 6], "i") for n in range(8)]
    results = await asyncio.gather(*map(world.Iagree, flags))
    assert (
        results == [flag[0] for flag in flags] == [6 & n if world.size > 1 else 6 for n in range(8)]
    )
    assert (world.Get_failed().size, world.Ack_failed(), world.Ack_failed(9)) == (0, 0, 0)
    comm, request = world.Create_cart([world.size]).Ishrink()
    request.Wait()
    assert type(comm) is MPI.Intracomm and comm.Compare(world) == MPI.CONGRUENT
    assert comm.allreduce(1) == world.size


@pytest.mark.mpiaio(ranks=3)
def test_an_intercommunicator_agrees_on_the_other_group_s_flags():
    inter = halves()
    assert inter.Agree([0b0111, 0b1000, 0b1110][world.rank]) == [0b1000, 0b0110][world.rank % 2]
    inter.Revoke()
    assert inter.Shrink().allgather(world.rank) == [[1], [0, 2]][world.rank % 2]


@pytest.mark.mpiaio(ranks=2)
def test_bad_arguments_and_calls_that_differ():
    with pytest.raises(OverflowError, match="C int"):
        world.Agree(2**31)
    with pytest.raises(ValueError, match="8 bytes"):
        world.Iagree(np.zeros(1))
    with pytest.raises(BufferError):
        world.Iagree(b"1234")
    with raises_class(MPI.ERR_ARG, "negative"):
        world.Ack_failed(-1)
    with raises_class(MPI.ERR_COMM):
        MPI.COMM_NULL.Revoke()
    with raises_class(MPI.ERR_NOT_SAME, "Shrink"):
        world.Agree(1) if world.rank else world.Shrink()


@pytest.mark.mpiaio(ranks=3)
async def test_a_revocation_ends_every_kind_of_wait():
    comm = world.Dup()
    child, data = comm.Dup(), np.zeros(1 << 17)
    persistent = comm.Barrier_init()
    window = MPI.Win.Allocate(8, comm=comm)
    parts = comm.Precv_init(np.zeros(2), 2, 0, 3)
    unready, port = comm.Psend_init(np.zeros(2), 2, 0, 4), MPI.Open_port()
    if world.rank:
        persistent.Start(), parts.Start(), unready.Start()
        waits = [
            comm.irecv(source=0),
            comm.Irecv(np.zeros(1), MPI.ANY_SOURCE, 1),
            comm.Iprobe_wait(0, 2),
            comm.Isend(data, 0, 7),
            comm.issend(None, 0, 7),
            comm.Ibarrier(),
            comm.Isplit(),
            MPI.Win.Iallocate(8, comm=comm),
            window.Ifence(),
            persistent,
            parts,
            unready,
            comm.Iaccept(port, root=1),
            comm.Isend(data, 0, 8),
        ]
    else:
        probed = [comm.Mprobe(source, 8) for source in (1, 2)]
    world.Barrier()
    if world.rank:
        for error in await asyncio.gather(*waits, return_exceptions=True):
            assert type(error) is MPI.Revoked
    else:
        comm.Revoke()
    world.Barrier()
    assert comm.Is_revoked() and not (world.Is_revoked() or child.Is_revoked())
    for call in (
        lambda: comm.send(1, 0),
        lambda: comm.Send(data, MPI.PROC_NULL),
        lambda: comm.Recv(data, MPI.PROC_NULL),
        lambda: comm.iprobe(),
        lambda: comm.allreduce(1),
        lambda: comm.Create_group(comm.group),
        lambda: window.Lock(0),
        lambda: comm.Recv(data) if world.rank else probed[0].Recv(data),
        comm.Dup,
    ):
        with pytest.raises(MPI.Revoked):
            call()
    window.Free()
    assert child.allreduce(1) == comm.Shrink().allreduce(1) == 3 and comm.Agree(5) == 5
    with pytest.raises(MPI.Revoked):
        comm.Disconnect()
    assert not comm


@pytest.mark.mpiaio(ranks=2)
def test_a_file_of_a_revoked_communicator_keeps_what_each_rank_writes(tmp_path):
    comm, path = world.Dup(), world.bcast(tmp_path / "data")
    file = MPI.File.Open(comm, path, MPI.MODE_CREATE | MPI.MODE_RDWR)
    world.Barrier()
    if world.rank:
        comm.Revoke()
    with pytest.raises(MPI.Revoked):
        file.Write_at_all(2 + world.rank, b"x")
    file.Write_at(world.rank, b"ab"[world.rank : world.rank + 1])
    file.Close()
    world.Barrier()
    assert path.read_bytes()[:2] == b"ab"


@pytest.mark.mpiaio(ranks=2)
def test_a_revocation_ends_a_loop_that_polls_a_window():
    comm = world.Dup()
    windows = MPI.Win.Allocate(8, comm=comm), MPI.Win.Create(np.zeros(1), comm=comm)
    for window in windows:
        window.Lock_all()
    world.Barrier()
    if world.rank:
        comm.Revoke()
    for window in windows:
        with pytest.raises(MPI.Revoked):
            while True:
                window.Get(np.zeros(1), 1 - world.rank)
                window.Flush(1 - world.rank)
        window.Free()


@pytest.mark.mpiaio(ranks=1)
def test_revoking_one_communicator_of_a_process_leaves_the_others_their_ports():
    comm, port = MPI.COMM_SELF.Dup(), MPI.Open_port()
    request = comm.Iaccept(port)
    comm.Revoke()
    with pytest.raises(MPI.Revoked):
        request.Wait()
    with raises_class(MPI.ERR_PORT, "no client came"):
        MPI.COMM_SELF.Accept(port, MPI.Info.Create({"timeout": "0.05"}))


@pytest.mark.mpiaio(ranks=2)
def test_a_mismatch_of_agreements_names_no_inner_operation():
    with raises_class(MPI.ERR_NOT_SAME) as caught:
        world.Agree(1) if world.rank else world.Shrink()
    text = str(caught.value)
    assert "called Agree" in text and "called Shrink" in text and "op=" not in text


def test_a_deadlock_report_names_no_inner_operation(launch):
    program = """
        from mpiaio import MPI
        world = MPI.COMM_WORLD
        world.Shrink() if world.rank == 0 else MPI.Win.Allocate(8, comm=world)
    """
    report = launch(program, env={"MPIAIO_DEADLOCK_SECONDS": "0.5"}).stderr
    assert "rank 0 waits in Shrink on MPI_COMM_WORLD" in report
    assert "(its inner agreement)" in report and "op=" not in report
