"""The memory behind an object that a program passes as a buffer, and items placed in it."""

import sys
from types import FrameType
from typing import Any, Final, NamedTuple

from mpiaio import errors
from mpiaio._binding import (
    NARROW_FLOAT,
    BufferDescriptor,
    CommittedType,
    DeviceArray,
    DLPackArray,
    Span,
    Swapped,
    address_of,
    arrangement_of,
    desc_at,
)
from mpiaio.datatypes import typereps
from mpiaio.datatypes.element_types import BYTE_LABELS, OPAQUE, signature_of
from mpiaio.datatypes.foreign import foreign_array, is_reachable, staged_array
from mpiaio.datatypes.named import CODES, NAMED

_OTHER_ORDER: Final = (">", "!") if sys.byteorder == "little" else ("<",)
UNTYPED: Final = "untyped"  # the code of plain bytes, which may hold anything
_CHAR: Final = signature_of("S1")

CountError = errors.MPIValueError  # the pickles of release 0.1.0 look for the class here


class Elements(NamedTuple):
    """An array's own element type and order, whatever datatype (*label*) is passed with it.

    It is plain data, so that the ranks of a window can tell each other about their arrays.
    """

    signature: int = 0  # 0 for bytes and records
    size: int = 1
    swap_width: int = 0  # if they are not in native byte order, the bytes in each real number
    shape: tuple[int, ...] = ()
    fortran: bool = False  # they travel with the first index running fastest
    nbytes: int = 0

    def mark(self, desc: BufferDescriptor) -> None:
        """Record what the array holds in the `contents` of a descriptor that lies within it."""
        desc.mark(self.signature, self.shape, self.fortran, self.nbytes)

    def in_native_order(self, desc: BufferDescriptor) -> BufferDescriptor:
        """The descriptor, converted as it is read and written, unless it is labelled as bytes."""
        width = self.swap_width
        if width and desc.signature not in BYTE_LABELS and desc.nbytes % width == 0:
            return Swapped(desc, width)
        return desc


class Exposed:
    """An object's memory."""

    __slots__ = (
        "address", "code", "device", "elements", "nbytes", "on_device", "overlaps_itself",
        "owner", "readonly", "stream",
    )  # fmt: skip

    def __init__(self, address: int, nbytes: int, readonly: bool, code: str, owner: object) -> None:
        self.address = address
        self.nbytes = nbytes
        self.readonly = readonly
        self.code = code  # the type code of its elements
        self.owner = owner
        self.device: DeviceArray | None = None  # if the CUDA driver copies its bytes
        self.on_device = self.overlaps_itself = False
        self.elements = Elements()
        # Its elements in their order, if it is not contiguous.
        self.stream: BufferDescriptor | None = None

    def _describe(self, array: Any, signature: int, swap_width: int) -> None:
        """Take the elements and their places from an ndarray, a memoryview or a foreign array."""
        shape, strides = array.shape, array.strides
        fortran, contiguous, self.overlaps_itself = arrangement_of(shape, strides, array.itemsize)
        self.elements = Elements(signature, array.itemsize, swap_width, shape, fortran, self.nbytes)
        if not contiguous:
            axes = slice(None, None, -1 if fortran else 1)
            typerep = typereps.strided(array.itemsize, shape[axes], strides[axes])
            committed = CommittedType(typerep, 0, None)
            self.stream = desc_at(self.address, 1, committed, self.device or self.owner)

    def contiguous(self) -> "Exposed":
        if self.stream is not None:
            raise BufferError("the array is not contiguous, and this call needs plain memory")
        return self

    def on_host(self) -> "Exposed":
        if self.device is not None and not self.device.host_can_address:
            raise BufferError(
                "the array is in GPU memory, which a window or an MPI.buffer cannot use: copy it "
                "to the host, or use pinned or managed memory"
            )
        return self

    def place(self, offset: int, count: int, committed: CommittedType) -> BufferDescriptor:
        """`count` items, from a byte offset. They must lie within the memory."""
        if count < 0:
            raise errors.MPIValueError(errors.ERR_COUNT, f"message: negative count {count}")
        low, high = committed.typerep.span(count)
        if low == high:
            offset = 0
        elif offset + low < 0 or offset + high > self.nbytes:
            self._check_beyond(count, offset + low, offset + high)
        if self.stream is None or low == high:
            desc = desc_at(self.address + offset, count, committed, self.device or self.owner)
        elif typereps.is_contiguous(committed.typerep):
            desc = self.stream.retyped(offset, count, committed)
        else:
            raise BufferError(
                "the array is not contiguous and the datatype has gaps: pass one or the other"
            )
        self.elements.mark(desc)
        return self.elements.in_native_order(desc)

    def _check_beyond(self, count: int, low: int, high: int) -> None:
        """Allow items that reach outside a view, but stay within the array that it is part of."""
        first, last = self.address + low, self.address + high
        whole = self if self.stream else _outermost(self)
        if whole.nbytes == 0 and whole.owner is None:  # a bare address, such as BOTTOM
            if is_reachable(first, 1) and is_reachable(last - 1, 1):
                return
            raise BufferError(f"the datatype reaches from {first:#x} to {last:#x}, outside memory")
        if first < whole.address or last > whole.address + whole.nbytes:
            raise errors.MPIValueError(
                errors.ERR_COUNT,
                f"message: {count} items need bytes {low} to {high} "
                f"of a buffer that has {self.nbytes}",
            )


