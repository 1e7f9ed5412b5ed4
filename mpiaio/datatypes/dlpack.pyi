from typing import Final, final

NARROW_FLOAT: Final[str]

@final
class DLPackArray:
    """An array's export through DLPack, which keeps its memory alive."""

    @property
    def array(self) -> object: ...
    @property
    def base(self) -> object:
        """The tensor that it is a view of, or None."""

    @property
    def kind(self) -> str | None:
        """As in NumPy, or "bf" for bfloat, or `NARROW_FLOAT`."""

    @property
    def address(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""

    @property
    def itemsize(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def readonly(self) -> bool: ...
    @property
    def on_device(self) -> bool:
        """Whether its library does not promise that the host can read it."""

    @property
    def is_cuda(self) -> bool: ...
    @property
    def is_produced(self) -> bool:
        """Whether its export has waited for the work that its library had queued on a GPU."""

    def work_stream(self, stream: int | None) -> int | None:
        """Have its library order a stream behind the work queued so far. Gives that stream."""

    @property
    def in_autograd_graph(self) -> bool:
        """Whether it is a result that PyTorch differentiates, which makes it read-only here."""

def dlpack_array(data: object) -> DLPackArray | None:
    """Export an array, if it has DLPack. A DLPackArray is returned as it is."""
