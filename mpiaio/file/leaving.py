"""What becomes of open files when a rank ends or forks."""

import contextlib
import os
import sys

from mpiaio import errors
from mpiaio.engine import progress
from mpiaio.engine.operation import Operation, start
from mpiaio.file.open_file import UNSEEN_FAILURE, OpenFile
from mpiaio.file.order import ended_within
from mpiaio.runtime import exit_status, process

# How long a rank that leaves a `with` block by an exception gives the others to close the file.
# They may not have the exception, and never close it.
PATIENCE_SECONDS = 0.5

LOST = "a write to a file was lost"

open_files: list[OpenFile] = []


def left(file: OpenFile, closing: Operation[None]) -> Operation[None]:
    """Done when the file is closed, or this rank's own accesses have ended and patience has too."""
    if flight := file.flights.get(closing):
        flight.is_abandoned = True

    async def steps() -> None:
        await _own_accesses_end(file)
        await ended_within(PATIENCE_SECONDS, closing)

    return start(steps())


async def _own_accesses_end(file: OpenFile) -> None:
    if file.order.resize.done:  # else they wait for the other ranks
        await file.order.queue.last


def _drain() -> None:
    """Finish the calls in flight, and tell of the writes that are lost."""
    files = list(open_files)
    for file in files:
        file.unusable = file.unusable or "was open when MPI was finalized"
    if files:
        _fail_if_a_destructor_needs_a_file()
    is_healthy = not (process.has_failed() or exit_status.is_exiting_with_failure())
    if is_healthy:
        with contextlib.suppress(KeyboardInterrupt):  # it ends the wait, and the rest is reported
            for file in files:
                _finish_with_peers(file)
    for file in files:
        _finish_alone(file)
        for cause in _losses(file):
            print(f"mpiaio: {UNSEEN_FAILURE}{cause}", file=sys.stderr, flush=True)
            if is_healthy:  # else the rank's own status stands
                process.raise_once_finalized(errors.MPIError(errors.ERR_IO, LOST))
        progress.wait(start(file.delete_if_temporary()))


def _fail_if_a_destructor_needs_a_file() -> None:
    """A global's destructor runs too late to write, and Python would only print its error.

    The hook uses no globals, since the interpreter is clearing the modules by then. For that
    reason too the error can be of any class, so it is known by passing through this package.
    """
    previous, fail = sys.unraisablehook, exit_status.fail_after_shutdown
    package = os.path.dirname(__file__) + os.sep

    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        trace = unraisable.exc_traceback
        while trace is not None and not trace.tb_frame.f_code.co_filename.startswith(package):
            trace = trace.tb_next
        if trace is not None:
            fail()
        previous(unraisable)

    sys.unraisablehook = hook


def _finish_with_peers(file: OpenFile) -> None:
    """A peer may join a call at any time. If it ends instead, the call fails."""
    for operation, flight in file.flights.copy().items():
        if not flight.is_abandoned:
            progress.wait(operation)


def _finish_alone(file: OpenFile) -> None:
    """Finish what needs no further call by another rank's program."""
    file.order.write_alone()
    for operation, flight in file.flights.copy().items():
        if flight.meeting is not None and flight.meeting.convened:
            progress.wait(operation)
    progress.wait(start(_own_accesses_end(file)))


def _losses(file: OpenFile) -> list[str]:
    """Why writes were lost that the program knows nothing of: one cause of each class."""
    failures = list(file.take_unseen_failures())
    pending = [flight for call, flight in file.flights.copy().items() if not call.done]
    for flight in pending:
        error = flight.meeting.own_error if flight.meeting else None
        if flight.is_write and not flight.is_written:
            detail = f"the rank left before the others had made a call that {file.path!r} needs"
            failures.append(errors.MPIError(errors.ERR_PENDING, detail))
        elif flight.must_succeed and isinstance(error, errors.MPIError):
            failures.append(error)  # a Sync or Close took it over, and waits to tell the others
    if all(flight.is_abandoned for flight in pending):
        closing = file.descriptor.close()  # a network file system may refuse cached data only now
        progress.wait(closing)
        if isinstance(closing.error, errors.MPIError):
            failures.append(closing.error)
    causes = {failure.error_class: failure.detail for failure in failures}
    return [cause.removeprefix(UNSEEN_FAILURE) for cause in causes.values()]


def _disown() -> None:
    for file in open_files:
        file.unusable = "belongs to the parent of this forked process"
    open_files.clear()


exit_status.watch_system_exit()
process.on_finalize(_drain)
os.register_at_fork(after_in_child=_disown)
