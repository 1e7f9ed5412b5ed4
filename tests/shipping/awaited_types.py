"""For mypy, not to be run. Under --strict, an ignore that is not needed is an error too."""

import asyncio
from pathlib import Path
from typing import Any, assert_type

import numpy as np

import mpiaio
from mpiaio import MPI

comm = MPI.COMM_WORLD
array = np.zeros(4)


async def messages() -> None:
    assert_type(comm.Irecv(array), MPI.Request[MPI.Status])
    assert_type(await comm.Irecv(array), MPI.Status)
    assert_type(await comm.Isend(array, 1), None)
    assert_type(await comm.irecv(), Any)
    assert_type(await comm.Iprobe_wait(), MPI.Status)
    assert_type(await comm.Improbe_wait(), MPI.Message)
    assert_type(await comm.Recv_init(array), MPI.Status)
    assert_type(await comm.iallgather(1), list[Any])
    assert_type(comm.Irecv(array).result(), MPI.Status)


async def constructors() -> None:
    assert_type(await comm.Isplit(), MPI.Comm)
    assert_type(await comm.Idup()[1], MPI.Intracomm)
    assert_type(await comm.Icreate_cart([2, 2]), MPI.Cartcomm)
    assert_type(await comm.Ispawn("worker.py"), MPI.Intercomm)
    assert_type(await comm.Iaccept(await MPI.Ilookup_name("service")), MPI.Intercomm)
    assert_type(await MPI.Win.Iallocate(8), MPI.Win)
    assert_type(await MPI.File.Iopen(comm, "data"), MPI.File)
    async with MPI.File.Iopen(comm, "data") as file:
        assert_type(await file.Iread_at(0, array), MPI.Status)
        assert_type(await file.Iget_size(), int)


async def blocks() -> None:
    async with comm.Isplit() as part, comm.Icreate_cart([2, 2]) as grid:
        assert_type(part, MPI.Comm)
        assert_type(grid, MPI.Cartcomm)
    async with grid.Idup(key=("halo", 1)) as copy, comm.Ishrink() as survivors:
        assert_type(copy, MPI.Cartcomm)
        assert_type(survivors, MPI.Comm)
    async with comm.Ispawn("worker.py") as children, MPI.Win.Iallocate(8) as win:
        assert_type(children, MPI.Intercomm)
        assert_type(win, MPI.Win)
    async with comm.Dup(key="halo") as own:
        assert_type(own, MPI.Intracomm)
    duplicate, request = comm.Idup()
    assert_type(duplicate, MPI.Intracomm)
    assert_type(await request, MPI.Intracomm)
    assert_type(await comm.Idup(), MPI.Intracomm)


async def statuses() -> int:
    async for message, status in comm.messages(tag=7):
        assert_type(message, Any)
        assert_type(status, MPI.Status)
    request = comm.irecv()
    await request
    return request.status.source


def hints() -> None:
    terms = {"timeout": 5, "wdir": Path("work"), "forward_signals": False}
    comm.Spawn("worker.py", info=terms)
    comm.Spawn_multiple(["a.py", "b.py"], info=[{"timeout": 0.5}, MPI.INFO_NULL])
    comm.Set_info({"key": "value"})
    comm.info = {"key": "value"}
    assert_type(comm.info, MPI.Info)


async def with_asyncio() -> int:
    status, size = await asyncio.gather(comm.Irecv(array), MPI.FILE_NULL.Iget_size())
    assert_type(status, MPI.Status)
    assert_type(await asyncio.wait_for(comm.Irecv(array), 1), MPI.Status)
    assert_type(await asyncio.ensure_future(comm.Irecv(array)), MPI.Status)
    for first in asyncio.as_completed([comm.Irecv(array)]):
        assert_type(await first, MPI.Status)
    done, _ = await asyncio.wait([comm.Irecv(array), comm.Irecv(array)])
    assert_type(done.pop().result(), MPI.Status)
    return size


async def mistakes() -> None:
    (await comm.Irecv(array)).sender  # type: ignore[attr-defined]  # noqa: B018
    await comm.Isend(array, "one")  # type: ignore[arg-type]
    await comm.Get_rank()  # type: ignore[misc]
    comm.irecv().status.sender  # type: ignore[union-attr]  # noqa: B018
    comm.Dup(key=0.5)  # type: ignore[arg-type]
    async with comm.irecv():  # type: ignore[attr-defined]
        pass


assert_type(mpiaio.run(with_asyncio()), int)
