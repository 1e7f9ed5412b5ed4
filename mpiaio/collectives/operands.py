"""The arguments of reductions."""

from mpiaio.collectives.plan import Call
from mpiaio.collectives.schedule import Schedule
from mpiaio.collectives.signatures import NO_ROOT
from mpiaio.collectives.team import Team
from mpiaio.datatypes.op import Op
from mpiaio.datatypes.reduction import reduction_for
from mpiaio.datatypes.region import Region, region_of
from mpiaio.datatypes.sentinels import is_in_place


def everywhere(team: Team, call: Call, sendbuf: object, recvbuf: object, op: Op) -> Schedule[None]:
    """A reduction to which every rank gives, and from which it gets, the same number of items."""
    return reducing(team, call, operands(team, sendbuf, recvbuf), op, NO_ROOT)


def operands(team: Team, sendbuf: object, recvbuf: object) -> tuple[Region, Region]:
    target = region_of(recvbuf, True)
    if is_in_place(sendbuf) and team.remote is None:
        return target, target
    source = region_of(sendbuf, False)
    if source.item is not target.item:
        check_datatypes(source, target)
    if source.count != target.count:
        raise ValueError(f"the send count is {source.count}, but the receive count {target.count}")
    return source, target


def check_datatypes(source: Region, target: Region) -> None:
    if source.datatype != target.datatype:
        raise ValueError("the send and receive buffers of a reduction have different datatypes")


def reducing(
    team: Team, call: Call, slots: tuple[Region, ...], op: Op, root: int
) -> Schedule[None]:
    return team.prepare(call, slots, root, reduction_for(op, slots[0].datatype))
