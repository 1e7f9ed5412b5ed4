from collections.abc import Iterable
from typing import ClassVar, Self, final

@final
class Grid:
    """A Cartesian topology. Its methods are for one that is known to fit a communicator."""

    kind: ClassVar[int]
    dims: list[int]  # all positive
    periods: list[int]  # as many, each 0 or 1
    size: int

    def __new__(cls, dims: list[int], periods: list[int]) -> Self: ...
    def coords_of(self, rank: int) -> list[int]: ...
    def rank_at(self, coords: Iterable[int]) -> int:
        """ERR_ARG for a place outside the grid."""

    def shift(self, rank: int, direction: int, steps: int) -> tuple[int, int]:
        """The ranks so many steps below and above a rank, or `PROC_NULL` past an edge."""

    def neighbors_of(self, rank: int) -> list[int]:
        """The lower and the upper neighbour in each dimension."""

    def slice_through(self, rank: int, kept: list[int]) -> tuple[Grid, list[int]]:
        """The grid of the kept dimensions that holds this rank, and its ranks in this one."""

def balanced_factors(number: int, count: int) -> list[int]:
    """`count` falling factors of a number, with the first as near as possible to the last."""
