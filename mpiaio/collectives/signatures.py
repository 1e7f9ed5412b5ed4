"""What each message of a collective says about its call, so that a mismatch gets a name."""

from typing import NamedTuple

from mpiaio import errors
from mpiaio._binding import NO_OP, NO_ROOT, USER_OP
from mpiaio.collectives.selection import SETTING
from mpiaio.datatypes import op as ops
from mpiaio.datatypes import type_checks

_NAME_MODULUS = 1048573  # the largest prime of 20 bits
_OP_NAMES = {op._state.code: op._state.name for op in vars(ops).values() if isinstance(op, ops.Op)}
_names: dict[int, str] = {}


class CallSignature(NamedTuple):
    """The fields that two ranks must agree on."""

    call: int
    root: int = NO_ROOT
    op: int = NO_OP
    size_class: int = 0
    algorithm: int = 0

    def pack(self) -> int:
        packed = 1
        for value, width in zip(self, _WIDTHS, strict=True):
            packed = packed << width | (value & ((1 << width) - 1))
        return packed

    @classmethod
    def unpack(cls, packed: int) -> "CallSignature":
        values = []
        for width in reversed(_WIDTHS):
            packed, value = divmod(packed, 1 << width)
            values.append(value)
        return cls(*reversed(values))

    def __str__(self) -> str:
        details = []
        if self.root != NO_ROOT % (1 << _WIDTHS.root):
            details.append(f"root={self.root}")
        if self.op >= USER_OP:
            details.append(f"op=a {'commutative ' * (self.op - USER_OP)}user operation")
        elif self.op != NO_OP:
            details.append(f"op={_OP_NAMES[self.op]}")
        name = _names.get(self.call, "an unknown collective")
        return f"{name}({', '.join(details)})" if details else name


# core/collective.c knows that the last two fields take the low ten bits.
_WIDTHS = CallSignature(call=20, root=25, op=8, size_class=7, algorithm=3)


def code_of(name: str) -> int:
    """A number for a call's name, which is the same in every process."""
    code = int.from_bytes(name.encode()) % _NAME_MODULUS
    known = _names.setdefault(code, name)
    assert known == name, f"{name} and {known} have the same code"
    return code


FORK: CallSignature = CallSignature(
    code_of("a call that makes a communicator, window, file or persistent request")
)


# One side of a mismatch: its rank, its rank in its world, its signature and its buffer's contents.
Party = tuple[int, int, int, int]


def calls_differ(our_side: Party, their_side: Party) -> errors.MPIError:
    """The error for two ranks that began different collectives with one sequence number."""
    ours, theirs = CallSignature.unpack(our_side[2]), CallSignature.unpack(their_side[2])
    we, they = _rank_name(*our_side[:2]), _rank_name(*their_side[:2])
    if str(ours) != str(theirs):
        detail = f"collective calls do not match: {we} called {ours}, but {they} called {theirs}"
        return errors.MPIError(errors.ERR_NOT_SAME, detail)
    if other_type := type_checks.mismatch(they, their_side[3], we, our_side[3]):
        return other_type  # different element types are the likelier cause of different sizes
    detail = f"{we} and {they} called {ours} with buffers of different sizes"
    if ours.size_class == theirs.size_class:
        detail += f", or with different values of {SETTING}"
    return errors.MPIError(errors.ERR_TRUNCATE, detail)


def _rank_name(rank: int, in_world: int) -> str:
    return f"rank {rank}" if rank == in_world else f"rank {rank} (world rank {in_world})"
