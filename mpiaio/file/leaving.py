"""What becomes of open files when a rank ends or forks."""

import os
import sys

from mpiaio import errors
from mpiaio.engine import progress
from mpiaio.engine.operation import Operation, start
from mpiaio.file.open_file import UNSEEN_FAILURE, Flight, OpenFile
from mpiaio.file.order import ended_within
from mpiaio.runtime import process

# How long a rank that leaves a file, by its exit or by an exception, gives the others to make a
# collective call that it has made. They may never make it.
PATIENCE_SECONDS = 0.5

open_files: list[OpenFile] = []


def left(file: OpenFile, closing: Operation[None]) -> Operation[None]:
    """Done when the file is closed, or this rank's own accesses have ended and patience has too."""

    async def steps() -> None:
        if file.last_resize.done:  # else they may be waiting for the others
            await file.independent_calls_end()
        await ended_within(PATIENCE_SECONDS, closing)

    return start(steps())


def _drain() -> None:
    """Finish the writes in flight, and tell of those that are lost."""
    for file in list(open_files):
        patience = PATIENCE_SECONDS
        file.unusable = file.unusable or "was open when MPI was finalized"
        for operation, flight in list(file.flights.items()):
            if flight.waits_for_program():
                progress.wait(ended_within(patience, operation))
            if not operation.done and flight.waits_for_program():
                patience = 0
                _rescue(file, flight)
            else:
                progress.wait(operation)
        for error in {each.error_class: each for each in file.take_unseen_failures()}.values():
            _report_failure(error)
        progress.wait(start(file.delete_if_temporary()))


def _rescue(file: OpenFile, flight: Flight) -> None:
    if (write_alone := flight.write_alone) and not flight.is_held_up():
        write = start(write_alone())
        progress.wait(write)
        if write.error is not None:
            _report_failure(write.error)
    elif flight.is_write:
        _warn(f"its place in {file.path!r} depends on a call that another rank has not made")


def _report_failure(error: BaseException) -> None:
    _warn(getattr(error, "detail", str(error)).removeprefix(UNSEEN_FAILURE))
    if getattr(error, "error_class", None) != errors.ERR_PROC_FAILED:  # others may leave first
        process.raise_once_finalized(errors.MPIError(errors.ERR_IO, "a write to a file was lost"))


def _warn(cause: object) -> None:
    print(f"mpiaio: {UNSEEN_FAILURE}{cause}", file=sys.stderr, flush=True)


def _disown() -> None:
    for file in open_files:
        file.unusable = "belongs to the parent of this forked process"
    open_files.clear()


process.on_finalize(_drain)
os.register_at_fork(after_in_child=_disown)
