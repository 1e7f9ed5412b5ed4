"""`--strict`: each mistake with its message, and correct programs that are left alone."""

import asyncio
import random
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
from launching import LAUNCHER

from mpiaio import MPI
from mpiaio._binding import desc_of
from mpiaio.diagnosis.extents import Extent

EXAMPLES = Path(__file__).parents[2] / "examples"
STRICT = {"MPIAIO_STRICT": "1"}


def here(offset=0):
    return f"test_strict.py:{sys._getframe(1).f_lineno + offset}"


@pytest.mark.mpiaio(ranks=2, env=STRICT)
async def test_mistakes_raise():
    comm = MPI.COMM_WORLD
    other, data = 1 - comm.rank, np.zeros((4, 4))

    request = comm.Isend(data, other)
    time.sleep(0.1)
    assert not request.Test()  # synchronous
    comm.Barrier()
    with pytest.raises(MPI.Exception, match=r"has MPI_DOUBLE .* has MPI_LONG") as caught:
        comm.Recv(np.zeros(16, np.int64), other)
    assert caught.value.error_class == MPI.ERR_TYPE
    request.Wait()

    async def wait(request):
        request.Wait()

    async def waitall(request):
        MPI.Request.Waitall([request])

    for finish in (wait, waitall, lambda request: request, asyncio.gather):
        for early in (True, False):  # before or after the transfer
            request, line = comm.Isend(data[:, 1], other), here()
            data[2, 1] += early
            comm.Barrier()
            comm.Recv(np.zeros(4), other)
            comm.Barrier()
            data[2, 1] += not early
            with pytest.raises(MPI.Exception, match=f"buffer of the Isend at {line} was modified"):
                await finish(request)

    persistent = comm.Send_init(data, other)
    for start in (persistent.Start, lambda: MPI.Prequest.Startall([persistent])):
        start()
        data += 1
        comm.Recv(np.zeros(16), other)
        with pytest.raises(MPI.Exception, match="was modified"):
            persistent.Wait()
    request = comm.Iallreduce(data, np.zeros(16))
    data += 1
    with pytest.raises(MPI.Exception, match=r"the Iallreduce at .* was modified"):
        request.Wait()

    request, line = comm.Irecv(data[:2], other), here()
    for receive in (comm.Irecv, comm.Recv):
        with pytest.raises(MPI.Exception, match=f"{here(1)} overlaps that of the Irecv at {line}"):
            receive(data[:, 3], other)
    with pytest.raises(MPI.Exception, match=r"the Ibcast at .* overlaps"):
        comm.Ibcast(data, other)
    comm.Send(np.ones(8), other)
    request.Wait()

    win = MPI.Win.Allocate(data.nbytes, comm=MPI.COMM_SELF)
    win.Lock(0)
    request = win.Rput(data, 0)
    data += 1
    with pytest.raises(MPI.Exception, match=r"the Rput at .* was modified"):
        await request
    await win.Rput(data, 0)  # it does not inherit that error
    win.Unlock(0)


@pytest.mark.mpiaio(ranks=2, env=STRICT)
async def test_correct_uses_pass():
    comm = MPI.COMM_WORLD
    other, grid = 1 - comm.rank, np.zeros((4, 4))
    for finish in (asyncio.wait, lambda requests: asyncio.gather(*requests)):
        requests = [comm.Irecv(grid[:, column], other, column) for column in (0, 1)]
        time.sleep(0.1 * comm.rank)
        requests += [comm.Isend(grid[:, 2], other, tag) for tag in (0, 1)]
        grid[:, 3] += 1  # between the rows of all three
        await finish(requests)
        grid += 1

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(comm.Irecv(grid, other, 9), 0.01)
    comm.Sendrecv_replace(grid, other, source=other)
    await comm.Isendrecv_replace(grid, other, source=other)
    await comm.Iallreduce(MPI.IN_PLACE, grid)

    pair = [comm.Recv_init(grid[0], other), comm.Send_init(grid[1], other)]
    for _ in range(100):
        MPI.Prequest.Startall(pair)
        MPI.Request.Waitall(pair)
        grid += 1

    request = comm.Isend(grid, other)
    comm.Mprobe(other).Recv([bytearray(128), MPI.BYTE])
    while not request.Get_status():
        pass
    grid += 1
    request.Wait()

    request = comm.Isend(grid, other)
    comm.Recv(np.zeros(16), other)
    while not request.done():
        pass
    grid += 1
    request.Wait()

    request = comm.Isend(grid, other)
    comm.Recv(np.zeros(16), other)
    while not request.done():
        pass
    assert request.exception() is None  # all that a failing `gather` asks, from Python 3.12 on

    win = MPI.Win.Allocate(grid.nbytes, comm=comm)
    win.Lock(other)
    request = win.Rput(grid, other)
    win.Unlock(other)
    grid += 1
    request.Wait()
    win.Free()


