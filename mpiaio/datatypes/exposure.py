"""The memory behind an object that a program passes as a buffer, and items placed in it."""

import sys
from types import FrameType
from typing import Any, Final

from mpiaio import errors
from mpiaio.datatypes import layouts
from mpiaio.datatypes.foreign import foreign_array, is_reachable
from mpiaio.datatypes.named import CODES
from mpiaio.datatypes.pointers import Span, address_of
from mpiaio.datatypes.region import Item, Region, Swapped, region_at

_OTHER_ORDER: Final = (">", "!") if sys.byteorder == "little" else ("<",)
UNTYPED: Final = "untyped"  # the code of plain bytes, which may hold anything


class CountError(errors.MPIError, ValueError):
    """A count that does not fit its buffer. Programs written for mpi4py catch it as ValueError."""


class Exposed:
    """An object's memory."""

    __slots__ = ("address", "code", "nbytes", "on_device", "owner", "readonly", "stream", "swapped")

    def __init__(self, address: int, nbytes: int, readonly: bool, code: str, owner: object) -> None:
        self.address = address
        self.nbytes = nbytes
        self.readonly = readonly
        self.code = code  # the type code of its elements
        self.owner = owner
        self.on_device = False
        self.swapped = False  # its elements are not in native byte order
        self.stream: Region | None = None  # its elements in C order, if it is not contiguous

    def _follow_strides(self, array: Any) -> None:
        layout = layouts.strided(array.itemsize, array.shape, array.strides)
        self.stream = region_at(self.address, 1, Item(layout, 0, None), self.owner)

    def contiguous(self) -> "Exposed":
        if self.stream is not None:
            raise BufferError("the array is not contiguous, and this call needs plain memory")
        return self

    def place(self, offset: int, count: int, item: Item) -> Region:
        """`count` items, from a byte offset. They must lie within the memory."""
        if count < 0:
            raise CountError(errors.ERR_COUNT, f"message: negative count {count}")
        low, high = item.layout.span(count)
        if low == high:
            return region_at(self.address, count, item, self.owner)
        if offset + low < 0 or offset + high > self.nbytes:
            self._check_beyond(count, offset + low, offset + high)
        if self.stream is None:
            region = region_at(self.address + offset, count, item, self.owner)
        elif layouts.is_contiguous(item.layout):
            region = self.stream.retyped(offset, count, item)
        else:
            raise BufferError(
                "the array is not contiguous and the datatype has gaps: pass one or the other"
            )
        if (
            self.swapped
            and (element := CODES.get(self.code))
            and item.signature == element.signature
        ):
            return Swapped(region, element.alignment)
        return region

    def _check_beyond(self, count: int, low: int, high: int) -> None:
        """Allow items that reach outside a view, but stay within the array that it is part of."""
        first, last = self.address + low, self.address + high
        whole = self if self.stream else _outermost(self)
        if whole.nbytes == 0 and whole.owner is None:  # a bare address, such as BOTTOM
            if is_reachable(first, 1) and is_reachable(last - 1, 1):
                return
            raise BufferError(f"the datatype reaches from {first:#x} to {last:#x}, outside memory")
        if first < whole.address or last > whole.address + whole.nbytes:
            raise CountError(
                errors.ERR_COUNT,
                f"message: {count} items need bytes {low} to {high} "
                f"of a buffer that has {self.nbytes}",
            )


def _outermost(memory: Exposed) -> Exposed:
    """The largest contiguous buffer that the memory is a view of."""
    owner = memory.owner
    while (owner := getattr(owner, "base", getattr(owner, "obj", None))) is not None:
        try:
            outer = expose(owner, False)
        except TypeError:
            continue
        if outer.stream is None and outer.nbytes > memory.nbytes:
            memory = outer
    return memory


def _lowercase_advice() -> str:
    """Name the call for objects that matches the call that the program is making."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        call = frame.f_code.co_name
        if call[0].isupper() and frame.f_globals.get("__name__", "").startswith("mpiaio."):
            name = call.lower().removesuffix("_init")
            for lowercase in (name, name.removesuffix("_replace"), name[:-1]):
                if hasattr(frame.f_locals.get("self"), lowercase):
                    return f"use the lowercase {lowercase}(), which pickles objects, not {call}()"
        frame = frame.f_back
    return "use a lowercase call, such as send(), recv() or bcast(), which pickles objects"


def _object_array_error() -> TypeError:
    return TypeError(f"an array of dtype object holds pointers, not data: {_lowercase_advice()}")


def _expose_ndarray(array: Any) -> Exposed:
    # The buffer protocol has no format for some types, such as dates, so read the dtype.
    dtype, flags = array.dtype, array.flags
    if dtype.hasobject:
        raise _object_array_error()
    code = dtype.str[1:] if dtype.kind in "SUV" else dtype.char
    memory = Exposed(address_of(array), array.nbytes, not flags.writeable, code, array)
    memory.swapped = not dtype.isnative
    if not flags.forc:
        memory._follow_strides(array)
    return memory


def _expose_view(view: memoryview) -> Exposed:
    if view.format.lstrip("@=<>!") == "O":
        raise _object_array_error()
    if view.suboffsets:
        raise BufferError("a buffer with suboffsets holds pointers, not data")
    code = UNTYPED if view.format == "B" else view.format.lstrip("@=<>!")
    if code in ("l", "L") and view.itemsize == 4:  # with a byte order, sizes are the standard ones
        code = "i" if code == "l" else "I"
    owner = None if view.obj is None and view.nbytes == 0 else view
    memory = Exposed(address_of(view), view.nbytes, view.readonly, code, owner)
    memory.swapped = view.format.startswith(_OTHER_ORDER)
    if not view.contiguous:
        memory._follow_strides(view)
    return memory


def _expose_foreign(data: object) -> Exposed:
    array = foreign_array(data)
    if array is None:
        raise TypeError(f"a {type(data).__name__} is not a buffer: {_lowercase_advice()}")
    typestr = f"{array.kind}{array.itemsize}"
    code = typestr if typestr in CODES or typestr == "bf2" else UNTYPED
    memory = Exposed(array.address, array.nbytes, array.readonly, code, array.owner)
    memory.on_device = array.on_device
    return memory


def expose(data: Any, writable: bool) -> Exposed:
    """The memory of an object with the buffer protocol, DLPack or the CUDA array interface."""
    numpy = sys.modules.get("numpy")  # if it was never imported, this is not one of its arrays
    if isinstance(data, getattr(numpy, "ndarray", ())):
        memory = _expose_ndarray(data)
    else:
        try:
            view = memoryview(data)
        except (TypeError, BufferError):
            view = None
        memory = _expose_foreign(data) if view is None else _expose_view(view)
        if isinstance(data, Span):
            memory.on_device = getattr(data, "_on_device", False)
    if writable and memory.readonly:
        raise BufferError(f"the {type(data).__name__} is read-only, and this call writes to it")
    return memory
