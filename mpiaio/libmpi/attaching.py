"""What libmpi calls first, once it has an interpreter: see library/python.c."""

import os
import sys

from mpiaio.options import rc


def attach(is_embedded: bool) -> int:
    """Load the runtime without starting MPI, and return the `HandlerFinder` of call.h."""
    if is_embedded:
        with open("/proc/self/cmdline", "rb") as file:
            sys.argv = sys.orig_argv = [*map(os.fsdecode, file.read().split(b"\0")[:-1])]
    if "mpiaio.MPI" not in sys.modules:
        configured, rc.initialize = rc.initialize, False
        try:
            import mpiaio.MPI  # noqa: F401
        finally:
            rc.initialize = configured
    from mpiaio._binding import serve_compiled_calls
    from mpiaio.libmpi import lifecycle
    from mpiaio.libmpi.built import calls

    lifecycle.prepare()
    return serve_compiled_calls(vars(calls))
