"""How the ranks make a window together. What fails on one of them is raised on all."""

import contextlib
import errno
from collections import Counter
from collections.abc import Sequence
from operator import index
from typing import Any, Final, NamedTuple

from mpiaio import errors
from mpiaio._binding import Target
from mpiaio.collectives.agreement import agree
from mpiaio.collectives.context import CollectiveContext
from mpiaio.constants import WIN_FLAVOR_DYNAMIC, WIN_FLAVOR_SHARED
from mpiaio.datatypes.exposure import Elements, expose
from mpiaio.datatypes.memory import buffer
from mpiaio.rma import capacity, node_memory
from mpiaio.rma.node_memory import DescriptorSocket, FileAddress, NodeMemory
from mpiaio.rma.window import Window
from mpiaio.runtime import settings

_LARGEST: Final = 2**63 - 1
_LACK_OF_MEMORY: Final = (errno.ENOMEM, errno.ENOSPC, errno.EFBIG)


class _Part(NamedTuple):
    """What a rank brings to a window."""

    flavor: int
    size: int
    disp_unit: int
    maps: bool = False  # it shares a file with the other ranks of its node that do
    contiguous: bool = True
    file: FileAddress | None = None  # of that file, from the node's first rank
    pools: dict[str, int] | None = None
    elements: Elements | None = None  # of the program's array, if it is more than bytes


async def _fail_together(coll: CollectiveContext, error: Exception) -> None:
    """Take an error of this rank's work to the agreement that the other ranks go to next."""
    if isinstance(error, OSError):
        kind = errors.ERR_NO_MEM if error.errno in _LACK_OF_MEMORY else errors.ERR_RMA_SHARED
        error = errors.MPIError(kind, f"cannot map the window: {error}")
    await agree(coll, error=error)


async def _all_parts(coll: CollectiveContext, own: _Part) -> list[_Part]:
    def check(values: list[Any]) -> list[Any]:
        parts = [_Part(*value) for value in values]
        if len({part.flavor for part in parts}) > 1:
            raise errors.MPIError(errors.ERR_RMA_FLAVOR, "the ranks make different kinds of window")
        _check_room(coll, parts)
        return values

    return [_Part(*part) for part in await agree(coll, tuple(own), check)]


def _checked_sizes(size: int, disp_unit: int) -> tuple[int, int]:
    size, disp_unit = index(size), index(disp_unit)
    if size < 0:
        raise errors.MPIError(errors.ERR_SIZE, f"a window cannot have {size} bytes")
    if not 0 < disp_unit <= _LARGEST:
        raise errors.MPIError(errors.ERR_DISP, f"disp_unit is {disp_unit}; it must be 1 or more")
    return size, disp_unit


def _targets(parts: Sequence[_Part]) -> list[Target]:
    if parts[0].flavor == WIN_FLAVOR_DYNAMIC:
        return [Target(rank, -1, 1, None) for rank in range(len(parts))]
    return [
        Target(rank, part.size, part.disp_unit, part.elements) for rank, part in enumerate(parts)
    ]


def _neighbors(coll: CollectiveContext) -> list[int]:
    """The ranks on this one's node."""
    node = coll.local[coll.rank].node
    return [rank for rank, peer in enumerate(coll.local) if peer.node == node]


def _sharers(coll: CollectiveContext, parts: Sequence[_Part]) -> list[int]:
    """The ranks that map one file with this one."""
    if not parts[coll.rank].maps:
        return [coll.rank]
    return [rank for rank in _neighbors(coll) if parts[rank].maps]


async def create(coll: CollectiveContext, flavor: int, memory: object, disp_unit: int) -> Window:
    """A window on the program's memory, or on none.

    A node's ranks share their control blocks if they can. Otherwise their locks are served.
    """
    neighbors = _neighbors(coll)
    with contextlib.closing(NodeMemory(len(neighbors), coll.size)) as blocks:
        try:
            exposed = buffer() if memory is None else buffer.frombuffer(memory)
            elements = Elements() if memory is None else expose(memory, True).elements
            maps, file = len(neighbors) > 1 and not settings.tcp_forced(), None
            if maps and coll.rank == neighbors[0]:
                with contextlib.suppress(OSError):
                    file = blocks.create()
            part = _Part(
                flavor,
                *_checked_sizes(exposed.nbytes, disp_unit),
                maps,
                file=file,
                elements=elements if elements.signature or elements.swap_width else None,
            )
        except Exception as error:
            await _fail_together(coll, error)
        parts = await _all_parts(coll, part)

        # Only the target knows what is attached, so a dynamic window serves even its own rank.
        targets, is_direct = _targets(parts), flavor != WIN_FLAVOR_DYNAMIC
        if is_direct:
            targets[coll.rank].lies_at(exposed.address, exposed)
        window = Window(coll, flavor, targets)
        if maps and _map_blocks(blocks, parts[neighbors[0]].file, neighbors.index(coll.rank)):
            for position, rank in enumerate(neighbors):
                is_own, control = rank == coll.rank, blocks.control_block(position)
                base = exposed.address if is_own else 0
                window.map(rank, control, base, (blocks.mapping, exposed), is_own and is_direct)
        else:
            window.map_privately(exposed.address, exposed, is_direct)
        await window.begin_serving()  # after which no rank has yet to open the file
    return window


