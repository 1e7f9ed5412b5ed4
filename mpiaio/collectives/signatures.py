"""What each message of a collective says about its call, so that a mismatch gets a name."""

from typing import NamedTuple

from mpiaio import errors
from mpiaio.collectives.selection import SETTING
from mpiaio.constants import PROC_NULL, UNDEFINED
from mpiaio.datatypes import op as ops
from mpiaio.datatypes import type_checks
from mpiaio.engine.channel import Channel
from mpiaio.engine.signatures import on_mismatch

NO_ROOT = UNDEFINED  # which differs from ROOT and PROC_NULL
NO_OP = 0
USER_OP = 254  # and one more if it commutes; smaller codes are the predefined operations

_NAME_MODULUS = 1048573  # the largest prime of 20 bits
_OP_NAMES = {op._state.code: op._state.name for op in vars(ops).values() if isinstance(op, ops.Op)}
_names: dict[int, str] = {}


class Signature(NamedTuple):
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
    def unpack(cls, packed: int) -> "Signature":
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


_WIDTHS = Signature(call=20, root=25, op=8, size_class=7, algorithm=3)


def code_of(name: str) -> int:
    """A number for a call's name, which is the same in every process."""
    code = int.from_bytes(name.encode()) % _NAME_MODULUS
    known = _names.setdefault(code, name)
    assert known == name, f"{name} and {known} have the same code"
    return code


FORK = Signature(code_of("a call that makes a communicator, window, file or persistent request"))


def _mismatch(
    channel: Channel, source: int, our_bits: int, their_bits: int, wanted: int, sent: int
) -> errors.MPIError:
    ours, theirs = Signature.unpack(our_bits), Signature.unpack(their_bits)
    we, they = _rank_name(channel, channel.rank), _rank_name(channel, source)
    if str(ours) != str(theirs):
        detail = f"collective calls do not match: {we} called {ours}, but {they} called {theirs}"
        error = errors.MPIError(errors.ERR_NOT_SAME, detail)
    elif other_type := type_checks.mismatch(they, sent, we, wanted):  # which explains the sizes
        error = other_type
    else:
        detail = f"{we} and {they} called {ours} with buffers of different sizes"
        if ours.size_class == theirs.size_class:
            detail += f", or with different values of {SETTING}"
        error = errors.MPIError(errors.ERR_TRUNCATE, detail)
    vars(error)["plans_differ"] = True  # so ranks that wait only for each other fail too
    return error


def _rank_name(channel: Channel, rank: int) -> str:
    in_world = channel.peers[rank].rank
    return f"rank {rank}" if rank == in_world else f"rank {rank} (world rank {in_world})"


def _conflict(our_bits: int, their_bits: int) -> bool:
    """For ranks that need not exchange a message: one may be idle, or choose another algorithm."""
    ours, theirs = Signature.unpack(our_bits), Signature.unpack(their_bits)
    if PROC_NULL % (1 << _WIDTHS.root) in (ours.root, theirs.root):
        return False
    return (ours.call, ours.root, ours.op) != (theirs.call, theirs.root, theirs.op)


on_mismatch(_mismatch, lambda bits: str(Signature.unpack(bits)), _conflict)
