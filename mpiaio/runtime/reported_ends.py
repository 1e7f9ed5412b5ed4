"""Which ends of other processes the program has been told of.

A failure that it knows of is the program's to handle, and no longer sets the launch's status.
"""

import contextlib
from collections.abc import Iterable

from mpiaio import errors
from mpiaio._binding import Peer
from mpiaio.runtime import process


def report(gone: Iterable[Peer]) -> None:
    for peer in gone:
        if not peer.end_was_reported:
            peer.end_was_reported = True
            process.job().acknowledge_failure(peer.job, peer.rank)


def deliver_error(error: BaseException) -> BaseException:
    """Note an error that goes to the program."""
    if not isinstance(error, errors.MPIError) or process.is_finalized():
        return error
    if isinstance(error, errors.ProcessFailed):
        find = process.connections().address_vector.find
        with contextlib.suppress(IndexError, OverflowError):  # the program may have worded it
            report(find(job, rank) for job, rank in errors.processes_named(error.detail))
    elif error.error_class == errors.ERR_SPAWN:
        import re

        for job in re.findall(r"spawned job (\w{12})\b", error.detail):
            process.job().acknowledge_failure(job)
    return error
