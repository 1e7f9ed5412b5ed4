"""What happens when a message's signature is not the one that its receiver expects."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from mpiaio import errors
from mpiaio.datatypes import type_checks

if TYPE_CHECKING:
    from mpiaio.engine.channel import Channel

# Takes the peer's rank, this rank's signature and the peer's, and their buffers' contents or 0.
Describer = Callable[["Channel", int, int, int, int, int], errors.MPIError]


def _unnamed_mismatch(channel: "Channel", source: int, *_: int) -> errors.MPIError:
    detail = f"rank {channel.rank} and rank {source} began different collectives"
    return errors.MPIError(errors.ERR_NOT_SAME, detail)


mismatch: Describer = _unnamed_mismatch
describe_call: Callable[[int], str] = hex
conflict: Callable[[int, int], bool] = int.__ne__
_unreported: list["Channel"] = []


def on_mismatch(
    describe: Describer, name_call: Callable[[int], str], differ: Callable[[int, int], bool]
) -> None:
    """Set what makes the error for two collectives, what names one, and what compares two."""
    global mismatch, describe_call, conflict
    mismatch, describe_call, conflict = describe, name_call, differ


def stray_call(channel: "Channel", tag: int, error: errors.MPIError) -> None:
    """A peer's message shows that it began another collective, and no receive wants it."""
    from mpiaio.engine.abandonment import interrupt, notify_peers  # they import this module
    from mpiaio.engine.failures import doomed

    if not interrupt(channel, tag, error):
        channel.pending_error = error
        doomed[channel.id, tag] = error.error_class, error.detail  # it may be between two steps
        _unreported[:] = [each for each in _unreported if each.pending_error is not None]
        _unreported.append(channel)
        notify_peers(channel, tag, error)


def unreported_mismatch() -> BaseException | None:
    """A mismatch that came to light after its call had returned, and that no later call raised."""
    pending = (channel.pending_error for channel in _unreported)
    return next((error for error in pending if error is not None), None)


def reset() -> None:
    _unreported.clear()


def check_contents(channel: "Channel", source: int, ours: int, theirs: int) -> None:
    """Raise if a receive would garble the values of its message."""
    type_checks.check_copy(f"sending rank {source}", theirs, f"receiving rank {channel.rank}", ours)
