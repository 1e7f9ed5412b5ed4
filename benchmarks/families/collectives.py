"""Collectives of a few numbers, uneven blocks, neighbours and objects."""

import numpy as np

from families import Steps, case, size, world


@case("Allreduce", "Scan")
def small(name: str) -> Steps:
    mine, result, call = np.ones(4), np.zeros(4), getattr(world, name)
    yield lambda: call(mine, result)
    assert 0 < result[0] <= size
