"""The copies that take the place of memcpy, at every alignment."""

import random

import numpy as np
import pytest

from mpiaio import MPI

world = MPI.COMM_WORLD


@pytest.mark.mpiaio(ranks=2)
def test_large_payloads_arrive_whole_and_touch_nothing_else():
    draw, pool = random.Random(3), np.random.default_rng(3).integers(1, 256, 10 << 20, "u1")
    room = np.zeros_like(pool)
    page = -room.ctypes.data % 4096
    for base in [2048, 8192, 40_000] * 100 + [9 << 20] * 6:
        size, source, target = base + draw.randrange(130), draw.randrange(4096), draw.randrange(80)
        sent, around = pool[source : source + size], room[page : page + size + 200]
        world.Sendrecv(sent, 1 - world.rank, recvbuf=around[target : target + size])
        assert np.array_equal(around[target : target + size], sent)
        assert np.count_nonzero(around) == size
        around[:] = 0
