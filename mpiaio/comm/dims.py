"""Choosing a balanced grid for a number of ranks."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence

from mpiaio import errors
from mpiaio.comm.topology import integers

_MOST_NODES = 2**31 - 1


def _balanced(number: int, count: int) -> list[int]:
    """`count` falling factors of a number, with the first as near as possible to the last."""
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    divisors = sorted({*small, *(number // d for d in small)})
    best = [number] + [1] * (count - 1)

    def better(chosen: list[int], rest: int) -> Iterator[list[int]]:
        left = count - len(chosen)
        # To beat the best, all further factors must be above this.
        floor = chosen[0] - (best[0] - best[-1]) if chosen else 0
        if floor >= 0 and (floor + 1) ** left > rest:
            return
        if rest == 1:
            yield chosen + [1] * left
            return
        for factor in divisors:
            if chosen and factor > chosen[-1]:
                break
            if rest % factor == 0 and factor**left >= rest and factor > floor:
                yield from better([*chosen, factor], rest // factor)

    for best in better([], number):  # noqa: B007 (each find tightens the search for the next)
        pass
    return best


def Compute_dims(nnodes: int, dims: int | Sequence[int]) -> list[int]:
    """Return the dimensions of a balanced grid of `nnodes` ranks, the chosen ones largest first.

    Args:
        nnodes: The number of ranks.
        dims: The number of dimensions; or their sizes, with 0 for each that is to be chosen.

    Raises:
        Exception: `ERR_DIMS` if the given sizes cannot be completed.
    """
    nnodes = int(operator.index(nnodes))
    if not 0 < nnodes <= _MOST_NODES:
        raise errors.MPIError(errors.ERR_ARG, f"{nnodes} ranks is outside 1 to {_MOST_NODES}")
    if isinstance(dims, Iterable):
        sizes = integers(dims, "sizes")
    elif dims >= 0:
        sizes = [0] * dims
    else:
        raise errors.MPIError(errors.ERR_DIMS, f"a grid cannot have {dims} dimensions")
    rest, remainder = divmod(nnodes, math.prod(filter(None, sizes)))
    if remainder or min(sizes, default=0) < 0 or (rest > 1 and 0 not in sizes):
        raise errors.MPIError(errors.ERR_DIMS, f"{sizes} cannot make a grid of {nnodes} ranks")
    chosen = iter(_balanced(rest, sizes.count(0)))
    return [size or next(chosen) for size in sizes]
