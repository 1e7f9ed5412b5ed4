"""Raw memory: `MPI.buffer`, allocation and addresses."""

import sys
from operator import index
from typing import Any, Final, final, overload

from mpiaio import errors
from mpiaio._binding import Block, DLPackArray, Span, address_of
from mpiaio.datatypes.exposure import expose, read_only_error
from mpiaio.datatypes.foreign import foreign_array
from mpiaio.datatypes.specs import Bottom, Buffer
from mpiaio.objects.info import INFO_NULL, InfoLike, hints_of

_NOTHING: Final = object()
_LEAST_ALIGNMENT: Final = 64
_PYTHON_SIZES: Final = ((bool, 1), (int, 8), (float, 8), (complex, 16))


@final
class buffer(Span):
    """A view of contiguous bytes, which can be indexed, sliced and used as any buffer."""

    __slots__ = ()

    def __init__(self, buf: Buffer = _NOTHING, /) -> None:
        if buf is not _NOTHING and not self._point_at_whole(buf):
            memory = expose(buf, False).on_host().contiguous()
            self._point_at(memory.address, memory.nbytes, memory.readonly, memory.owner)
            self._obj, self._on_device = buf, memory.on_device

    @staticmethod
    def allocate(nbytes: int, clear: bool = False) -> "buffer":
        """Allocate memory, zeroed if `clear` is set, that lasts as long as it is referred to."""
        if index(nbytes) < 0:
            raise ValueError(f"cannot allocate {nbytes} bytes")
        allocated = buffer._over(Block(nbytes), index(nbytes))
        if clear:
            allocated[:] = 0
        return allocated

    @staticmethod
    def frombuffer(obj: Buffer, readonly: bool = False) -> "buffer":
        """View an object's bytes. Unless `readonly` is set, they must be writable."""
        whole = buffer(obj)
        if whole.readonly and not readonly:
            raise read_only_error(obj, whole._owner)
        return whole.toreadonly() if readonly else whole

    @staticmethod
    def fromaddress(address: int, nbytes: int, readonly: bool = False) -> "buffer":
        """View the bytes at an address. The caller keeps them alive."""
        if nbytes < 0 or (nbytes and not address):
            raise ValueError(f"there cannot be {nbytes} bytes at address {address}")
        return buffer()._point_at(address, nbytes, readonly, None)

    @property
    def address(self) -> int:
        """The address of the first byte."""
        return self._address

    @property
    def obj(self) -> Buffer | None:
        """The object whose bytes these are, if there is one."""
        return self._obj

    @property
    def nbytes(self) -> int:
        """The number of bytes."""
        return self._nbytes

    @property
    def readonly(self) -> bool:
        """Whether writing is refused."""
        return self._readonly

    @property
    def format(self) -> str:
        """Always `"B"`, for unsigned bytes."""
        return "B"

    @property
    def itemsize(self) -> int:
        """Always 1."""
        return 1

    def _bytes(self) -> memoryview:
        if self._on_device:
            raise BufferError("the buffer belongs to a GPU array, so use it through that array")
        return memoryview(self)

    def cast(self, format: str, shape: list[int] | tuple[int, ...] | None = None) -> memoryview:
        """Return a `memoryview` of the bytes, with another format and shape."""
        view: Any = self._bytes()
        result: memoryview = view.cast(format) if shape is None else view.cast(format, shape)
        return result

    def tobytes(self, order: str | None = None) -> bytes:
        """Return a copy of the bytes. With one dimension, `order` makes no difference."""
        return self._bytes().tobytes()

    def toreadonly(self) -> "buffer":
        """Return a view of the same bytes that refuses writing."""
        return self._view(0, self._nbytes, True)

    def release(self) -> None:
        """Let go of the memory, and become empty."""
        self._clear()
        self._obj, self._on_device = None, False

    def __len__(self) -> int:
        return self._nbytes

    def _slice(self, item: slice) -> "buffer":
        start, stop, step = item.indices(self._nbytes)
        if step != 1:
            raise IndexError(f"a slice of a buffer cannot have step {step}")
        return self._view(start, stop - start if stop > start else 0, self._readonly)

    @overload
    def __getitem__(self, item: int, /) -> int: ...
    @overload
    def __getitem__(self, item: slice, /) -> "buffer": ...
    def __getitem__(self, item: int | slice, /) -> "int | buffer":
        return self._slice(item) if isinstance(item, slice) else self._bytes()[index(item)]

    def __setitem__(self, item: int | slice, value: int | Buffer, /) -> None:
        if not isinstance(item, slice):
            self._bytes()[index(item)] = value
            return
        target = self._slice(item)._bytes()
        if hasattr(value, "__len__") or not hasattr(value, "__index__"):
            target[:] = memoryview(value if type(value) is buffer else buffer(value))
            return
        filler = bytes([value]) * min(len(target), 1 << 16)
        for start in range(0, len(target), 1 << 16):
            target[start : start + len(filler)] = filler[: len(target) - start]

    def __delitem__(self, item: int | slice, /) -> None:
        raise NotImplementedError("bytes cannot be deleted from a buffer")


