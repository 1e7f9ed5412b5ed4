"""Buffer arguments, in all of their forms, parsed into buffer descriptors."""

from collections.abc import Sequence
from itertools import accumulate
from operator import index
from typing import Any, Final

from mpiaio import errors
from mpiaio._binding import (
    Block,
    BufferDescriptor,
    CommittedType,
    Swapped,
    desc_at,
    desc_of,
    packed_block,
)
from mpiaio.datatypes import predefined, type_checks
from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.exposure import UNTYPED, Exposed, expose
from mpiaio.datatypes.foreign import NARROW_FLOAT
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


def unpack(spec: Any, pair_types: tuple[type[Sequence[Any]], ...]) -> tuple[Any, Any, Any, Any]:
    """Split an argument into its buffer, count, displacement and datatype. Each may be None."""
    if is_bare(spec):
        if spec is None:
            raise TypeError("message: expecting a buffer, or a list that starts with one, not None")
        return spec, None, None, None
    if not 2 <= len(spec) <= 4:
        raise ValueError(f"message: expecting a list of 2 to 4 items, got {len(spec)}")
    if len(spec) == 4:
        return tuple(spec)
    data, count, datatype = (*spec, None)[:3]
    if len(spec) == 2 and isinstance(count, (Datatype, str)):
        return data, None, None, count
    count, displacement = count if isinstance(count, pair_types) else (count, None)
    return data, count, displacement, datatype


def _memory_of(data: object, writable: bool) -> Exposed:
    if data is IN_PLACE:
        raise errors.MPIError(errors.ERR_BUFFER, "this argument cannot be IN_PLACE")
    return expose(BOTTOM if data is None else data, writable)


def _type_for(memory: Exposed, datatype: object, needs_extent: bool) -> CommittedType:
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
        datatype = predefined.BFLOAT16_T if memory.code == "bf2" else memory.code
    datatype = as_datatype(datatype)
    if needs_extent and (not datatype or datatype.extent <= 0):
        reason = f"its extent is {datatype.extent}" if datatype else "it is null"
        raise ValueError(f"message: cannot measure the buffer with the datatype, since {reason}")
    return committed_type_of(datatype)


def _items_in(nbytes: int, committed: CommittedType) -> int:
    count, rest = divmod(nbytes, committed.typerep.extent) if nbytes else (0, 0)
    if rest:
        raise ValueError(
            f"message: cannot infer count, buffer length {nbytes} is not a multiple of "
            f"datatype extent {committed.typerep.extent}"
        )
    return count


def _checked(
    descs: list[BufferDescriptor], memory: Exposed, datatype: object
) -> list[BufferDescriptor]:
    """The blocks of one argument, once they are known to suit the datatype that was given."""
    if datatype is not None:
        type_checks.check_count(descs, memory.nbytes, memory.elements.size)
        for each in descs:
            if isinstance(each, Swapped):
                each.labelled = True
    return descs


def parse(spec: object, writable: bool, blocks: int = 1) -> BufferDescriptor:
    """Any point-to-point form. `desc_of` calls this for the forms that it does not know."""
    data, count, displacement, datatype = unpack(spec, (list, tuple))
    memory = _memory_of(data, writable)
    displacement = 0 if displacement is None else index(displacement)
    if displacement < 0:
        raise ValueError(f"message: negative displacement {displacement}")
    committed = _type_for(
        memory, datatype, displacement > 0 or (count is None and memory.nbytes > 0)
    )
    offset = displacement * committed.typerep.extent
    if offset > memory.nbytes:
        raise ValueError(
            f"message: displacement {displacement} is outside a buffer of "
            f"{memory.nbytes // committed.typerep.extent} items"
        )
    if count is None:
        count = _items_in(memory.nbytes - offset, committed)
    elif data is None and index(count) > 0:
        raise ValueError(f"message: buffer is None but count is {count}")
    else:
        count = index(count) * blocks
    return _checked([memory.place(offset, count, committed)], memory, datatype)[0]


def block_desc(spec: object, writable: bool, blocks: int) -> BufferDescriptor:
    """All of `blocks` equal blocks. A count in the argument is that of one block."""
    has_count = isinstance(spec, (list, tuple)) and not (
        len(spec) == 2 and type(spec[1]) is Datatype
    )
    whole = parse(spec, writable, blocks) if has_count else desc_of(spec, writable)
    if blocks > 1 and whole.count % blocks:
        raise ValueError(
            f"message: cannot infer count, {whole.count} items do not divide into {blocks} blocks"
        )
    return whole


