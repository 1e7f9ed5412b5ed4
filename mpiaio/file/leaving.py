"""What becomes of open files when a rank ends or forks."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from mpiaio import errors
from mpiaio.constants import ANY_SOURCE
from mpiaio.engine import progress
from mpiaio.engine.operation import Operation, start
from mpiaio.file.meeting import Meeting
from mpiaio.file.open_file import UNSEEN_FAILURE, OpenFile
from mpiaio.file.order import Turns, ended_within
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
    await file.order.running().queue.last


def _drain() -> None:
    """Finish the calls in flight, and tell of the writes that are lost."""
    files = list(open_files)
    for file in files:
        file.unusable = file.unusable or "was open when MPI was finalized"
    is_healthy = not (process.has_failed() or exit_status.is_exiting_with_failure())
    try:
        request = _finish_with_peers(files) if is_healthy else None
        has_lost = sum(_leave(file) for file in files) > 0
    except BaseException:  # as from a signal handler: what became of the writes is unknown
        if is_healthy:
            exit_status.fail_after_shutdown()
        raise
    if has_lost and is_healthy:  # else the rank's own status stands
        process.raise_once_finalized(errors.MPIError(errors.ERR_IO, LOST))
    is_exiting = not threading.main_thread().is_alive()
    if request is not None and not is_exiting and (request.code or not has_lost):
        raise request


def _finish_with_peers(files: list[OpenFile]) -> SystemExit | None:
    """Gives what a signal handler's `sys.exit` has raised meanwhile, as it may on SIGTERM."""
    request = None
    with contextlib.suppress(KeyboardInterrupt):  # it ends the wait, and the rest is reported
        for operation in _duties(files):
            while not operation.done:
                try:
                    progress.wait(operation)
                except SystemExit as error:
                    request = error
                    if request.code:  # else it asks for a healthy exit, which includes this wait
                        return request
    return request


def _duties(files: list[OpenFile]) -> Iterator[Operation[Any]]:
    """What a healthy rank waits for, in turn."""
    for file in files:
        for operation, flight in file.flights.copy().items():
            if not flight.is_abandoned:
                yield operation  # a peer may join it at any time. If it ends instead, this fails.
    # Two ranks may each keep the other's shared pointer, so all take leave before any waits.
    for file in files:
        file.keeper_client.leave()
    # A `Finalize` in a `finally` block may be that of a rank that is about to fail.
    if sys.exception() is None:
        yield _keepers_are_free(files)


class _PeersEnd(Operation[Any]):
    needs_message = True  # for the detection of deadlocks


def _keepers_are_free(files: list[OpenFile]) -> Operation[Any]:
    """Done when no other rank's write needs a shared pointer or a lock that this rank keeps.

    Or when a rank makes a collective call, which can only end by failing once this rank has gone.
    """
    free, needs = _PeersEnd(), Turns()
    for file in files:
        if file.keeper and not file.keeper.deserted.done and _expects_late_writes(file):
            needs.add(file.keeper.deserted)
            Meeting(file.council, "Finalize").hear(ANY_SOURCE).then(free.finish)
    needs.last.then(free.finish)
    return free


def _expects_late_writes(file: OpenFile) -> bool:
    """A rank that leaves a shared or atomic write to its exit has peers that will do the same.

    Rank 0 stays for no weaker reason, since the others may be waiting for it to finish.
    """
    write = file.last_keeper_write
    is_in_step = not file.council.dissolved and all(call.done for call in file.flights.copy())
    return is_in_step and write is not None and not write.consumed


def _leave(file: OpenFile) -> int:
    """Gives the number of losses that it has reported."""
    _finish_alone(file)
    causes = _losses(file)
    for cause in causes:
        print(f"mpiaio: {UNSEEN_FAILURE}{cause}", file=sys.stderr, flush=True)
    progress.wait(start(file.delete_if_temporary()))
    return len(causes)


def _finish_alone(file: OpenFile) -> None:
    """Finish what needs no further call by another rank's program."""
    file.order.running().write_alone()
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
