"""Choosing a balanced grid for a number of ranks."""

import math
import operator
from collections.abc import Sequence

from mpiaio import errors
from mpiaio._binding import balanced_factors
from mpiaio.comm.topology import integers

_MOST_NODES = 2**31 - 1


def Compute_dims(nnodes: int, dims: int | Sequence[int]) -> list[int]:
    """Return the dimensions of a balanced grid of `nnodes` ranks, the chosen ones largest first.

    Args:
        nnodes: The number of ranks.
        dims: The number of dimensions; or their sizes, with 0 for each that is to be chosen.

    Raises:
        Exception: `ERR_DIMS` if the given sizes cannot be completed.
    """
    nnodes = operator.index(nnodes)
    if not 0 < nnodes <= _MOST_NODES:
        raise errors.MPIError(errors.ERR_ARG, f"{nnodes} ranks is outside 1 to {_MOST_NODES}")
    if hasattr(dims, "__iter__"):
        sizes = integers(dims, "sizes")
    elif dims >= 0:
        sizes = [0] * dims
    else:
        raise errors.MPIError(errors.ERR_DIMS, f"a grid cannot have {dims} dimensions")
    rest, remainder = divmod(nnodes, math.prod(filter(None, sizes)))
    if remainder or (sizes and min(sizes) < 0) or (rest > 1 and 0 not in sizes):
        raise errors.MPIError(errors.ERR_DIMS, f"{sizes} cannot make a grid of {nnodes} ranks")
    chosen = balanced_factors(rest, sizes.count(0))
    for axis, size in enumerate(sizes):
        if size:
            chosen.insert(axis, size)
    return chosen
