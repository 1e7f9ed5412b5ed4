"""Message hooks show tools the program's point-to-point messages, as PERUSE or MPI_T events do.

A wrapper sees a call's arguments. A message hook sees the parsed buffer and the operation, also
for an object, a persistent request or a matched probe. To add one, append it to
`_binding.message_hooks` before the first communicator is made.
"""

from typing import Any

from mpiaio._binding import BufferDescriptor, Context, Operation


class MessageHook:
    """What a tool may override. Each is called in the thread that makes the MPI call."""

    synchronous = False  # whether it has every send wait for its receive

    def sent(
        self, context: Context, desc: BufferDescriptor, dest: int, tag: int, send: Operation[Any]
    ) -> None:
        """A send has begun."""

    def receiving(self, desc: BufferDescriptor) -> None:
        """A receive into a buffer is about to be posted. An exception prevents that."""

    def posted(self, context: Context, receive: Operation[Any]) -> None:
        """A receive has begun."""
