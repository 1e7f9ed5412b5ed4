from typing import final

@final
class Typerep:
    """Where the bytes of one item lie. Items follow one another `extent` apart, without end.

    An item holds `size` bytes, in one of three shapes, each placed at displacement `start`:

    - no children: one run of bytes;
    - one child and no `ends`: as many items of the child as make up `size`;
    - entries: entry i is items of `children[i]` (or of the only child) at `displacements[i]`,
      up to the packed offset `ends[i]`. Both are arrays of int64.

    Make typereps with `spaced_typerep`, `repeated_typerep` and `listed_typerep`, which keep them
    shallow.
    """

    size: int
    extent: int
    start: int
    low: int  # the displacement of the item's lowest byte
    high: int  # just past its highest byte
    is_run: bool
    children: tuple[Typerep, ...]
    displacements: bytes
    ends: bytes

    def __init__(
        self,
        size: int,
        extent: int,
        start: int,
        low: int,
        high: int,
        children: tuple[Typerep, ...] = (),
        displacements: bytes = b"",
        ends: bytes = b"",
    ) -> None: ...
    def span(self, count: int) -> tuple[int, int]:
        """The lowest displacement that `count` items touch, and the one past their highest."""

    def runs(self, offset: int, size: int) -> tuple[memoryview, memoryview]:
        """The displacements and lengths (int64) of a packed range, with neighbours merged."""

    def displacement_of(self, offset: int) -> int:
        """Where the byte at a packed offset lies."""

    def bytes_below(self, displacement: int) -> int:
        """How many packed bytes lie below a displacement. The typerep must ascend."""

def spaced_typerep(item: Typerep, extent: int, shift: int = 0) -> Typerep:
    """The same item, moved by `shift`, with another distance to the next."""

def repeated_typerep(item: Typerep, count: int, stride: int) -> Typerep:
    """An item that is `count` items, `stride` bytes apart. Its own extent is unspecified."""

def listed_typerep(
    items: tuple[Typerep, ...], counts: bytes, displacements: bytes, unit: int
) -> Typerep:
    """An item with an entry for each count and displacement, which are arrays of int64.

    Args:
        items: What each entry repeats, or one typerep for all.
        counts: How many items each entry has.
        displacements: Where each entry lies.
        unit: The bytes in which displacements are measured.
    """
