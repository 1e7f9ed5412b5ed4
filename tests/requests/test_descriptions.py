"""What requests and their errors say: `repr`, the sender of an object, and the need for asyncio."""

import numpy as np
import pytest

import mpiaio
from mpiaio import MPI

world = MPI.COMM_WORLD


def check_reprs(path):
    peer, array = 1 - world.rank, np.zeros(2)
    receive = world.irecv(tag=7)
    assert repr(receive) == "<MPI.Request irecv(source=ANY_SOURCE, tag=7) pending>"
    world.Barrier()
    send = world.isend(None, peer, 7)
    MPI.Request.waitall([send, receive])
    assert repr(send) == f"<MPI.Request isend(dest={peer}, tag=7) complete>"
    assert repr(receive).endswith(f"(source=ANY_SOURCE, tag=7) complete: source={peer}, tag=7>")

    receive = world.Irecv(array, peer)
    receive.cancel()
    assert repr(receive) == f"<MPI.Request Irecv(source={peer}, tag=ANY_TAG) cancelled>"
    world.Barrier()

    file = MPI.File.Open(world, path, MPI.MODE_RDWR | MPI.MODE_CREATE)
    win = MPI.Win.Allocate(array.nbytes, comm=world)
    both = f"dest={peer}, sendtag=1, source={peer}, recvtag=1"
    for text, start in {
        "Issend(dest=PROC_NULL, tag=3)": lambda: world.Issend(array, MPI.PROC_NULL, 3),
        "Irecv(source=PROC_NULL)": lambda: world.Irecv(array, MPI.PROC_NULL),
        f"isendrecv({both})": lambda: world.isendrecv(bytes(1 << 17), peer, 1, None, peer, 1),
        f"Isendrecv_replace({both})": lambda: world.Isendrecv_replace(array, peer, 1, peer, 1),
        "Ibcast(root=1)": lambda: world.Ibcast(array, 1),
        "ireduce(root=0)": lambda: world.ireduce(1),
        "iallreduce()": lambda: world.iallreduce(1),
        "Isplit()": world.Isplit,
        "Idup()": lambda: world.Idup()[1],
        f"Ilock(rank={peer})": lambda: win.Ilock(peer),
        f"Rget(target_rank={peer})": lambda: win.Rget(array, peer),
        f"Iunlock(rank={peer})": lambda: win.Iunlock(peer),
        "Iwrite_at()": lambda: file.Iwrite_at(0, array),
    }.items():
        request = start()
        assert f"Request {text} " in repr(request)
        request.Wait()
        assert f"Request {text} complete" in repr(request)
    file.Close()
    win.Free()

    for text, request in {
        f"Send_init(dest={peer}, tag=4)": world.Send_init(array, peer, 4),
        f"Recv_init(source={peer}, tag=4)": world.Recv_init(np.zeros(2), peer, 4),
        "Reduce_init(root=1)": world.Reduce_init(array, np.zeros(2), root=1),
    }.items():
        assert repr(request) == f"<MPI.Prequest {text} inactive>"
        request.Start()
        assert repr(request).startswith((f"<MPI.Prequest {text} p", f"<MPI.Prequest {text} c"))
        request.Wait()
        assert repr(request) == f"<MPI.Prequest {text} inactive>"

    world.Send(array, peer)
    request = world.Irecv(np.zeros(1), peer, 0)
    with pytest.raises(MPI.Exception) as caught:
        request.Wait()
    assert repr(request) == f"<MPI.Request Irecv(source={peer}, tag=0) failed: {caught.value!r}>"


@pytest.mark.mpiaio(ranks=2)
def test_repr_gives_the_call_the_peer_and_the_tag(tmp_path):
    check_reprs(tmp_path / "plain")
    world.Set_errhandler(MPI.Comm.Create_errhandler(lambda *_: None))  # calls now pass the hooks
    check_reprs(tmp_path / "hooked")


class Unreadable:
    def __reduce__(self):
        return int, ("no number",)


@pytest.mark.mpiaio(ranks=2)
def test_an_unpickling_error_names_the_sender():
    def note_of(call, *args):
        with pytest.raises(ValueError, match="no number") as caught:
            call(*args)
        (note,) = caught.value.__notes__
        return note

    async def step(comm):
        await anext(comm.messages())

    peer, bad = 1 - world.rank, Unreadable()
    expected = f"while unpickling the object that rank {peer} sent with tag 3"
    for receive in (
        world.recv,
        lambda: world.irecv().wait(),
        lambda: world.mprobe().recv(),
        lambda: world.mprobe().irecv().wait(),
        lambda: mpiaio.run(step(world)),
    ):
        world.send(bad, peer, 3)
        assert note_of(receive) == expected
    for obj in bad, (bad, bytes(1 << 17)):
        assert note_of(world.sendrecv, obj, peer, 3) == expected
    reverse = world.Split(0, peer)
    assert f"rank {world.rank} (world rank {peer})" in note_of(reverse.sendrecv, bad, world.rank)

    own, ring = bad if world.rank else None, world.Create_graph([1, 2], [1, 0])
    expected = "while unpickling the object that rank 1 sent in a collective call"
    assert note_of(world.bcast, own, 1) == note_of(world.scatter, [own] * 2, 1) == expected
    assert note_of(world.iallgather(own).wait) == note_of(world.alltoall, [own] * 2) == expected
    for call in world.gather, ring.neighbor_allgather:
        if world.rank == 0:
            assert note_of(call, own) == expected
        else:
            call(own)
    assert "reduction" in note_of(world.allreduce, own)


@pytest.mark.mpiaio(ranks=1)
def test_another_runner_is_told_that_asyncio_is_needed():
    async def main(request):
        return await request

    receive = world.irecv()
    for request in receive, world.isend("kept", 0, 1), receive, world.Isplit():
        with pytest.raises(RuntimeError, match="needs asyncio"):
            main(request).send(None)
    assert mpiaio.run(main(receive)) == "kept"
    with pytest.raises(RuntimeError, match="needs asyncio"):
        main(world.irecv()).send(None)
