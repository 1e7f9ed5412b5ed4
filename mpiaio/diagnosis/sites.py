"""Where the program made a call: telling its frames from the library's, and finding its line."""

import functools
import os
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType
from typing import NamedTuple

from mpiaio._binding import locate_code

_WRAPPERS = "mpiaio.profiling.wrappers"
_LOOK_UP_SECONDS = 2


class Site(NamedTuple):
    """A line of the program."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    def in_source(self) -> "Site":
        """For a report, which can afford to look a place in compiled code up."""
        return self


class CompiledSite(Site):
    """A program or a library, and an address in it, which takes the place of the line."""

    @staticmethod
    @functools.lru_cache(4096)
    def of(return_address: int) -> "CompiledSite":
        file, address = locate_code(return_address - 1)  # which lies within the call
        return CompiledSite(file or os.path.realpath("/proc/self/exe"), address)

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}+{self.line:#x}"

    def in_source(self) -> Site:
        return _line_of(self)


@functools.lru_cache(256)
def _line_of(site: CompiledSite) -> Site:
    """The source line of an address, given binutils and -g. It is too slow to do for each call."""
    import subprocess

    with suppress(OSError, ValueError, subprocess.SubprocessError):
        command = ["addr2line", "-e", site.file, f"{site.line:#x}"]
        found = subprocess.run(command, capture_output=True, timeout=_LOOK_UP_SECONDS).stdout
        file, _, line = os.fsdecode(found).partition(" (discriminator")[0].rpartition(":")
        if int(line):
            return Site(file, int(line))
    return site


def site_of(frame: FrameType | None) -> Site:
    if frame is None:
        return Site("<exit>", 0)
    if is_compiled(frame):
        entries = (each for each in outwards(frame) if is_compiled_entry(each))
        if address := next((entry.f_locals["_site"] for entry in entries), 0):
            return CompiledSite.of(address)
    return Site(frame.f_code.co_filename, frame.f_lineno)


def is_compiled(frame: FrameType) -> bool:
    """Whether a frame makes a call for a C or Fortran program, and so counts as that program's."""
    return str(frame.f_globals.get("__name__")).startswith("mpiaio.libmpi.")


def is_compiled_entry(frame: FrameType) -> bool:
    """Whether it is the outermost of those, which knows where the program made the call."""
    return is_compiled(frame) and frame.f_code.co_varnames[:1] == ("_site",)


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_library(frame: FrameType) -> bool:
    return package_of(frame) == "mpiaio" and not is_compiled(frame)


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def current_call(innermost: FrameType) -> tuple[FrameType | None, FrameType | None]:
    """The frame of the MPI call that a thread is in, and the program's frame that made it."""
    frames = list(outwards(innermost))
    call = None
    for depth, frame in enumerate(frames):
        if not is_library(frame):
            return call, frame
        if frame.f_globals["__name__"] == _WRAPPERS:
            # The wrappers' own frames lie between the real call and the one that dispatched it.
            outer = frames[depth:]
            dispatch = (i for i, f in enumerate(outer) if is_library(f) and _dispatches(f))
            callers = (f for f in outer[next(dispatch, 0) :] if not is_library(f))
            return call, next(callers, None)
        call = frame
    return call, None


def _dispatches(frame: FrameType) -> bool:
    return frame.f_code.co_name == "dispatch"
