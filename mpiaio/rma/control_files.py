"""The shared control blocks of windows on the program's memory.

To make and map a file takes as long as all the rest of `Win.Create`, so one file serves many
windows. A node's first rank hands out its room in order, and never twice, since another rank may
still be closing the window that had it. A full file goes with the last window that uses it.
"""

import os
import threading
import weakref
from typing import Final, TypeAlias

from mpiaio._binding import FileMapping, Peer
from mpiaio.rma.node_memory import FileAddress, create_file, open_file

_FILE_SIZE: Final = 1 << 16

# Where the control blocks of one window lie on a node: a file, its size, and an offset.
Room: TypeAlias = tuple[FileAddress, int, int]


class ControlFile:
    """A file of this process's. Other ranks can open it for as long as this object lasts."""

    def __init__(self, size: int) -> None:
        fd, self.address = create_file(b"mpiaio-locks", size)
        weakref.finalize(self, os.close, fd).atexit = False
        self.mapping, self.size, self.used = FileMapping(fd, size), size, 0


_newest: ControlFile | None = None
_reserving = threading.RLock()
# For each other rank, the file of its own that this process mapped last.
_mapped: "weakref.WeakKeyDictionary[Peer, tuple[FileAddress, FileMapping]]"
_mapped = weakref.WeakKeyDictionary()


def reserve(nbytes: int) -> tuple[ControlFile, Room] | None:
    """Zeroed room in a file of this process's, or None if there can be no such file."""
    global _newest
    with _reserving:
        file = _newest
        if file is None or file.used + nbytes > file.size:
            try:
                file = _newest = ControlFile(max(nbytes, _FILE_SIZE))
            except OSError:
                return None
        offset, file.used = file.used, file.used + nbytes
    return file, (file.address, file.size, offset)


def mapping_of(owner: Peer, file: FileAddress, size: int) -> FileMapping | None:
    """The file in which another rank has reserved room, or None if it cannot be mapped."""
    known = _mapped.get(owner)
    if known is not None and known[0] == file:
        return known[1]
    if (fd := open_file(file)) < 0:
        return None
    try:
        mapping = FileMapping(fd, size)
    except OSError:
        return None
    finally:
        os.close(fd)
    _mapped[owner] = file, mapping
    return mapping


def _forget_parents_file() -> None:
    global _newest, _reserving
    _newest, _reserving = None, threading.RLock()


os.register_at_fork(after_in_child=_forget_parents_file)