def _signature_of_code(code: str) -> int:
    """Characters count as bytes, since programs use arrays of them as raw storage."""
    state = NAMED["BFLOAT16_T"] if code == "bf2" else CODES.get(code)
    return 0 if state is None or state.signature == _CHAR else state.signature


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
    dtype = array.dtype
    if dtype.hasobject:
        raise _object_array_error()
    code = dtype.str[1:] if dtype.kind in "SUV" else dtype.char
    if dtype.isbuiltin == 2:  # from another package, such as ml_dtypes
        code = "bf2" if dtype.type.__name__ == "bfloat16" else dtype.name
        signature = signature_of(code) if code == "bf2" else OPAQUE
    elif dtype.kind in "Mm":
        signature = signature_of(dtype.str[1:])
    elif dtype.kind == "V" and not dtype.isnative:  # records, whose fields are not converted
        signature = OPAQUE
    else:
        signature = _signature_of_code(code)
    swap_width = 0 if dtype.isnative or signature == OPAQUE else dtype.alignment
    memory = Exposed(address_of(array), array.nbytes, not array.flags.writeable, code, array)
    memory._describe(array, signature, swap_width)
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
    swapped = view.format.startswith(_OTHER_ORDER) and code in CODES
    swap_width = CODES[code].alignment if swapped else 0
    memory._describe(view, _signature_of_code(code), swap_width)
    return memory


def _expose_foreign(data: object) -> Exposed:
    array = foreign_array(data)
    if array is None:
        raise TypeError(f"a {type(data).__name__} is not a buffer: {_lowercase_advice()}")
    typestr = f"{array.kind}{array.itemsize}"
    if typestr in CODES or typestr == "bf2":
        code, signature = typestr, _signature_of_code(typestr)
    else:
        code, signature = NARROW_FLOAT if array.kind == NARROW_FLOAT else UNTYPED, OPAQUE
    memory = Exposed(array.address, array.nbytes, array.readonly, code, array)
    memory.device = device = staged_array(array)
    memory._describe(array, signature, 0)
    memory.on_device = array.on_device and not (device and device.host_can_address)
    return memory


def _has_no_format(dtype: Any) -> bool:
    """Whether the buffer protocol cannot describe a type: a time, or one of another package."""
    return bool(dtype.kind in "Mm" or dtype.isbuiltin == 2)


def read_only_error(data: object, owner: object) -> BufferError:
    """For a call that would write to `data`. `owner` is that of its memory."""
    if isinstance(owner, DLPackArray):
        if owner.in_autograd_graph:
            return BufferError(
                "this call writes to a tensor that has a grad_fn, and backward() would not know "
                "of it: pass tensor.detach()"
            )
        data = owner.array
    advice = ""
    if type(data).__module__.startswith("jax"):
        advice = ". JAX's arrays are immutable: use a NumPy array, and then jnp.asarray"
    return BufferError(
        f"the {type(data).__name__} is read-only, and this call writes to it{advice}"
    )


def expose(data: Any, writable: bool) -> Exposed:
    """The memory of an object with the buffer protocol, DLPack or the CUDA array interface."""
    numpy = sys.modules.get("numpy")  # if it was never imported, this is not one of its arrays
    if isinstance(data, getattr(numpy, "ndarray", ())):
        memory = _expose_ndarray(data)
    elif numpy and isinstance(data, numpy.generic) and _has_no_format(data.dtype):
        memory = _expose_ndarray(numpy.array(data))
        memory.readonly = True
    else:
        try:
            view = memoryview(data)
        except (TypeError, BufferError):
            view = None
        memory = _expose_foreign(data) if view is None else _expose_view(view)
        if isinstance(data, Span):
            memory.on_device = data._on_device
    if writable and memory.readonly:
        raise read_only_error(data, memory.owner)
    if writable and memory.overlaps_itself:
        raise BufferError(
            "this call writes to an array whose elements share memory, as after expand() or "
            "broadcasting: pass a copy"
        )
    return memory
