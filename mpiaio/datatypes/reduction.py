"""Choosing how an operation reduces a datatype."""

from collections.abc import Callable
from typing import Any, Final

from mpiaio import errors
from mpiaio._binding import (
    BufferDescriptor,
    CommittedType,
    Reduction,
    Swapped,
    TypeState,
    copy,
    decode_contents,
    desc_at,
)
from mpiaio.datatypes import type_checks, typereps
from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.element_types import BYTE_LABELS, OPAQUE, real_part, typestr_of
from mpiaio.datatypes.memory import buffer
from mpiaio.datatypes.named import C_CODES, NAMED
from mpiaio.objects.handle import Handle

# The kinds of value (see Scalar) that each predefined operation takes.
_INTEGERS: Final = ("i", "u", "S")
_KINDS: Final = {
    **dict.fromkeys(("MAX", "MIN"), (*_INTEGERS, "f", "bf", "q")),
    **dict.fromkeys(("SUM", "PROD"), (*_INTEGERS, "f", "bf", "q", "c", "cq")),
    **dict.fromkeys(("LAND", "LOR", "LXOR"), (*_INTEGERS, "b")),
    **dict.fromkeys(("BAND", "BOR", "BXOR"), (*_INTEGERS, "x")),
}
_ONE_SIDED_ONLY: Final = ("REPLACE", "NO_OP")


class OpState:
    """What handles of an operation share."""

    __slots__ = ("code", "commutative", "function", "name", "on_named_types", "reductions")

    def __init__(
        self, function: Callable[..., Any], commutative: bool, name: str = "", code: int = 0
    ) -> None:
        self.function = function  # of two objects, and for a user's operation of a datatype too
        self.commutative = commutative
        self.name = name  # empty for a user's operation
        self.code = code
        # The reductions of a predefined operation, by element type.
        self.reductions: dict[TypeState | None, Reduction] = {}
        # The reductions of a user's operation. One on a derived type would keep that type alive.
        self.on_named_types: dict[TypeState, Reduction] = {}


