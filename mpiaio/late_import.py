"""Importing uvloop, which an `atexit` callback may be the first to need."""

import sys
import threading


def prepare_for_uvloop() -> None:
    """Load the module of `ThreadPoolExecutor`, which uvloop imports.

    That module registers a hook that joins its pools at exit. `threading` refuses such hooks once
    it has run them, which is before the `atexit` callbacks. uvloop does not need the hook then.
    """
    if "concurrent.futures.thread" not in sys.modules:
        flags = vars(threading)
        was_shutting_down = flags["_SHUTTING_DOWN"]
        flags["_SHUTTING_DOWN"] = False
        try:
            import concurrent.futures.thread  # noqa: F401
        finally:
            flags["_SHUTTING_DOWN"] |= was_shutting_down
