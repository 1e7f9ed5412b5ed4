"""Telling the program's frames from the library's."""

import os
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

_WRAPPERS = "mpiaio.profiling.wrappers"


class Site(NamedTuple):
    """A line of the program."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


def site_of(frame: FrameType | None) -> Site:
    return Site("<exit>", 0) if frame is None else Site(frame.f_code.co_filename, frame.f_lineno)


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_library(frame: FrameType) -> bool:
    return package_of(frame) == "mpiaio"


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