class UserReduction(Reduction):
    """A program's function, which sees items laid out as their datatype says.

    With a `swap_width`, it sees numbers of that width in the other byte order. A function in C or
    Fortran has a method `on_items`, which takes addresses and a count.
    """

    __slots__ = ("_committed", "_datatype", "_function", "_is_packed", "_swap_width")

    def __init__(self, op: OpState, committed: CommittedType, swap_width: int = 0) -> None:
        super().__init__(None, committed.typerep.size or 1, 0, op.commutative)
        self._function, self._committed, self._datatype = op.function, committed, committed.datatype
        self._swap_width = swap_width
        self._is_packed = typereps.is_contiguous(committed.typerep) and not swap_width

    def _room(self, count: int) -> tuple[BufferDescriptor, buffer]:
        """Allocate `count` items. Also give an `MPI.buffer` from their displacement 0."""
        typerep = self._committed.typerep
        low, high = typerep.span(count)
        if hasattr(self._function, "on_items"):  # its displacements may be absolute addresses
            low -= low % 64  # which keeps their alignment
            memory = buffer.allocate(high - low, clear=True)
            origin = memory.address - low
            return desc_at(origin, count, self._committed, memory), buffer.fromaddress(origin, 0)
        before = -min(low, 0)
        memory = buffer.allocate(before + max(high, count * typerep.extent, 0), clear=True)
        items = desc_at(memory.address + before, count, self._committed, memory)
        return Swapped(items, self._swap_width) if self._swap_width else items, memory[before:]

    def apply(self, left: BufferDescriptor, right: BufferDescriptor, out: BufferDescriptor) -> None:
        nbytes = left.nbytes
        if nbytes < self.unit:
            return
        if self._is_packed and left.dense and not (out.dense and out.address == left.address):
            inbuf = buffer._over(left, nbytes)
        else:
            staged, inbuf = self._room(nbytes // self.unit)
            copy(left, staged)
        if self._is_packed and out.dense:
            result, inoutbuf = out, buffer._over(out, nbytes)
        else:
            result, inoutbuf = self._room(nbytes // self.unit)
        if result is not right:
            copy(right, result)
        if hasattr(self._function, "on_items"):
            count = nbytes // self.unit
            self._function.on_items(inbuf.address, inoutbuf.address, count, self._datatype)
        else:
            self._function(inbuf, inoutbuf, self._datatype)
        if result is not out:
            copy(result, out)


def _kernel_name(op: str, element: TypeState | None) -> str | None:
    """The name of a kernel in core/kernels.c, if the operation is defined on the type."""
    if op in _ONE_SIDED_ONLY:
        return f"{op} u1"
    if element is None:
        return None
    if element.scalar is None:
        value, index = element.parts[0][1].scalar, element.parts[-1][1].scalar
        if value and index and op.endswith("LOC"):
            return f"{op} {value.typestr} {index.typestr}"
        return None
    kind, size = element.scalar.kind, element.typerep.size
    if kind not in _KINDS.get(op, ()):
        return None
    if kind in ("c", "cq"):
        real = f"{kind[1:] or 'f'}{size // 2}"
        return f"SUM {real}" if op == "SUM" else f"PROD complex {real}"
    if kind in ("f", "bf", "q"):
        return f"{op} {kind}{size}"
    if op.startswith("B"):
        return f"{op} u1"
    return f"{op} {'i' if op in ('MAX', 'MIN') and kind != 'u' else 'u'}{size}"


def _choose(op: Handle[OpState], datatype: Datatype, one_sided: bool) -> Reduction:
    if not isinstance(getattr(op, "_state", None), OpState):
        raise TypeError(f"expected MPI.Op, got {type(op).__name__}")
    state, type_state = op._live(), Datatype._state_of(datatype)
    if not state.name:
        if one_sided:
            raise errors.MPIError(errors.ERR_OP, "one-sided calls take only predefined operations")
        on_type = UserReduction(state, type_state.committed_type())
        if type_state.element is type_state:
            state.on_named_types[type_state] = on_type
        return on_type
    if state.name in _ONE_SIDED_ONLY and not one_sided:
        raise errors.MPIError(errors.ERR_OP, f"{state.name} is only for one-sided calls")
    element = type_state.element
    if type_state.typerep.size == 0:  # there is nothing to reduce
        return Reduction("NO_OP u1", 1, state.code, state.commutative)
    kernel = _kernel_name(state.name, element)
    if kernel is None:
        what = element.name if element else "a datatype with several element types"
        raise errors.MPIError(errors.ERR_OP, f"MPI_{state.name} is not defined for {what}")
    reduction = Reduction(
        kernel, element.typerep.size if element else 1, state.code, state.commutative
    )
    if element is not None:
        state.reductions[element] = reduction
    return reduction


def reduces_rightly(op: str, held: int, label: int, element: TypeState | None) -> bool:
    """Whether an operation gives an array of `held` the same bits under a datatype's label."""
    if op.startswith("B") or op in _ONE_SIDED_ONLY or element is None:
        # Bitwise operations, REPLACE and NO_OP ignore what the bits mean. A mixed type can only
        # have a user's operation, which may read its records as it likes.
        return True
    if not op:
        # Most MPIs lack half precision, so programs label it as short and bring an operation.
        is_half = typestr_of(held) in ("f2", "bf2") and typestr_of(label) in ("i2", "u2")
        return label in BYTE_LABELS or held == OPAQUE or is_half or _is_alias(held, label)
    if element.scalar is None:
        # A pair type over a plain array: the index lies in every second element. If that element
        # were wider than an int, its other bytes would not be reduced with it.
        value = element.parts[0][1]
        return value.signature == held and value.typerep.size == NAMED["INT"].typerep.size
    if _is_alias(held, label):
        return True
    typestr = typestr_of(held)
    own = C_CODES.get("u1" if typestr == "b1" and op != "SUM" else typestr)
    return own is not None and _kernel_name(op, own) == _kernel_name(op, element)


def _is_alias(held: int, label: int) -> bool:
    """Whether a label only renames the values: complex as pairs of reals, or times as integers."""
    is_time = typestr_of(held).startswith(("M", "m"))
    return typestr_of(label) == "i8" if is_time else real_part(held) == real_part(label) != 0


def check_operand(op: Handle[OpState], operand: BufferDescriptor) -> None:
    """Refuse an array whose label would make the operation compute on other values than its own."""
    if operand.mislabelled and operand.nbytes:
        held, name = decode_contents(operand.contents)[0], op._state.name
        if not reduces_rightly(name, held, operand.signature, operand.datatype._state.element):
            type_checks.refuse_reduction(f"MPI_{name}" if name else "the operation", operand)


def reduction_on(
    op: Handle[OpState], operand: BufferDescriptor, one_sided: bool = False
) -> Reduction:
    """How to reduce a buffer argument."""
    reduction = reduction_for(op, operand.datatype, one_sided)
    # mpi4py never converts, and takes a big-endian array only with a label. So a function that was
    # written for it reads the array's own byte order.
    if type(operand) is Swapped and operand.labelled and not reduction.code:
        return UserReduction(op._state, operand.committed, operand.width)
    return reduction


def reduction_for(op: Handle[OpState], datatype: Datatype, one_sided: bool = False) -> Reduction:
    """How to reduce items of a datatype.

    Raises:
        MPIError: `ERR_OP` if the operation is not defined for the type, or for this kind of call.
    """
    try:
        state = op._state
        if state.name:
            reduction = state.reductions.get(datatype._state.element)
            # Only REPLACE and NO_OP do not commute, and they are for RMA.
            if reduction and (reduction.commutative or one_sided):
                return reduction
        elif not one_sided and (reduction := state.on_named_types.get(datatype._state)):
            return reduction
    except AttributeError:
        pass
    return _choose(op, datatype, one_sided)
