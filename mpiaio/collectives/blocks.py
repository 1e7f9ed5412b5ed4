"""Buffer arguments that hold a block for each rank, in the plain, v- and w-forms."""

from collections.abc import Callable
from typing import NamedTuple

from mpiaio._binding import Region, equal_regions
from mpiaio.collectives.plan import Call, Plan

# Takes an argument, whether it must be writable, and the number of blocks.
Parser = Callable[[object, bool, int], list[Region]]


class Form(NamedTuple):
    """A call, and how it describes its blocks."""

    call: Call
    parse: Parser
    in_place: Call | None  # if `IN_PLACE` takes another algorithm


def form(
    name: str,
    write: Callable[[Plan], None],
    parse: Parser,
    write_in_place: Callable[[Plan], None] | None = None,
) -> Form:
    in_place = None if write_in_place is None else Call(f"{name} in place", write_in_place)
    return Form(Call(name, write, sized=parse is equal_regions), parse, in_place)
