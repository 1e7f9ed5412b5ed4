"""How values are stored in a file: as in memory, in external32, or as the program says."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from mpiaio import errors
from mpiaio._binding import Block, BufferDescriptor, TypeState, build_type, bytes_desc, copy
from mpiaio.constants import MAX_DATAREP_STRING
from mpiaio.datatypes import external32, typereps
from mpiaio.datatypes.counts import EXTERNAL_BYTES, NATIVE_BYTES, Measure, remeasure
from mpiaio.datatypes.datatype import Datatype
from mpiaio.objects.text import text_of

Conversion = Callable[[memoryview, Datatype, int, memoryview, int], object]


class Encoding(NamedTuple):
    """A representation that needs conversion. The fields are like the functions of `external32`."""

    size_of: Measure
    stored_type: Callable[[Datatype], Datatype]
    encode: Callable[[BufferDescriptor], BufferDescriptor]
    decode: Callable[[BufferDescriptor, BufferDescriptor], int]


_PREDEFINED: dict[str, Encoding | None] = {
    "native": None,
    "internal": None,
    "external32": Encoding(
        EXTERNAL_BYTES, external32.external_type, external32.to_external, external32.from_external
    ),
}
_encodings = _PREDEFINED.copy()


def release_datareps() -> None:
    for name in _encodings.keys() - _PREDEFINED:
        del _encodings[name]


def encoding_named(datarep: str) -> Encoding | None:
    if datarep not in _encodings:
        detail = f"{datarep!r} is not one of {', '.join(_encodings)}"
        raise errors.MPIError(errors.ERR_UNSUPPORTED_DATAREP, detail)
    return _encodings[datarep]


class _Registered:
    """An encoding by a program's functions, which only ever see elementary types."""

    def __init__(
        self,
        name: str,
        read: Conversion | None,
        write: Conversion | None,
        extent: Callable[[Datatype], int],
    ) -> None:
        self._name, self._read, self._write, self._extent = name, read, write, extent
        self._sizes: dict[TypeState, int] = {}

    def _failure(self, state: TypeState, cause: str) -> errors.MPIError:
        detail = f"data representation {self._name!r} failed on {state.name}: {cause}"
        return errors.MPIError(errors.ERR_CONVERSION, detail)

    def size_of(self, state: TypeState) -> int:
        if state.scalar is None:
            return sum(count * self.size_of(part) for count, part in state.parts)
        if state not in self._sizes:
            try:
                size = operator.index(self._extent(Datatype._wrap(state)))
            except Exception as error:
                raise self._failure(state, repr(error)) from error
            if size < 1:
                raise self._failure(state, f"its extent function gave {size}")
            self._sizes[state] = size
        return self._sizes[state]

    def stored_type(self, datatype: Datatype) -> Datatype:
        @functools.cache
        def stored(state: TypeState) -> TypeState:
            if state.contents is None or not state.contents.inputs:
                return TypeState(typereps.run(self.size_of(state)))
            return build_type(state.contents._replace(inputs=[*map(stored, state.contents.inputs)]))

        return Datatype._wrap(stored(Datatype._state_of(datatype)))

    def encode(self, source: BufferDescriptor) -> BufferDescriptor:
        import numpy

        copy(source, packed := Block(source.nbytes))
        native = numpy.frombuffer(memoryview(packed), "u1").reshape(source.count, -1)
        state = source.datatype._state
        stored = numpy.zeros((source.count, self.size_of(state)), "u1")
        self._convert(state, native, stored, writing=True)
        return bytes_desc(stored)

    def decode(self, data: BufferDescriptor, target: BufferDescriptor) -> int:
        import numpy

        state = target.datatype._state
        stored = numpy.zeros((target.count, self.size_of(state)), "u1")
        copy(data, bytes_desc(stored))  # it is short if the file ends inside an item
        native = numpy.zeros((target.count, state.typerep.size), "u1")
        self._convert(state, native, stored, writing=False)
        nbytes, _ = remeasure(state, data.nbytes, self.size_of, NATIVE_BYTES)
        copy(bytes_desc(native).part(0, nbytes), target)
        return nbytes

    def _convert(self, state: TypeState, native: Any, stored: Any, writing: bool) -> None:
        """Fill one array of bytes from the other. The last axis of each is one item."""
        if state.scalar is not None:
            self._convert_values(state, native, stored, writing)
        for count, part in () if state.scalar else state.parts:
            shape = (*native.shape[:-1], count, -1)
            ours, theirs = count * part.typerep.size, count * self.size_of(part)
            fields = native[..., :ours].reshape(shape), stored[..., :theirs].reshape(shape)
            self._convert(part, *fields, writing)
            native, stored = native[..., ours:], stored[..., theirs:]

    def _convert_values(self, state: TypeState, native: Any, stored: Any, writing: bool) -> None:
        function = self._write if writing else self._read
        userbuf, filebuf = native.flatten(), stored.flatten()
        if function is not None:
            count = len(userbuf) // state.typerep.size
            try:
                function(userbuf.data, Datatype._wrap(state), count, filebuf.data, 0)
            except Exception as error:
                raise self._failure(state, repr(error)) from error
        elif len(userbuf) != len(filebuf):
            raise self._failure(state, "its size changes, but there is no conversion function")
        else:
            userbuf, filebuf = filebuf, userbuf
        if writing:
            stored[...] = filebuf.reshape(stored.shape)
        else:
            native[...] = userbuf.reshape(native.shape)


def Register_datarep(
    datarep: str,
    read_fn: Conversion | None,
    write_fn: Conversion | None,
    extent_fn: Callable[[Datatype], int],
) -> None:
    """Define a data representation for `File.Set_view`, in this process.

    Both conversions are called as `fn(userbuf, datatype, count, filebuf, position)`, on a thread
    of the library, for one batch of values at a time. The buffers are memoryviews of the bytes of
    `count` values of the elementary `datatype`, so `position` is always 0.

    Args:
        datarep: Its name.
        read_fn: Fills `userbuf` from `filebuf`. None copies the bytes.
        write_fn: Fills `filebuf` from `userbuf`. None copies the bytes.
        extent_fn: Gives the number of bytes that an elementary datatype takes in a file.

    Raises:
        Exception: `ERR_DUP_DATAREP` if the name is taken.
    """
    name = text_of(datarep, "a data representation's name")
    if not 0 < len(name) <= MAX_DATAREP_STRING:
        detail = (
            f"a representation's name has 1 to {MAX_DATAREP_STRING} characters, not {len(name)}"
        )
        raise errors.MPIError(errors.ERR_ARG, detail)
    for function in (extent_fn, *(given for given in (read_fn, write_fn) if given is not None)):
        if not callable(function):
            raise TypeError(f"a data representation needs functions, not {function!r}")
    functions = _Registered(name, read_fn, write_fn, extent_fn)
    encoding = Encoding(
        functions.size_of, functions.stored_type, functions.encode, functions.decode
    )
    if _encodings.setdefault(name, encoding) is not encoding:
        raise errors.MPIError(errors.ERR_DUP_DATAREP, f"{name!r} is defined already")
