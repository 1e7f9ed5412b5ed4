"""What happens when a message's signature is not the one that its receiver expects."""

import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from mpiaio import errors

if TYPE_CHECKING:
    from mpiaio.engine.channel import Channel

Describer = Callable[["Channel", int, int, int], errors.MPIError]


def _unnamed_mismatch(channel: "Channel", source: int, ours: int, theirs: int) -> errors.MPIError:
    detail = f"rank {channel.rank} and rank {source} began different collectives"
    return errors.MPIError(errors.ERR_NOT_SAME, detail)


mismatch: Describer = _unnamed_mismatch
describe_call: Callable[[int], str] = hex
conflict: Callable[[int, int], bool] = int.__ne__
strict = False  # whether another element type is an error
_warned: set[tuple[int, int]] = set()
_unreported: list["Channel"] = []


def on_mismatch(
    describe: Describer, name_call: Callable[[int], str], differ: Callable[[int, int], bool]
) -> None:
    """Set what makes the error for two collectives, what names one, and what compares two."""
    global mismatch, describe_call, conflict
    mismatch, describe_call, conflict = describe, name_call, differ


def stray_call(channel: "Channel", source: int, tag: int, ours: int, theirs: int) -> None:
    """A peer's message shows that it began another collective, and no receive wants it."""
    from mpiaio.engine.abandonment import interrupt, notify_peers  # they import this module
    from mpiaio.engine.failures import doomed

    error = mismatch(channel, source, ours, theirs)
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


def other_type(channel: "Channel", source: int, tag: int, ours: int, theirs: int) -> None:
    """A receive's element type is not its sender's."""
    if (ours, theirs) in _warned and not strict:
        return
    from mpiaio.datatypes.signatures import signature_name

    text = (
        f"type mismatch: rank {channel.rank} received as {signature_name(ours)} what rank {source} "
        f"sent as {signature_name(theirs)}, with tag {tag}"
    )
    if strict:
        raise errors.MPIError(errors.ERR_TYPE, f"strict: {text}")
    _warned.add((ours, theirs))
    warnings.warn(text, RuntimeWarning, stacklevel=_program_depth())


def _program_depth() -> int:
    frame, depth = sys._getframe(1), 1
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("mpiaio."):
        frame, depth = frame.f_back, depth + 1
    return depth