def program(text):
    start = "import time\nfrom mpiaio import MPI\ncomm = MPI.COMM_WORLD\n"
    return start + textwrap.dedent(text).lstrip("\n")


LEFT_OVER = {
    "requests": (
        """
        if comm.rank == 0:
            comm.irecv(source=1)
            comm.isend(1, 1, tag=4)
        comm.Barrier()
        MPI.Finalize() if comm.rank == 0 else time.sleep(60)
        """,
        [
            "unfinished request: the irecv at script0.py:5",
            "unfinished request: the isend at script0.py:6",
            "unmatched message: rank 1 has not received the isend at script0.py:6, with tag 4",
        ],
    ),
    "a blocking send": (
        "comm.rank or comm.send(1, 1, tag=4)",
        ["unmatched message: rank 1 has not received the send at script0.py:4, with tag 4"],
    ),
    "buffered sends both ways": (
        "MPI.Attach_buffer(MPI.BUFFER_AUTOMATIC); comm.bsend(1, 1 - comm.rank, tag=4)",
        ["unmatched message", "has not received the bsend at script0.py:4, with tag 4"],
    ),
    "reliance on buffering": (
        "comm.send(1, 1 - comm.rank); comm.recv()",
        ["deadlock", "every send waits", "rank 0 waits in send at script0.py:4: send to rank 1"],
    ),
}


@pytest.mark.parametrize("name", LEFT_OVER)
def test_what_is_left_over_fails_the_job(launch, name):
    text, expected = LEFT_OVER[name]
    result = launch(program(text), options=["--strict"], env={"MPIAIO_DEADLOCK_SECONDS": "0.5"})
    assert result.status == 1
    for words in expected:
        assert words in result.stderr


def test_late_receiver_of_buffered_and_freed_sends_passes(launch):
    text = """
        if comm.rank == 0:
            MPI.Attach_buffer(MPI.BUFFER_AUTOMATIC)
            comm.bsend(bytes(1 << 22), 1)
            comm.isend(2, 1).Free()
        else:
            time.sleep(1)
            print(len(comm.recv()), comm.recv())
    """
    result = launch(program(text), options=["--strict"]).check()
    assert (result.stdout, result.stderr) == ("4194304 2\n", "")


def test_overlap_agrees_with_numpy():
    chance, grid = random.Random(8), np.zeros((9, 9))

    def cut():
        first = chance.randrange(9)
        return slice(first, chance.randint(first + 1, 9), chance.randint(1, 3))

    for _ in range(500):
        a, b = (grid[cut(), cut()][:: chance.choice((1, -1))] for _ in "ab")
        found = Extent(desc_of(a, True)).overlaps(Extent(desc_of(b, True)))
        assert found == np.shares_memory(a, b)


def test_a_subarray_covers_what_its_view_does():
    grid = np.zeros((6, 6))
    block = MPI.DOUBLE.Create_subarray(grid.shape, (2, 3), (3, 1)).Commit()
    covered = Extent(desc_of([grid, 1, block], True))
    for row, column in np.ndindex(grid.shape):
        cell = Extent(desc_of(grid[row, column : column + 1], True))
        assert covered.overlaps(cell) == (3 <= row < 5 and 1 <= column < 4)


@pytest.mark.parametrize(
    "command",
    [
        "heat.py --steps 60 --checkpoint plate.npy --every 20",
        "conjugate_gradient.py",
        "fft.py",
        "shared_counter.py",
        "task_farm.py",
    ],
)
def test_the_examples_run_clean(start, command):
    name, *arguments = command.split()
    ranks = 1 if name == "task_farm.py" else 2
    job = start(*LAUNCHER, "--strict", "-n", ranks, EXAMPLES / name, *arguments)
    assert "strict" not in job.finish().check().stderr
