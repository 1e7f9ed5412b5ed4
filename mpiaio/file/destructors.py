"""A global's destructor runs too late to use a file, and Python would only print its error."""

import os
import sys


def fail_if_one_needs_a_file() -> None:
    """From now on, such an error makes the exit status 1.

    The hook uses no globals, since the interpreter is clearing the modules by then. For that
    reason too the error can be of any class, so it is known by passing through this package.
    """
    from mpiaio.runtime.exit_status import fail_after_shutdown

    previous = sys.unraisablehook
    package = os.path.dirname(__file__) + os.sep

    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        trace = unraisable.exc_traceback
        while trace is not None and not trace.tb_frame.f_code.co_filename.startswith(package):
            trace = trace.tb_next
        if trace is not None:
            fail_after_shutdown()
        previous(unraisable)

    sys.unraisablehook = hook
