from mpiaio.collectives.plan import Call
from mpiaio.collectives.schedule import Schedule
from mpiaio.collectives.team import Team
from mpiaio.datatypes.op import Op
from mpiaio.datatypes.region import Region

def is_in_place(spec: object) -> bool:
    """Whether a buffer argument is `IN_PLACE`, `[IN_PLACE, ...]` or None."""

def whole_blocks(spec: object, writable: bool, blocks: int) -> Region:
    """`buffers.block_region`, with a fast path for a bare buffer."""

def equal_regions(spec: object, writable: bool, blocks: int) -> list[Region]:
    """The blocks of a plain form's argument."""

def vector_regions(spec: object, writable: bool, blocks: int) -> list[Region]:
    """`buffers.vector_regions`, with a fast path for the common arguments."""

def everywhere(team: Team, call: Call, sendbuf: object, recvbuf: object, op: Op) -> Schedule[None]:
    """A reduction to which every rank gives, and from which it gets, the same number of items."""

def scattering(
    team: Team, call: Call, source: Region, target: Region, counts: list[int], op: Op
) -> Schedule[None]:
    """A reduction of which each rank gets its count of items. See reduce_scatter.py's slots."""

def operands(team: Team, sendbuf: object, recvbuf: object) -> tuple[Region, Region]:
    """The source and the target, which are one for `IN_PLACE`."""

def check_alike(team: Team, source: Region, target: Region) -> None:
    """Refuse send and receive buffers of a reduction that differ in type or order."""

def reducing(
    team: Team, call: Call, slots: tuple[Region, ...], op: Op, root: int, in_place: bool
) -> Schedule[None]: ...
