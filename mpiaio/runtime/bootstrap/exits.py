"""Leaving at once, without losing what has been printed."""

import contextlib
import os
import sys
from typing import NoReturn


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # it may be closed, None, or the program's own object
            stream.flush()


def status_for(code: int) -> int:
    """The exit status for an abort. It has eight bits, and is never the 0 of success."""
    return code % 256 or 1


def exit_now(code: int) -> NoReturn:
    flush_output()
    os._exit(status_for(code))