def _map_blocks(blocks: NodeMemory, file: FileAddress | None, position: int) -> bool:
    """False if this rank, which is the node's `position`th, must do without."""
    if file is not None and position > 0:
        blocks.open(file)
    if file is None or blocks.fd < 0:
        return False
    try:
        blocks.map(position)
    except OSError:
        return False
    return True


def _check_room(coll: CollectiveContext, parts: Sequence[_Part]) -> None:
    """Judge each node by its ranks' figures, which were taken before any had reserved memory."""
    wanted: Counter[tuple[str, str]] = Counter()
    for rank, (peer, part) in enumerate(zip(coll.local, parts, strict=True)):
        for pool, room in (part.pools or {}).items():
            wanted[peer.node, pool] += part.size
            if (total := wanted[peer.node, pool]) > room:
                detail = f"the window needs {total} bytes or more on the node of rank {rank}"
                raise errors.MPIError(errors.ERR_NO_MEM, f"{detail}, and {pool} has {room} left")


async def allocate(
    coll: CollectiveContext, flavor: int, size: int, disp_unit: int, contiguous: bool
) -> Window:
    neighbors = _neighbors(coll)
    if flavor == WIN_FLAVOR_SHARED and len(neighbors) < coll.size:
        nodes = len({peer.node for peer in coll.local})
        detail = f"the ranks are on {nodes} nodes: use Split_type(COMM_TYPE_SHARED)"
        raise errors.MPIError(errors.ERR_RMA_SHARED, detail)
    with contextlib.closing(NodeMemory(len(neighbors), coll.size)) as memory:
        try:
            size, disp_unit = _checked_sizes(size, disp_unit)
            maps = flavor == WIN_FLAVOR_SHARED or not settings.tcp_forced()
            file = memory.create() if coll.rank == neighbors[0] else None
            pools = capacity.available() if size > node_memory.QUICK_BYTES else None
        except Exception as error:
            await _fail_together(coll, error)
        parts = await _all_parts(
            coll, _Part(flavor, size, disp_unit, maps, contiguous, file, pools)
        )
        sharers = _sharers(coll, parts)
        sizes = [parts[rank].size for rank in sharers]
        memory.lay_out(sizes, all(part.contiguous for part in parts))
        await _map_parts(coll, memory, sharers, parts[sharers[0]].file)

    targets = _targets(parts)
    for position, rank in enumerate(sharers):
        targets[rank].lies_at(memory.address(position), memory.mapping)
    window = Window(coll, flavor, targets)
    for position, rank in enumerate(sharers):
        control, base = memory.control_block(position), memory.address(position)
        window.map(rank, control, base, memory.mapping, True)
    await window.begin_serving()
    return window


async def _map_parts(
    coll: CollectiveContext, memory: NodeMemory, sharers: Sequence[int], file: FileAddress | None
) -> None:
    """With all ranks: get the first sharer's file, map it, and reserve this rank's part."""
    position, receiver = sharers.index(coll.rank), None
    try:
        try:
            if position == 0 and file is None:
                memory.create()
            elif position > 0 and file is not None:
                memory.open(file)
            if memory.fd < 0:
                receiver = DescriptorSocket()
            else:
                memory.map(position)
                await memory.reserve(position)
        except Exception as error:
            await _fail_together(coll, error)
        path = None if receiver is None else receiver.path
        paths = await agree(coll, path, list, wants_decision=path is not None)
        if paths is None:
            return

        try:
            if position == 0:
                for path in filter(None, (paths[rank] for rank in sharers)):
                    node_memory.send_descriptor(memory.fd, path)
        except Exception as error:
            await _fail_together(coll, error)
        await agree(coll)
        try:
            if receiver is not None:
                memory.fd = receiver.receive()
                memory.map(position)
                await memory.reserve(position)
        except Exception as error:
            await _fail_together(coll, error)
        await agree(coll)
    finally:
        if receiver is not None:
            receiver.close()
