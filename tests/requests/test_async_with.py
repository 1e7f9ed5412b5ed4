"""`async with` on the requests that make handles, and on those handles."""

import asyncio
import contextlib
import inspect
import socket

import numpy as np
import pytest
from mpi_checks import raises_class

from mpiaio import MPI

world = MPI.COMM_WORLD
NEW_FILE = MPI.MODE_RDWR | MPI.MODE_CREATE


def test_every_i_form_that_makes_a_handle_returns_what_async_with_takes():
    found = {
        f"{cls.__name__}.{name}": str(inspect.signature(call).return_annotation)
        for cls in (MPI.Intercomm, MPI.Cartcomm, MPI.Win, MPI.File)
        for name, call in inspect.getmembers(cls, inspect.isroutine)
        if name.startswith("I")
    }
    makers = {name: text for name, text in found.items() if "omm" in text or "Self" in text}
    assert {"Intercomm.Imerge", "Cartcomm.Isub", "Win.Icreate", "File.Iopen"} <= set(makers)
    assert not [n for n, text in makers.items() if not ("HandleReq" in text or "Pending" in text)]


def makers(path):
    return {
        MPI.Intracomm: [
            world.Isplit,
            world.Idup,
            world.Ishrink,
            lambda: world.Icreate(world.group),
        ],
        MPI.Cartcomm: [lambda: world.Icreate_cart([world.size])],
        MPI.Distgraphcomm: [lambda: world.Icreate_dist_graph([], [], [])],
        MPI.Win: [
            lambda: MPI.Win.Iallocate(8, comm=world),
            lambda: MPI.Win.Icreate(np.zeros(1), comm=world),
        ],
        MPI.File: [lambda: MPI.File.Iopen(world, path, NEW_FILE)],
    }


async def close(handle):
    if isinstance(handle, MPI.Comm):
        handle.Free()
    else:
        await (handle.Ifree() if isinstance(handle, MPI.Win) else handle.Iclose())


@pytest.mark.mpiaio(ranks=3)
async def test_the_block_frees_the_handle_however_it_ends(tmp_path):
    for kind, calls in makers(tmp_path / "file").items():
        for call in calls:
            async with call() as handle:
                assert type(handle) is kind and handle.Get_group().size == 3
            assert not handle
            async with await call() as handle:
                assert handle
            assert not handle
            async with call() as handle:
                await close(handle)
            async with call() as handle:
                await close(kind(handle))
            with pytest.raises(ZeroDivisionError):
                async with call() as handle:
                    await world.Ibarrier()  # or a slow rank may find its window revoked
                    raise ZeroDivisionError
            assert not handle
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(None) as limit, call() as handle:
                    await world.Ibarrier()
                    limit.reschedule(0)
                    await asyncio.Event().wait()
            assert not handle

    async with world.Isplit(MPI.UNDEFINED if world.rank else 0) as part:
        assert bool(part) == (world.rank == 0)
    async with world as same:
        assert same is world
    duplicate, request = pair = world.Idup()
    assert isinstance(pair, tuple) and await request is duplicate and world.allreduce(1) == 3
    with raises_class(MPI.ERR_NO_SUCH_FILE):
        async with MPI.File.Iopen(world, tmp_path / "missing"):
            pytest.fail("the block ran")


@pytest.mark.mpiaio(ranks=2)
async def test_one_rank_leaves_alone(tmp_path):
    side = world.Dup()

    # Rank 1 frees its window only once rank 0's loop has run during rank 0's exit.
    async with MPI.Win.Iallocate(8, comm=world):
        if world.rank == 0:
            asyncio.get_running_loop().call_later(0.01, side.send, None, 1)
        else:
            await side.irecv(source=0)

    # Rank 0 raises with a lock, and rank 1, which waits for that lock, is not left waiting.
    with pytest.raises(MPI.Revoked if world.rank else ZeroDivisionError):
        async with MPI.Win.Iallocate(8, comm=world) as win:
            if world.rank == 0:
                await win.Ilock(1)
                side.send(None, 1)
                raise ZeroDivisionError
            side.recv(source=0)
            await win.Ilock(1)
            await win.Ifence()
    assert not win and not world.Is_revoked()

    with raises_class(MPI.ERR_RMA_SYNC):
        async with MPI.Win.Iallocate(8, comm=world) as win:
            await win.Ilock(world.rank)
            await side.Ibarrier()
    assert not win

    # Rank 0 is cancelled while it enters, since rank 1 begins only after that.
    calls = makers(tmp_path / "file")
    for call in world.Isplit, world.Ishrink, calls[MPI.Win][0], calls[MPI.File][0]:
        if world.rank == 1:
            side.recv(source=0)
            with contextlib.suppress(MPI.Revoked):  # as a window is, if this rank is slow
                async with call() as handle:
                    assert handle
            side.send(None, 0)
            continue
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.001), (request := call()):
                pytest.fail("the block ran")
        side.sendrecv(None, 1, source=1)
        handle = await request
        while handle:
            await asyncio.sleep(0.001)


@pytest.mark.mpiaio(ranks=2)
async def test_a_connection_is_disconnected(tmp_path):
    port = world.bcast(MPI.Open_port() if world.rank == 0 else None)
    connect = MPI.COMM_SELF.Iconnect if world.rank else MPI.COMM_SELF.Iaccept

    if world.rank == 0:  # which consumes no client
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.001), connect(port):
                pytest.fail("the block ran")
    world.Barrier()

    # Rank 1's `Disconnect` returns only if rank 0 disconnects too. It begins after rank 0 has left.
    with contextlib.suppress(ZeroDivisionError):
        async with connect(port, {"timeout": 30}) as other:
            assert await other.isendrecv(world.rank, 0, source=0) == 1 - world.rank
            if world.rank == 0:
                raise ZeroDivisionError
            world.recv(source=0)
    assert not other
    if world.rank == 0:
        world.send(None, 1)

    async with connect(port) as other:
        other.Revoke()
    assert not other

    with socket.socket(socket.AF_UNIX) as end:
        if world.rank == 0:
            end.bind(str(tmp_path / "s"))
            end.listen()
        world.Barrier()
        if world.rank == 1:
            end.connect(str(tmp_path / "s"))
        with end if world.rank else end.accept()[0] as stream:
            async with MPI.Comm.Ijoin(stream.fileno()) as other:
                if world.rank == 1:
                    other.Disconnect()
    assert not other


def test_spawned_children_are_disconnected_or_ended(launch):
    program = """
        import asyncio
        import mpiaio
        from mpiaio import MPI

        async def main():
            if parent := MPI.Comm.Get_parent():
                async with parent:
                    await parent.isend(await parent.irecv(source=0), 0)
                return
            try:
                async with asyncio.timeout(0), MPI.COMM_SELF.Ispawn(__file__):
                    print("the block ran")
            except TimeoutError:
                pass
            async with MPI.COMM_SELF.Ispawn(__file__) as children:
                print(await children.isendrecv("echo", 0, source=0))
            print(bool(children), await children.job.wait())

        mpiaio.run(main())
    """
    assert launch(program, 1).check().stdout == "echo\nFalse 0\n"
