"""What the parser of buffer arguments, parsing.pxi, leaves to Python: types and rarer memory."""

from typing import Final

from mpiaio import errors
from mpiaio._binding import (
    NARROW_FLOAT,
    Block,
    BufferDescriptor,
    CommittedType,
    Swapped,
    packed_block,
)
from mpiaio.datatypes import predefined, type_checks
from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.exposure import UNTYPED, Exposed, expose
from mpiaio.datatypes.sentinels import BOTTOM, IN_PLACE

# Plain bytes reduce as numbers, but match any sender's type.
_UNTYPED_BYTES: Final = CommittedType(predefined.BYTE._state.typerep, 0, predefined.UNSIGNED_CHAR)


def is_bare(spec: object) -> bool:
    """Whether an argument is a buffer alone, with no list or tuple around it."""
    return not isinstance(spec, (list, tuple))


def as_datatype(spec: object) -> Datatype:
    """A Datatype, given as such or by its type code."""
    if isinstance(spec, Datatype):
        return spec
    if not isinstance(spec, str):
        raise TypeError(f"expected an MPI.Datatype or a type code, got {spec!r}")
    if spec not in predefined._typedict:
        raise KeyError(
            f"no MPI datatype has the type code {spec!r}: give one as [buffer, datatype]"
        )
    return predefined._typedict[spec]


def committed_type_of(datatype: object) -> CommittedType:
    """The compiled form of a committed datatype."""
    return Datatype._state_of(datatype).committed_type()


def expose_argument(data: object, writable: bool) -> Exposed:
    """The memory of the first part of a buffer argument."""
    if data is IN_PLACE:
        raise errors.MPIError(errors.ERR_BUFFER, "this argument cannot be IN_PLACE")
    return expose(BOTTOM if data is None else data, writable)


def _datatype_of_memory(code: str) -> Datatype:
    """mpi4py has no type code for bfloat16, so a program cannot give that one."""
    return predefined.BFLOAT16_T if code == "bf2" else as_datatype(code)


def type_for(memory: Exposed, datatype: object, needs_extent: bool) -> CommittedType:
    """The type of an argument's items. Without a datatype, it is that of the memory."""
    if datatype is None and memory.code in ("M", "m"):
        advice = "ranks could differ in its unit, and NaT would reduce as a number"
        type_checks.refuse_bare(
            "datetime64 or timedelta64", f"{advice}. Pass [array, MPI.INT64_T] to move the counts"
        )
    if datatype is None and memory.code == NARROW_FLOAT:
        advice = "pass [array, MPI.BYTE] to copy it, or convert it to a wider type to reduce it"
        type_checks.refuse_bare("floating-point numbers of 8 bits or fewer", advice)
    if datatype is None and memory.code in (UNTYPED, NARROW_FLOAT):
        return _UNTYPED_BYTES
    if datatype is None:
        datatype = _datatype_of_memory(memory.code)
    datatype = as_datatype(datatype)
    if needs_extent and (not datatype or datatype.extent <= 0):
        reason = f"its extent is {datatype.extent}" if datatype else "it is null"
        raise ValueError(f"message: cannot measure the buffer with the datatype, since {reason}")
    return committed_type_of(datatype)


def check_labels(descs: list[BufferDescriptor], memory: Exposed) -> None:
    """Check that the blocks of one argument suit the datatype that was given with it."""
    type_checks.check_count(descs, memory.nbytes, memory.elements.size)
    for each in descs:
        if isinstance(each, Swapped):
            each.labelled = True


def scratch_desc(count: int, datatype: Datatype) -> Block:
    """New memory for the packed form of `count` items."""
    return packed_block(count, committed_type_of(datatype))


def is_fortran_slice(spec: object) -> bool:
    """Whether an argument's array is in Fortran order, but not contiguous."""
    memory = expose_argument(spec[0] if isinstance(spec, (list, tuple)) else spec, False)
    return memory.elements.fortran and memory.stream is not None


def unswapped(parsed: BufferDescriptor) -> BufferDescriptor:
    """An argument's bytes as they are in memory, even if those are not in native order."""
    return parsed.owner if isinstance(parsed, Swapped) else parsed  # type: ignore[return-value]


def buffer_formats() -> tuple[CommittedType, dict[str, CommittedType]]:
    """The types that `desc_of` gives to plain bytes, and to the type codes of numbers."""
    codes = [*"?bhilqBHILQefdgFDG", "Zf", "Zd", "b1", "bf2", "f2", "f4", "f8", "c4", "c8", "c16"]
    codes += [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)]
    return _UNTYPED_BYTES, {code: committed_type_of(_datatype_of_memory(code)) for code in codes}
