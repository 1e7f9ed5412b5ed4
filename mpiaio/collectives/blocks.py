"""Buffer arguments that hold a block for each rank, in the plain, v- and w-forms."""

from collections.abc import Callable
from typing import NamedTuple

from mpiaio.collectives.operands import equal_regions
from mpiaio.collectives.plan import Call, Plan
from mpiaio.datatypes.region import Region

# Takes an argument, whether it must be writable, and the number of blocks.
Parser = Callable[[object, bool, int], list[Region]]


class Form(NamedTuple):
    """A call, and how it describes its blocks."""

    call: Call
    parse: Parser


def form(name: str, write: Callable[[Plan], None], parse: Parser) -> Form:
    return Form(Call(name, write, sized=parse is equal_regions), parse)
