"""The finalize and fork hooks: what becomes of open files when a rank ends or forks."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from mpiaio import errors
from mpiaio._binding import (
    Operation,
    detach_interrupted_call,
    fail_after_shutdown,
    is_exiting_with_failure,
    start,
    wait,
    watch_system_exit,
)
from mpiaio.file.open_file import OpenFile, open_files
from mpiaio.file.order import UnreadErrors
from mpiaio.runtime import process

LOST = "a write to a file was lost"


def _drain() -> None:
    """Finish the calls in flight, and tell of the writes that are lost."""
    detach_interrupted_call()
    files = list(open_files)
    for file in files:
        file.unusable = file.unusable or "was open when MPI was finalized"
    interrupted = [file for file in files if file.is_interrupted()]
    files = [file for file in files if file not in interrupted]
    is_healthy = not (process.has_failed() or is_exiting_with_failure())
    try:
        request = _finish_with_peers(files) if is_healthy else None
        has_lost = sum(_finalize(file) for file in files) > 0
        if interrupted:
            raise interrupted[0].error_of_reentry()
    except BaseException:  # as from a signal handler: what became of the writes is unknown
        if is_healthy:
            fail_after_shutdown()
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
                    wait(operation)
                except SystemExit as error:
                    request = error
                    if request.code:  # else it asks for a healthy exit, which includes this wait
                        return request
    return request


def _duties(files: list[OpenFile]) -> Iterator[Operation[Any]]:
    """What a healthy rank waits for, in turn."""
    for file in files:
        for request in file.pending.entries():
            if not request.skip_at_exit:
                # A peer may join a collective call at any time. If it ends instead, the call fails.
                yield file.pending.departure(request)
    # Two ranks may each keep the other's shared pointer, so all sign off before any waits.
    for file in files:
        file.shared.sign_off()
    # A `Finalize` in a `finally` block may be that of a rank that is about to fail.
    if sys.exception() is None:
        yield from _awaited_sign_offs(files)


def _awaited_sign_offs(files: list[OpenFile]) -> list[Operation[Any]]:
    """Of the ranks whose writes may still need a shared pointer or a lock that this rank keeps."""
    needs = [
        sign_off
        for file in files
        if _expects_late_writes(file)
        for sign_off in file.shared.missing_sign_offs()
    ]
    # While this rank stays, a peer's next collective call would wait for it, and it for that peer.
    # So that call fails now, which makes the peer sign off.
    for file in files if needs else ():
        if file.shared.missing_sign_offs():
            detail = f"rank 0 has finished without closing {file.path!r}"
            file.voter.abort(errors.MPIError(errors.ERR_PROC_FAILED, detail))
    return needs


def _expects_late_writes(file: OpenFile) -> bool:
    """Whether rank 0 should stay at its exit, to serve its peers' shared and atomic writes.

    If it has left such a write of its own unawaited, its peers probably have too. It stays for no
    weaker reason, since the others may be waiting for it to finish.
    """
    write = file.last_served_write
    is_in_step = file.partly_closed is None and not file.pending
    return is_in_step and write is not None and not write.consumed


def _finalize(file: OpenFile) -> int:
    """Finish what the rank can do alone, and report the rest. Gives the number of losses."""
    _finish_alone(file)
    causes = _losses(file)
    for cause in causes:
        print(f"mpiaio: {UnreadErrors.PREFIX}{cause}", file=sys.stderr, flush=True)
    wait(start(file.delete_if_temporary()))
    return len(causes)


def _finish_alone(file: OpenFile) -> None:
    """Finish what needs no further call by another rank's program."""
    file.order.running().write_alone()
    for request in file.pending.entries():
        if request.all_have_joined:
            wait(file.pending.departure(request))
    wait(file.order.running().drained())


def _losses(file: OpenFile) -> list[str]:
    """Why writes were lost that the program knows nothing of: one cause of each class."""
    pending = file.pending.entries()  # first: a request records its error before it leaves
    failures = file.unread.take()
    if any(request.is_write and not request.is_written for request in pending):
        detail = f"the rank left before the others had made a call that {file.path!r} needs"
        failures.append(errors.MPIError(errors.ERR_PENDING, detail))
    if all(request.skip_at_exit for request in pending):
        # A network file system may refuse cached data only now.
        closing = start(file.descriptor.close())
        wait(closing)
        if isinstance(closing.error, errors.MPIError):
            failures.append(closing.error)
    causes = {failure.error_class: failure.detail for failure in failures}
    return [cause.removeprefix(UnreadErrors.PREFIX) for cause in causes.values()]


def _disown() -> None:
    for file in open_files:
        file.unusable = "belongs to the parent of this forked process"
    open_files.clear()


def install() -> None:
    watch_system_exit()
    process.on_finalize(_drain)
    os.register_at_fork(after_in_child=_disown)
