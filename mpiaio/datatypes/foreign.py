"""Arrays that offer their memory through DLPack or the CUDA array interface."""

import math
import os
import struct
import sys
from collections.abc import Sequence
from operator import index
from typing import Any, Final, NamedTuple

from mpiaio._binding import Span, capsule_address, refuses_writing

# DLPack's device types that the host may read: CPU, pinned (CUDA and ROCm), and managed.
_CPU: Final = 1
_HOST_DEVICES: Final = (_CPU, 3, 11, 13)
NARROW_FLOAT: Final = "narrow float"  # the kind of float8, float6 and float4, in all variants
_DLPACK_KINDS: Final = {0: "i", 1: "u", 2: "f", 4: "bf", 5: "c", 6: "b"} | dict.fromkeys(
    range(7, 18), NARROW_FLOAT
)
_DLPACK_READ_ONLY: Final = 1
_DLPACK_IS_COPIED: Final = 2  # what is written to it never reaches the program's array
# DLManagedTensorVersioned, up to its tensor: major version, and flags.
_VERSIONED: Final = struct.Struct("=I20xQ")
# DLTensor: data, dimensions, type (kind, bits, lanes), shape, strides, and offset.
_TENSOR: Final = struct.Struct("=Q8xiBBHQQQ")

_PAGE_SIZE: Final = 4096
_PAGES_AT_ONCE: Final = 1024  # the most that writev takes


class ForeignArray(NamedTuple):
    address: int
    shape: tuple[int, ...]
    fortran: bool
    itemsize: int
    readonly: bool
    kind: str | None  # as in NumPy
    on_device: bool
    owner: object

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize


class _Export:
    """Keeps a DLPack array's memory alive.

    It may be dropped while an exception propagates. A capsule's destructor that runs Python would
    clear that exception, so the capsule goes in `__del__`, around which the interpreter saves it.
    """

    def __init__(self, array: object, capsule: object) -> None:
        self._array, self._capsule = array, capsule

    def __del__(self) -> None:
        del self._capsule


def _span(address: int, nbytes: int) -> Span:
    return Span()._point_at(address, nbytes, True, None)


def is_reachable(address: int, nbytes: int) -> bool:
    """Whether this process can read the memory. The kernel tries, and reports what would fault."""
    if not 0 <= address <= address + nbytes <= sys.maxsize:
        return False
    pages = range(address - address % _PAGE_SIZE, address + nbytes, _PAGE_SIZE)
    reader, writer = os.pipe()
    try:
        for first in range(0, len(pages), _PAGES_AT_ONCE):
            probes = [_span(page, 1) for page in pages[first : first + _PAGES_AT_ONCE]]
            if os.writev(writer, probes) < len(probes):
                return False
            os.read(reader, len(probes))
    except OSError:
        return False
    finally:
        os.close(reader)
        os.close(writer)
    return True


def _is_fortran(shape: Sequence[int], strides: Sequence[int] | None, unit: int) -> bool:
    """The order of an array, which must be contiguous in C or Fortran order."""
    if min(shape, default=0) < 0:
        raise BufferError(f"the array's shape {shape} has a negative length")
    if strides is None or 0 in shape:
        return False
    axes = [axis for axis in zip(shape, strides, strict=True) if axis[0] > 1]
    for ordered in (axes[::-1], axes):
        lengths = [length for length, _ in ordered]
        if all(step == unit * math.prod(lengths[:i]) for i, (_, step) in enumerate(ordered)):
            return ordered is axes
    raise BufferError(f"the array is not contiguous: its shape is {shape}, its strides {strides}")


def _export_capsule(array: Any, device: int) -> tuple[object, bool]:
    """The capsule, and whether it is versioned. Left unconsumed, it keeps the memory alive."""
    options = {} if device == _CPU else {"stream": -1}
    try:
        return array.__dlpack__(**options, max_version=(1, 0), copy=False), True
    except TypeError:  # an exporter from before DLPack 1.0
        return array.__dlpack__(**options), False


def _from_dlpack(array: Any) -> ForeignArray:
    device, _ = map(index, array.__dlpack_device__())
    capsule, versioned = _export_capsule(array, device)
    flags = 0
    if versioned and (tensor := capsule_address(capsule, b"dltensor_versioned")):
        major, flags = _VERSIONED.unpack(_span(tensor, _VERSIONED.size))
        if major != 1:
            raise BufferError(f"the array uses DLPack version {major}, and only 1 is known")
        tensor += _VERSIONED.size
    elif not (tensor := capsule_address(capsule, b"dltensor")):
        raise BufferError(f"__dlpack__ returned {capsule!r}, which is not an unused DLPack capsule")
    elif refuses_writing(array):  # an unversioned capsule, as JAX gives, has no read-only flag
        flags = _DLPACK_READ_ONLY

    data, ndim, code, bits, lanes, shape, strides, offset = _TENSOR.unpack(
        _span(tensor, _TENSOR.size)
    )
    if ndim < 0 or (ndim and not shape):
        raise BufferError(f"the DLPack array has {ndim} dimensions, and no shape to match")

    def integers_at(address: int) -> tuple[int, ...]:
        return struct.unpack(f"={ndim}q", _span(address, 8 * ndim))

    shape = integers_at(shape)
    fortran = _is_fortran(shape, integers_at(strides) if strides else None, 1)
    itemsize, kind = (bits * lanes + 7) // 8, _DLPACK_KINDS.get(code)
    if lanes != 1 and kind != NARROW_FLOAT:
        kind = "c" if (kind, lanes) == ("f", 2) else None
    readonly = bool(flags & (_DLPACK_READ_ONLY | _DLPACK_IS_COPIED))
    on_device, owner = device not in _HOST_DEVICES, _Export(array, capsule)
    return ForeignArray(data + offset, shape, fortran, itemsize, readonly, kind, on_device, owner)


def _from_cuda_interface(array: Any) -> ForeignArray:
    interface = array.__cuda_array_interface__
    address, readonly = interface["data"]
    typestr = interface["typestr"]
    order, itemsize = typestr[:1], int(typestr[2:])
    if order not in "|=" + ("<" if sys.byteorder == "little" else ">"):
        raise BufferError(f"the CUDA array's type {typestr!r} is not in native byte order")
    if interface.get("mask") is not None:
        raise BufferError("the CUDA array has a mask, which a message cannot carry")
    shape = tuple(interface["shape"])
    fortran = _is_fortran(shape, interface.get("strides"), itemsize)
    fields = interface.get("descr")
    if fields is not None and list(fields) != [("", typestr)]:
        import warnings

        warnings.warn("the CUDA array's fields ('descr') are ignored", RuntimeWarning, stacklevel=2)
    return ForeignArray(
        address or 0, shape, fortran, itemsize, bool(readonly), typestr[1], True, array
    )


def foreign_array(array: object) -> ForeignArray | None:
    """Describe an array that has one of the two interfaces."""
    if hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__"):
        found = _from_dlpack(array)
    elif hasattr(array, "__cuda_array_interface__"):
        found = _from_cuda_interface(array)
    else:
        return None
    if found.on_device and found.nbytes and not is_reachable(found.address, found.nbytes):
        raise BufferError(
            f"the {type(array).__name__} is in GPU memory that the host cannot reach: "
            "copy it to the host, or use pinned or managed memory"
        )
    return found
