"""`Dup(key=...)`."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mpiaio import MPI

world = MPI.COMM_WORLD
KEYS = ["a", b"a", ("a",), ("bytes", b"a"), (("a",),), "1", 1, 0, -1, 2**70, (), "", ("x", 1)]


class Subclass(MPI.Cartcomm):
    pass


@pytest.mark.mpiaio(ranks=3)
async def test_equal_keys_match_in_any_order():
    rng = random.Random(world.rank)
    inter = world.Split(world.rank % 2).Create_intercomm(0, world, 1 - world.rank % 2)

    async def work(parent, index):
        for repeat in range(2):
            for _ in range(rng.randrange(3)):
                await asyncio.sleep(0)
            async with parent.Idup(key=KEYS[index]) as own:
                assert set(await own.iallgather((index, repeat))) == {(index, repeat)}

    for parent in world, inter:
        order = rng.sample(range(len(KEYS)), len(KEYS))
        await asyncio.gather(*(work(parent, index) for index in order))
    with ThreadPoolExecutor(4) as threads:
        order = rng.sample(range(4), 4)
        gathered = threads.map(lambda key: world.Dup(key=("thread", key)).allgather(key), order)
        assert list(gathered) == [[key] * 3 for key in order]

    # It takes no place among the parent's collectives, and keys are compared by value.
    early = world.Dup(key=7) if world.rank == 0 else None
    assert world.Dup().allreduce(1) == 3
    assert (early or world.Dup(key=np.int64(7))).allreduce(1) == 3

    for key in 0.5, object(), ["a"], ("a", None), frozenset("a"):
        with pytest.raises(TypeError, match="the same in every process"):
            world.Dup(key=key)

    grid = Subclass(world.Create_cart([3], [True]))
    grid.Set_attr(keyval := MPI.Comm.Create_keyval(True), "kept")
    copy = grid.Dup({"hint": 1}, key="copy")
    assert (type(copy), copy.dims, copy.Get_attr(keyval)) == (Subclass, [3], "kept")
    assert copy.info["hint"] == "1" and copy.neighbor_allgather(0) == [0, 0]


def test_revocation_reaches_it_from_the_parent_and_no_call_waits(launch):
    program = """
        from mpiaio import MPI

        world = MPI.COMM_WORLD
        parent = world.Dup()
        made = {key: parent.Dup(key=key) for key in ("ab", "ba")[world.rank]}
        made["a"].Revoke()
        assert made["b"].allreduce(1) == parent.allreduce(1) == 2
        world.Barrier()
        try:
            if world.rank == 0:
                own = parent.Dup(key="rank 1 never asks")
                nested = own.Dup(key="nested")
                world.send(None, 1)
                nested.recv(source=1)
            else:
                world.recv(source=0)
                parent.Revoke()
                parent.Dup(key="too late")
        except MPI.Revoked:
            print("revoked")
        world.Barrier()
    """
    result = launch(program, 2, options=["--on-failure", "continue"]).check()
    assert result.lines == ["revoked"] * 2