memory = buffer


def _alignment_in(info: InfoLike) -> int:
    hint = hints_of(info).get("mpi_minimum_memory_alignment", "1")
    alignment = int(hint) if hint.isdecimal() else 0
    if alignment.bit_count() != 1:
        detail = f"mpi_minimum_memory_alignment is {hint!r}, which is not a power of two"
        raise errors.MPIError(errors.ERR_INFO_VALUE, detail)
    return max(alignment, _LEAST_ALIGNMENT)


def Alloc_mem(size: int, info: InfoLike = INFO_NULL) -> buffer:
    """Allocate `size` bytes, aligned to 64 or to the hint `mpi_minimum_memory_alignment`.

    Unlike in C, the memory also goes once nothing refers to it.

    Raises:
        Exception: `ERR_NO_MEM` if there is not enough, `ERR_ARG` if the size is negative.
    """
    if index(size) < 0:
        raise errors.MPIError(errors.ERR_ARG, f"cannot allocate {size} bytes")
    alignment = _LEAST_ALIGNMENT if info is INFO_NULL else _alignment_in(info)
    try:
        block = Block(size + alignment - 1)
    except (MemoryError, OverflowError):
        raise errors.MPIError(errors.ERR_NO_MEM, f"cannot allocate {size} bytes") from None
    aligned = -(-block.address // alignment) * alignment
    return buffer.__new__(buffer)._point_at(aligned, size, False, block)


def Free_mem(mem: buffer) -> None:
    """Give back memory from `Alloc_mem`. Arrays and operations that still use it keep it alive."""
    if isinstance(mem, buffer):
        mem.release()
    else:
        # Only check that it is a buffer. A view of allocated memory keeps that until it is dropped.
        expose(mem, False)


def Get_address(location: Buffer | Bottom) -> int:
    """Return the address of a buffer's first element, for datatypes that are used with `BOTTOM`."""
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(location, numpy.ndarray) and not location.dtype.hasobject:
        return address_of(location)
    if location is None:
        return 0
    memory = expose(location, False)
    # As in mpi4py, DLPack gives the address of a contiguous array only.
    return (memory.contiguous() if isinstance(memory.owner, DLPackArray) else memory).address


def Aint_add(base: int, disp: int) -> int:
    """Return the address that lies `disp` bytes after `base`."""
    return index(base) + index(disp)


def Aint_diff(addr1: int, addr2: int) -> int:
    """Return how many bytes `addr1` lies after `addr2`."""
    return index(addr1) - index(addr2)


def Sizeof(x: Any) -> int:
    """Return the size in bytes of a scalar, or of one element of an array.

    Python's numbers have the sizes that NumPy gives them.
    """
    for python_type, size in _PYTHON_SIZES:
        if isinstance(x, python_type):
            return size
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(x, numpy.ndarray | numpy.generic):
        return int(x.itemsize)
    array = foreign_array(x)
    return memoryview(x).itemsize if array is None else array.itemsize
