"""How the ranks make a window together. What fails on one of them is raised on all."""

import contextlib
import errno
from collections import Counter
from collections.abc import AsyncIterator, Sequence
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
from mpiaio.rma.node_memory import DescriptorSocket, NodeMemory
from mpiaio.rma.window import Window
from mpiaio.runtime import settings

_LARGEST: Final = 2**63 - 1
_LACK_OF_MEMORY: Final = (errno.ENOMEM, errno.ENOSPC, errno.EFBIG)


class _Part(NamedTuple):
    """What a rank brings to a window."""

    flavor: int
    size: int
    disp_unit: int
    maps: bool = False  # it shares its memory with the other ranks of its node that do
    contiguous: bool = True
    socket_path: str | None = None  # to which the node's first rank sends the file's descriptor
    pools: dict[str, int] | None = None
    elements: Elements | None = None  # of the program's array, if it is more than bytes


@contextlib.asynccontextmanager
async def _failing_together(coll: CollectiveContext) -> AsyncIterator[None]:
    """Take an error of this rank's work to the agreement that the other ranks go to next."""
    try:
        yield
    except OSError as error:
        kind = errors.ERR_NO_MEM if error.errno in _LACK_OF_MEMORY else errors.ERR_RMA_SHARED
        await agree(coll, error=errors.MPIError(kind, f"cannot map the window: {error}"))
    except Exception as error:
        await agree(coll, error=error)


async def _all_parts(coll: CollectiveContext, own: _Part) -> list[_Part]:
    def check(values: list[Any]) -> list[Any]:
        parts = [_Part(*value) for value in values]
        if len({part.flavor for part in parts}) > 1:
            raise errors.MPIError(errors.ERR_RMA_FLAVOR, "the ranks make different kinds of window")
        _check_room(coll, parts)
        return values

    return [_Part(*part) for part in await agree(coll, tuple(own), check)]


def _checked_part(flavor: int, size: int, disp_unit: int) -> _Part:
    size, disp_unit = index(size), index(disp_unit)
    if size < 0:
        raise errors.MPIError(errors.ERR_SIZE, f"a window cannot have {size} bytes")
    if not 0 < disp_unit <= _LARGEST:
        raise errors.MPIError(errors.ERR_DISP, f"disp_unit is {disp_unit}; it must be 1 or more")
    return _Part(flavor, size, disp_unit)


def _targets(parts: Sequence[_Part]) -> list[Target]:
    if parts[0].flavor == WIN_FLAVOR_DYNAMIC:
        return [Target(rank, -1, 1, None) for rank in range(len(parts))]
    return [
        Target(rank, part.size, part.disp_unit, part.elements) for rank, part in enumerate(parts)
    ]


async def create(coll: CollectiveContext, flavor: int, memory: object, disp_unit: int) -> Window:
    """A window on the program's memory, or on none."""
    async with _failing_together(coll):
        exposed = buffer() if memory is None else buffer.frombuffer(memory)
        part = _checked_part(flavor, exposed.nbytes, disp_unit)
        elements = Elements() if memory is None else expose(memory, True).elements
        if elements.signature or elements.swap_width:
            part = part._replace(elements=elements)
    targets = _targets(await _all_parts(coll, part))
    # Only the target knows what is attached, so a dynamic window serves even its own rank.
    is_direct = flavor != WIN_FLAVOR_DYNAMIC
    if is_direct:
        targets[coll.rank].lies_at(exposed.address, exposed)
    window = Window(coll, flavor, targets)
    window.map_privately(exposed.address, exposed, is_direct)
    await window.begin_serving()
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


def _sharers(coll: CollectiveContext, parts: Sequence[_Part]) -> list[int]:
    """The ranks that map one file with this one."""
    if not parts[coll.rank].maps:
        return [coll.rank]
    node = coll.local[coll.rank].node
    return [rank for rank, part in enumerate(parts) if part.maps and coll.local[rank].node == node]


async def allocate(
    coll: CollectiveContext, flavor: int, size: int, disp_unit: int, contiguous: bool
) -> Window:
    receiver = None
    nodes = [peer.node for peer in coll.local]
    if flavor == WIN_FLAVOR_SHARED and len(set(nodes)) > 1:
        detail = f"the ranks are on {len(set(nodes))} nodes: use Split_type(COMM_TYPE_SHARED)"
        raise errors.MPIError(errors.ERR_RMA_SHARED, detail)
    with contextlib.ExitStack() as cleanup:
        async with _failing_together(coll):
            maps = flavor == WIN_FLAVOR_SHARED or not settings.tcp_forced()
            part = _checked_part(flavor, size, disp_unit)._replace(maps=maps, contiguous=contiguous)
            if part.size > node_memory.QUICK_BYTES:
                part = part._replace(pools=capacity.available())
            if maps and nodes.index(nodes[coll.rank]) < coll.rank:
                receiver = DescriptorSocket()
                cleanup.callback(receiver.close)
                part = part._replace(socket_path=receiver.path)
        parts = await _all_parts(coll, part)

        sharers = _sharers(coll, parts)
        sizes = [parts[rank].size for rank in sharers]
        memory = NodeMemory(sizes, coll.size, all(part.contiguous for part in parts))
        cleanup.callback(memory.close)
        is_first = sharers[0] == coll.rank
        async with _failing_together(coll):
            if is_first:
                memory.create()
                for path in filter(None, (parts[rank].socket_path for rank in sharers[1:])):
                    node_memory.send_descriptor(memory.fd, path)
        await agree(coll)
        async with _failing_together(coll):
            if receiver is not None and not is_first:
                memory.map(receiver.receive())
            await memory.reserve(sharers.index(coll.rank))
        await agree(coll)

    targets = _targets(parts)
    for position, rank in enumerate(sharers):
        targets[rank].lies_at(memory.address(position), memory.mapping)
    window = Window(coll, flavor, targets)
    for position, rank in enumerate(sharers):
        window.map(rank, memory.control_block(position), memory.address(position), memory.mapping)
    await window.begin_serving()
    return window
