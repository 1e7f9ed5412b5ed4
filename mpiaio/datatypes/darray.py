"""The type map of one rank's share of a distributed array."""

import math

from mpiaio import errors
from mpiaio._binding import (
    Typerep,
    TypeState,
    is_c_order,
    listed_typerep,
    packed_int64s,
    repeated_typerep,
    resized_type,
    spaced_typerep,
)
from mpiaio.constants import (
    DISTRIBUTE_BLOCK,
    DISTRIBUTE_CYCLIC,
    DISTRIBUTE_DFLT_DARG,
    DISTRIBUTE_NONE,
)


def _wrong(detail: str) -> errors.MPIError:
    return errors.MPIError(errors.ERR_ARG, detail)


def _block_length(axis: int, size: int, distribution: int, argument: int, processes: int) -> int:
    if size < 0:
        raise _wrong(f"dimension {axis} has the negative length {size}")
    if distribution == DISTRIBUTE_NONE:
        if processes != 1:
            raise _wrong(f"dimension {axis} is not distributed, but has {processes} ranks")
        return size
    if distribution not in (DISTRIBUTE_BLOCK, DISTRIBUTE_CYCLIC):
        raise _wrong(
            f"distribution {distribution} of dimension {axis} is not one of the "
            "DISTRIBUTE_ constants"
        )
    if argument == DISTRIBUTE_DFLT_DARG:
        return 1 if distribution == DISTRIBUTE_CYCLIC else -(-size // processes)
    if argument <= 0:
        raise _wrong(f"block length {argument} of dimension {axis} is not positive")
    if distribution == DISTRIBUTE_BLOCK and argument * processes < size:
        raise _wrong(
            f"{processes} blocks of {argument} do not cover the {size} items of dimension {axis}"
        )
    return argument


def _dealt(item: Typerep, stride: int, length: int, block: int, period: int) -> Typerep:
    """Of `length` items, a block at the start of each period. The last block may be short."""
    if length <= period:
        return repeated_typerep(item, min(length, block), stride)
    periods, rest = divmod(length, period)
    whole = repeated_typerep(
        repeated_typerep(item, block, stride), periods + (rest >= block), period * stride
    )
    if not 0 < rest < block:
        return whole
    kinds = whole, spaced_typerep(item, stride)
    return listed_typerep(
        kinds, packed_int64s((1, rest)), packed_int64s((0, periods * period)), stride
    )


def darray_type(
    size: int,
    rank: int,
    gsizes: bytes,
    distribs: bytes,
    dargs: bytes,
    psizes: bytes,
    order: int,
    old: TypeState,
) -> TypeState:
    count = len(gsizes) // 8
    axes = range(count - 1, -1, -1) if is_c_order(count, order) else range(count)
    table = memoryview(psizes + gsizes + distribs + dargs).cast("q").tolist()
    grid = table[:count]
    if min(grid) <= 0 or math.prod(grid) != size:
        raise _wrong(f"a grid of {grid} does not have {size} ranks")
    if not 0 <= rank < size:
        raise errors.MPIError(errors.ERR_RANK, f"rank {rank} is outside a grid of {size}")
    share, stride, shift = old.typerep, old.typerep.extent, 0
    for axis in axes:
        processes, length, distribution, argument = table[axis::count]
        block = _block_length(axis, length, distribution, argument, processes)
        # The grid of processes is row-major, whatever the array's order.
        start = min(rank // math.prod(grid[axis + 1 :]) % processes * block, length)
        share = _dealt(share, stride, length - start, block, processes * block)
        shift += start * stride
        stride *= length
    return resized_type(0, stride, old, spaced_typerep(share, stride, shift))
