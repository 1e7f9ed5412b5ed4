"""Buffer arguments that hold a block for each rank, in the plain, v- and w-forms."""

from collections.abc import Callable
from typing import NamedTuple

from mpiaio._binding import BufferDescriptor, equal_descs
from mpiaio.collectives.builder import CollectiveCall, ScheduleBuilder

# Takes an argument, whether it must be writable, and the number of blocks.
Parser = Callable[[object, bool, int], list[BufferDescriptor]]


class Form(NamedTuple):
    """A call, and how it describes its blocks."""

    call: CollectiveCall
    parse: Parser
    in_place: CollectiveCall | None  # if `IN_PLACE` takes another algorithm


def form(
    name: str,
    write: Callable[[ScheduleBuilder], None],
    parse: Parser,
    write_in_place: Callable[[ScheduleBuilder], None] | None = None,
) -> Form:
    in_place = (
        None if write_in_place is None else CollectiveCall(f"{name} in place", write_in_place)
    )
    return Form(CollectiveCall(name, write, sized=parse is equal_descs), parse, in_place)
