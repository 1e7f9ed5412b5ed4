"""The type maps of parts of multidimensional arrays: subarrays, and distributed arrays."""

import math
from collections.abc import Sequence

from mpiaio import errors
from mpiaio.constants import (
    DISTRIBUTE_BLOCK,
    DISTRIBUTE_CYCLIC,
    DISTRIBUTE_DFLT_DARG,
    DISTRIBUTE_NONE,
    ORDER_C,
    ORDER_F,
)
from mpiaio.datatypes import typemap
from mpiaio.datatypes.typemap import TypeState


def _require(condition: bool, detail: str) -> None:
    if not condition:
        raise errors.MPIError(errors.ERR_ARG, detail)


def _fastest_first(dimensions: int, order: int) -> Sequence[int]:
    _require(dimensions > 0, "an array needs at least one dimension")
    _require(order in (ORDER_C, ORDER_F), f"order {order} is neither ORDER_C nor ORDER_FORTRAN")
    return range(dimensions)[:: -1 if order == ORDER_C else 1]


def _axis(inner: TypeState, size: int, start: int, block: int, period: int) -> TypeState:
    """Of an axis of `size` items, a block in each period from `start`. The last may be short."""
    extent = inner.typerep.extent
    periods, rest = divmod(max(size - start, 0), period)
    whole = typemap.vector(inner, periods, block, period * extent)
    displacements = [start * extent, (start + periods * period) * extent]
    if rest >= block:
        whole, rest = typemap.vector(inner, periods + 1, block, period * extent), 0
    owned = typemap.struct([whole, inner], [1, rest], displacements)
    return typemap.resized(owned, 0, size * extent)


def subarray(
    old: TypeState, sizes: Sequence[int], subsizes: Sequence[int], starts: Sequence[int], order: int
) -> TypeState:
    for axis in _fastest_first(len(sizes), order):
        size, length, start = sizes[axis], subsizes[axis], starts[axis]
        _require(
            0 <= start <= start + length <= size,
            f"{length} items from index {start} do not fit in the {size} of dimension {axis}",
        )
        old = _axis(old, size, start, length, size + 1)
    return old


def _block_length(axis: int, size: int, distribution: int, argument: int, processes: int) -> int:
    if distribution == DISTRIBUTE_NONE:
        _require(processes == 1, f"dimension {axis} is not distributed, but has {processes} ranks")
        return size
    _require(
        distribution in (DISTRIBUTE_BLOCK, DISTRIBUTE_CYCLIC),
        f"distribution {distribution} of dimension {axis} is not one of the DISTRIBUTE_ constants",
    )
    if argument == DISTRIBUTE_DFLT_DARG:
        return 1 if distribution == DISTRIBUTE_CYCLIC else -(-size // processes)
    _require(argument > 0, f"block length {argument} of dimension {axis} is not positive")
    _require(
        distribution == DISTRIBUTE_CYCLIC or argument * processes >= size,
        f"{processes} blocks of {argument} do not cover the {size} items of dimension {axis}",
    )
    return argument


def darray(
    old: TypeState,
    size: int,
    rank: int,
    gsizes: Sequence[int],
    distribs: Sequence[int],
    dargs: Sequence[int],
    psizes: Sequence[int],
    order: int,
) -> TypeState:
    axes = _fastest_first(len(gsizes), order)
    _require(
        min(psizes) > 0 and math.prod(psizes) == size,
        f"a grid of {list(psizes)} does not have {size} ranks",
    )
    _require(min(gsizes) >= 0, f"the array's shape {list(gsizes)} has a negative length")
    if not 0 <= rank < size:
        raise errors.MPIError(errors.ERR_RANK, f"rank {rank} is outside a grid of {size}")
    for axis in axes:
        length, processes = gsizes[axis], psizes[axis]
        # The grid of processes is row-major, whatever the array's order.
        coordinate = rank // math.prod(psizes[axis + 1 :]) % processes
        block = max(_block_length(axis, length, distribs[axis], dargs[axis], processes), 1)
        old = _axis(old, length, coordinate * block, block, processes * block)
    return old
