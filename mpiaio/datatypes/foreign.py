"""Arrays that offer their memory through DLPack or the CUDA array interface."""

import math
import os
import sys
from typing import Any, Final, NamedTuple

from mpiaio._binding import (
    DeviceArray,
    DLPackArray,
    Span,
    arrangement_of,
    cuda_trouble,
    device_array,
    dlpack_array,
)

_PAGE_SIZE: Final = 4096
_PAGES_AT_ONCE: Final = 1024  # the most that writev takes
_LEGACY_STREAM: Final = 1


class CudaArray(NamedTuple):
    """What the CUDA array interface says, under the names that `DLPackArray` has."""

    array: Any
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int
    readonly: bool
    kind: str
    on_device: bool = True
    is_cuda: bool = True
    is_produced: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def base(self) -> object:
        return getattr(self.array, "base", None)

    def work_stream(self, _spare: int) -> int | None:
        """The stream that the interface names now. Before version 3 it had no word for that."""
        interface = self.array.__cuda_array_interface__
        unnamed = _LEGACY_STREAM if interface.get("version", 0) < 3 else None
        stream: int | None = interface.get("stream", unnamed)
        return stream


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


def _from_cuda_interface(array: Any) -> CudaArray:
    interface = array.__cuda_array_interface__
    address, readonly = interface["data"]
    typestr = interface["typestr"]
    order, itemsize = typestr[:1], int(typestr[2:])
    if order not in "|=" + ("<" if sys.byteorder == "little" else ">"):
        raise BufferError(f"the CUDA array's type {typestr!r} is not in native byte order")
    if interface.get("mask") is not None:
        raise BufferError("the CUDA array has a mask, which a message cannot carry")
    shape = tuple(interface["shape"])
    if min(shape, default=0) < 0:
        raise BufferError(f"the array's shape {shape} has a negative length")
    if (strides := interface.get("strides")) is None:
        strides = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    elif len(strides := tuple(strides)) != len(shape):
        raise ValueError(f"the CUDA array has the shape {shape}, but the strides {strides}")
    fields = interface.get("descr")
    if fields is not None and list(fields) != [("", typestr)]:
        import warnings

        warnings.warn("the CUDA array's fields ('descr') are ignored", RuntimeWarning, stacklevel=2)
    return CudaArray(
        array, address or 0, shape, tuple(strides), itemsize, bool(readonly), typestr[1]
    )


def _why_not_staged(found: DLPackArray | CudaArray) -> str:
    if not found.is_cuda:
        return "only CUDA devices are supported"
    if trouble := cuda_trouble():
        return f"there is no CUDA driver to copy it ({trouble})"
    return "the CUDA driver does not know its address"


def _check_reachable(found: DLPackArray | CudaArray) -> None:
    _, contiguous, _ = arrangement_of(found.shape, found.strides, found.itemsize)
    if not is_reachable(found.address, found.nbytes if contiguous else found.itemsize):
        raise BufferError(
            f"the {type(found.array).__name__} is in GPU memory that the host cannot reach, and "
            f"{_why_not_staged(found)}: copy it to the host, or use pinned or managed memory"
        )
    if not contiguous:
        raise BufferError(
            f"the GPU array is not contiguous: its shape is {found.shape}, "
            f"its strides {found.strides}"
        )


def foreign_array(array: object) -> DLPackArray | CudaArray | None:
    """Describe an array that has one of the two interfaces."""
    found: DLPackArray | CudaArray | None = dlpack_array(array)
    if found is None and hasattr(array, "__cuda_array_interface__"):
        found = _from_cuda_interface(array)
    return found


def staged_array(found: DLPackArray | CudaArray) -> DeviceArray | None:
    """Wait for the producer of an array that the CUDA driver is to copy. None for any other."""
    if not (found.on_device and found.nbytes):
        return None
    device = device_array(found) if found.is_cuda else None
    if device is None:
        _check_reachable(found)
    elif not found.is_produced:
        device.wait_for_producer()
    return device