def _one_each(values: Any, blocks: int, what: str) -> Sequence[Any]:
    if len(values) != blocks:
        raise ValueError(f"message: expecting {blocks} {what}, got {len(values)}")
    return values.tolist() if hasattr(values, "tolist") else values  # type: ignore[no-any-return]


def _integers(values: Any, blocks: int, what: str) -> list[int]:
    return [index(value) for value in _one_each(values, blocks, what)]


def _is_number(value: object) -> bool:
    return not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def vector_descs(spec: object, writable: bool, blocks: int) -> list[BufferDescriptor]:
    """The blocks of a v-form's argument, whose displacements count items."""
    data, counts, displacements, datatype = unpack(spec, (tuple,))
    memory = _memory_of(data, writable)
    committed = _type_for(memory, datatype, counts is None and memory.nbytes > 0)
    if counts is None:
        share, rest = divmod(_items_in(memory.nbytes, committed), max(blocks, 1))
        counts = [share + (block < rest) for block in range(blocks)]
    elif _is_number(counts):
        counts = [index(counts)] * blocks
    else:
        counts = _integers(counts, blocks, "counts")
    if displacements is None:
        displacements = accumulate(counts, initial=0)
    elif _is_number(displacements):
        displacements = [block * index(displacements) for block in range(blocks)]
    else:
        displacements = _integers(displacements, blocks, "displacements")
    extent = committed.typerep.extent
    descs = [
        memory.place(displacement * extent, count, committed)
        for count, displacement in zip(counts, displacements, strict=False)
    ]
    return _checked(descs, memory, datatype)


def w_descs(spec: object, writable: bool, blocks: int) -> list[BufferDescriptor]:
    """The blocks of a w-form's argument, each with its own type, and displacement in bytes."""
    if not isinstance(spec, (list, tuple)):
        raise TypeError("message: expecting [buffer, counts, displacements, datatypes]")
    if len(spec) == 2:
        spec = [spec[0], None, None, spec[1]]
    data, counts, displacements, datatypes = unpack(spec, (list, tuple))
    if counts is None and displacements is None and data is not None and data is not BOTTOM:
        counts, displacements = [1] * blocks, [0] * blocks
    if counts is None or displacements is None:
        raise ValueError("message: expecting both counts and displacements")
    memory = _memory_of(data, writable)
    descs = [
        # An empty block's type is never used, and programs pass anything there.
        memory.place(
            offset, count, committed_type_of(as_datatype(datatype)) if count else _UNTYPED_BYTES
        )
        for count, offset, datatype in zip(
            _integers(counts, blocks, "counts"),
            _integers(displacements, blocks, "displacements"),
            _one_each(datatypes, blocks, "datatypes"),
            strict=True,
        )
    ]
    return _checked(descs, memory, datatypes)


def scratch_desc(count: int, datatype: Datatype) -> Block:
    """New memory for the packed form of `count` items."""
    return packed_block(count, committed_type_of(datatype))


def desc_in(address: int, count: int, datatype: Datatype, owner: object) -> BufferDescriptor:
    """Items laid out from an address. The caller checks their span against its memory."""
    return desc_at(address, count, committed_type_of(datatype), owner)


def is_fortran_slice(spec: object) -> bool:
    """Whether an argument's array is in Fortran order, but not contiguous."""
    memory = _memory_of(unpack(spec, (list, tuple))[0], False)
    return memory.elements.fortran and memory.stream is not None


def unswapped(parsed: BufferDescriptor) -> BufferDescriptor:
    """An argument's bytes as they are in memory, even if those are not in native order."""
    return parsed.owner if isinstance(parsed, Swapped) else parsed  # type: ignore[return-value]


def buffer_formats() -> tuple[CommittedType, dict[str, CommittedType]]:
    """The types that `desc_of` gives to plain bytes, and to the one-letter buffer formats."""
    codes = "?bhilqBHILQefdgFDG"
    return _UNTYPED_BYTES, {code: committed_type_of(predefined._typedict[code]) for code in codes}
