"""MPI's portable representation: packed, big-endian, IEEE, with sizes that the standard fixes."""

import sys
from typing import Any

from mpiaio import errors
from mpiaio._binding import Block, BufferDescriptor, TypeState, build_type, bytes_desc, copy
from mpiaio.datatypes import typereps
from mpiaio.datatypes.counts import EXTERNAL_BYTES, NATIVE_BYTES, remeasure
from mpiaio.objects.handle import Handle


def swap_width(state: TypeState) -> int:
    """The width of a type's numbers, if external32 only makes them big-endian. Otherwise 0."""
    element = state.element
    if element is None or element.scalar is None or state.external_size != state.typerep.size:
        return 0
    if element.alignment == 16:  # a long double has another format
        return 0
    return element.alignment if sys.byteorder == "little" else 1


def _x87_to_quad(words: Any) -> Any:
    """Both have a sign and 15 bits of exponent. Only x87 stores the significand's leading bit."""
    import numpy

    fraction, exponent = words[:, 0] << 1, words[:, 1]
    return numpy.stack([exponent << 48 | fraction >> 16, fraction << 48], axis=1).astype(">u8")


def _quad_to_x87(words: Any) -> Any:
    import numpy

    high, low = words[:, 0].astype("u8"), words[:, 1].astype("u8")
    exponent = high >> 48
    leading = ((exponent & 0x7FFF) != 0).astype("u8") << 63
    return numpy.stack([leading | (high << 16 | low >> 48) >> 1, exponent], axis=1)


def _convert_scalars(state: TypeState, data: Any, outward: bool) -> Any:
    import numpy

    assert state.scalar is not None
    size, width = state.typerep.size, state.alignment  # a complex number is two of that width
    if state.external_size != size:
        kind = "i" if state.scalar.kind == "i" else "u"
        native, external = f"{kind}{size}", f">{kind}{state.external_size}"
        values = data.view(native if outward else external)
        converted = values.astype(external if outward else native)
        if (lost := values[converted != values]).size:
            detail = (
                f"{lost[0]} does not fit in the {state.external_size} bytes that external32 "
                f"gives {state.name}: use a sized type, such as INT64_T"
            )
            raise errors.MPIError(errors.ERR_CONVERSION, detail)
        return converted
    if width == 16 and state.scalar.kind in "fc" and numpy.finfo("g").nmant == 63:
        words = data.view("u8" if outward else ">u8").reshape(-1, 2)
        return _x87_to_quad(words) if outward else _quad_to_x87(words)
    if sys.byteorder == "big":
        return data
    if width == 16:
        return data.reshape(-1, 16)[:, ::-1].copy()
    return data.view(f"u{width}").byteswap()


def _convert(state: TypeState, data: Any, outward: bool) -> Any:
    """Convert whole items, from one flat array of bytes to another."""
    import numpy

    if state.scalar is not None:
        return _convert_scalars(state, data, outward).reshape(-1).view("u1")
    if len(state.parts) == 1:
        return _convert(state.parts[0][1], data, outward)
    size_of = NATIVE_BYTES if outward else EXTERNAL_BYTES
    items = data.reshape(-1, size_of(state))
    columns, start = [], 0
    for count, part in state.parts:
        stop = start + count * size_of(part)
        converted = _convert(part, items[:, start:stop].flatten(), outward)
        columns.append(converted.reshape(len(items), -1))
        start = stop
    return numpy.hstack(columns).reshape(-1)


def to_external(source: BufferDescriptor) -> BufferDescriptor:
    """A buffer's items in external32, as new dense bytes."""
    import numpy

    if source.nbytes == 0:
        return Block(0)
    packed = source
    if not source.dense:
        copy(source, packed := Block(source.nbytes))
    data = numpy.frombuffer(memoryview(packed), "u1")
    return bytes_desc(_convert(source.datatype._state, data, True))


def from_external(data: object, target: BufferDescriptor) -> int:
    """Fill a buffer from contiguous external32 bytes, and return how many native bytes that gave.

    If the data end early, the whole elements among them are stored.
    """
    import numpy

    state = target.datatype._state
    external = numpy.frombuffer(memoryview(bytes_desc(data)), "u1")
    external = external[: target.count * state.external_size]
    nbytes, _ = remeasure(state, len(external), EXTERNAL_BYTES, NATIVE_BYTES)
    if nbytes:
        if missing := -len(external) % state.external_size:
            external = numpy.pad(external, (0, missing))
        copy(bytes_desc(_convert(state, external, False)[:nbytes]), target)
    return nbytes


def _as_stored(state: TypeState, known: dict[TypeState, TypeState]) -> TypeState:
    if state not in known:
        if state.contents and state.contents.inputs:
            inputs = [_as_stored(old, known) for old in state.contents.inputs]
            known[state] = build_type(state.contents._replace(inputs=inputs))
        else:
            known[state] = TypeState(typereps.run(state.external_size))
    return known[state]


def external_type(datatype: Handle[TypeState]) -> Any:
    """A committed type with the typerep that a filetype has in an external32 file.

    Displacements in items scale with the external sizes. Those in bytes stay as they are.
    """
    state = _as_stored(datatype._live(), {})
    return state.commit(datatype._kind._wrap(state)).datatype
