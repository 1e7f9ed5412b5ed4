from mpiaio.datatypes.exposure import Elements
from mpiaio.datatypes.kernels import Reduction
from mpiaio.datatypes.region import Region
from mpiaio.engine.operation import Operation
from mpiaio.rma.control import Control

class Target:
    """A rank's part of a window. Each access gives the operation that completes it locally.

    `place` is the items at the target. The caller has checked it, and that the data fits.
    """

    rank: int
    size: int  # negative in a dynamic window, where the target alone knows what may be accessed
    disp_unit: int
    base: int
    owner: object
    control: Control
    elements: Elements | None  # of the array that is the part, if it is more than bytes
    locked: bool  # this process has a passive-target epoch on it
    started: bool  # it is in the group of this process's Start

    def __init__(
        self,
        rank: int,
        size: int,
        disp_unit: int,
        base: int = 0,
        owner: object = None,
        control: Control | None = None,
    ) -> None: ...
    def fit(self, place: Region) -> Region:
        """Items within the part, with what `elements` says of their type and byte order."""

    def put(self, data: Region, place: Region) -> Operation[None]: ...
    def get(self, place: Region, result: Region) -> Operation[None]: ...
    def update(
        self, operand: Region | None, place: Region, result: Region | None, reduction: Reduction
    ) -> Operation[None]:
        """Combine each element atomically, and keep what it was if there is a `result`."""

    def swap(
        self, operand: Region, expected: Region, place: Region, result: Region
    ) -> Operation[None]: ...
    def flush(self, local: bool) -> Operation[None]: ...
