from typing import Self

from mpiaio.datatypes.buffer_descriptor import BufferDescriptor

class Span:
    """Bytes at an address, offered through the buffer protocol. Empty until it is pointed."""

    _address: int
    _nbytes: int
    _readonly: bool
    _owner: object  # keeps the bytes alive
    _obj: object  # whose bytes they are, as the program sees it
    _on_device: bool

    def _point_at(self, address: int, nbytes: int, readonly: bool, owner: object) -> Self: ...
    def _point_at_whole(self, data: object) -> bool:
        """Point at all of a contiguous buffer. False if it is of a kind that needs `expose`."""

    @classmethod
    def _over(cls, desc: BufferDescriptor, nbytes: int) -> Self:
        """The first bytes of a dense descriptor."""

    def _view(self, start: int, nbytes: int, readonly: bool) -> Self:
        """Some of the bytes. The caller checks the range."""

    def _clear(self) -> None:
        """Become empty. The owner goes once no view of the bytes is left."""

    def __buffer__(self, flags: int, /) -> memoryview: ...

def address_of(exporter: object) -> int:
    """Where a buffer's first element lies."""

def arrangement_of(
    shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int
) -> tuple[bool, bool, bool]:
    """Whether an array is in Fortran order, is contiguous, and surely has elements that overlap.

    A slice of a Fortran-contiguous array is in Fortran order too, as `np.empty_like` sees it.
    """
