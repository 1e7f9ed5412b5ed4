"""How the ranks make a window together. What fails on one of them is raised on all."""

import contextlib
import errno
from collections import Counter
from collections.abc import Sequence
from operator import index
from typing import Any, Final, NamedTuple

from mpiaio import errors
from mpiaio._binding import Target, control_block_size, init_control_block
from mpiaio.collectives.agreement import agree
from mpiaio.collectives.context import CollectiveContext
from mpiaio.constants import WIN_FLAVOR_DYNAMIC, WIN_FLAVOR_SHARED
from mpiaio.datatypes.exposure import Elements, expose
from mpiaio.datatypes.memory import buffer
from mpiaio.rma import capacity, control_files, node_memory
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
    elements: tuple[Any, ...] | None = None  # the Elements of its array, if more than bytes
    room: control_files.Room | None = None  # for the control blocks, from the node's first rank
    # Whether it maps one file with the other such ranks of its node, in an allocated window.
    maps: bool = False
    contiguous: bool = True
    file: FileAddress | None = None  # that file, from the node's first rank
    pools: dict[str, int] | None = None  # from `capacity.available`, if its part is large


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
        Target(rank, part.size, part.disp_unit, Elements(*part.elements) if part.elements else None)
        for rank, part in enumerate(parts)
    ]


def _ranks_on_node(coll: CollectiveContext) -> list[int]:
    node = coll.local[coll.rank].node
    return [rank for rank, peer in enumerate(coll.local) if peer.node == node]


def _sharers(coll: CollectiveContext, parts: Sequence[_Part]) -> list[int]:
    """The ranks that map one file with this one."""
    if not parts[coll.rank].maps:
        return [coll.rank]
    return [rank for rank in _ranks_on_node(coll) if parts[rank].maps]


async def create(coll: CollectiveContext, flavor: int, memory: object, disp_unit: int) -> Window:
    """A window on the program's memory, or on none.

    A node's ranks share their control blocks if they can. Otherwise their locks are served.
    """
    on_node, block_size = _ranks_on_node(coll), control_block_size(coll.size)
    own_file = room = None
    try:
        exposed = buffer() if memory is None else buffer.frombuffer(memory)
        size, disp_unit = _checked_sizes(exposed.nbytes, disp_unit)
        elements = Elements() if memory is None else expose(memory, True).elements
        shares = len(on_node) > 1 and not settings.tcp_forced()
        if shares and coll.rank == on_node[0]:
            own_file, room = control_files.reserve(len(on_node) * block_size) or (None, None)
    except Exception as error:
        await _fail_together(coll, error)
    held = tuple(elements) if elements.signature or elements.swap_width else None
    parts = await _all_parts(coll, _Part(flavor, size, disp_unit, held, room))

    # Only the target knows what is attached, so a dynamic window serves even its own rank.
    targets, is_direct = _targets(parts), flavor != WIN_FLAVOR_DYNAMIC
    if is_direct:
        targets[coll.rank].lies_at(exposed.address, exposed)
    window, mapping = Window(coll, flavor, targets), None
    if shares and (room := parts[on_node[0]].room) is not None:
        file, file_size, offset = room
        if own_file is None:
            mapping = control_files.mapping_of(coll.local[on_node[0]], file, file_size)
        else:
            mapping = own_file.mapping
    if mapping is None:
        window.map_privately(exposed.address, exposed, is_direct)
    else:
        for position, rank in enumerate(on_node):
            control = mapping.address + offset + position * block_size
            if rank == coll.rank:
                init_control_block(control, coll.size)
                window.map(rank, control, exposed.address, (mapping, exposed), is_direct)
            else:
                window.map(rank, control, 0, mapping, False)
    await window.begin_serving()  # `own_file` lasts until the other ranks have opened it
    return window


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
    on_node = _ranks_on_node(coll)
    if flavor == WIN_FLAVOR_SHARED and len(on_node) < coll.size:
        nodes = len({peer.node for peer in coll.local})
        detail = f"the ranks are on {nodes} nodes: use Split_type(COMM_TYPE_SHARED)"
        raise errors.MPIError(errors.ERR_RMA_SHARED, detail)
    with contextlib.closing(NodeMemory(len(on_node), coll.size)) as memory:
        try:
            size, disp_unit = _checked_sizes(size, disp_unit)
            maps = flavor == WIN_FLAVOR_SHARED or not settings.tcp_forced()
            file = memory.create() if coll.rank == on_node[0] else None
            pools = capacity.available() if size > node_memory.QUICK_BYTES else None
        except Exception as error:
            await _fail_together(coll, error)
        parts = await _all_parts(
            coll, _Part(flavor, size, disp_unit, None, None, maps, contiguous, file, pools)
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
                memory.fd = node_memory.open_file(file)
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
