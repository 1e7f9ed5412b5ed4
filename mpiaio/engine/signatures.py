"""What happens when a message's signature is not the one that its receiver expects."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from mpiaio import errors

if TYPE_CHECKING:
    from mpiaio.engine.channel import Channel

Describer = Callable[["Channel", int, int, int], BaseException]


def _unnamed_mismatch(channel: "Channel", source: int, ours: int, theirs: int) -> BaseException:
    detail = f"rank {channel.rank} and rank {source} began different collectives"
    return errors.MPIError(errors.ERR_NOT_SAME, detail)


mismatch: Describer = _unnamed_mismatch
_warned: set[tuple[int, int]] = set()


def on_mismatch(describe: Describer) -> None:
    """Set what makes the error for two collectives in the same position."""
    global mismatch
    mismatch = describe


def stray_call(channel: "Channel", source: int, tag: int, ours: int, theirs: int) -> None:
    """A peer's message shows that it began another collective, and no receive wants it."""
    from mpiaio.engine.abandonment import interrupt  # the engine imports this module
    from mpiaio.engine.failures import doomed

    error = mismatch(channel, source, ours, theirs)
    if not interrupt(channel, tag, error):
        channel.pending_error = error
        doomed[channel.id, tag] = errors.ERR_NOT_SAME, str(error)  # it may be between two steps


def other_type(channel: "Channel", source: int, tag: int, ours: int, theirs: int) -> None:
    """A receive's element type is not its sender's."""
    from mpiaio.datatypes.signatures import signature_name

    if (ours, theirs) not in _warned:
        _warned.add((ours, theirs))
        warnings.warn(
            f"rank {channel.rank} received as {signature_name(ours)} what rank {source} sent as "
            f"{signature_name(theirs)}, with tag {tag}",
            RuntimeWarning,
            stacklevel=3,
        )
