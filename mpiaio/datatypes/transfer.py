"""What windows and files need to know of a datatype, here and in other processes."""

from collections.abc import Sequence
from typing import Any

from mpiaio._binding import Layout
from mpiaio.datatypes import layouts
from mpiaio.datatypes.buffers import item_of
from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.typemap import TypeState


def layout_of(datatype: Datatype) -> Layout:
    """The layout of a committed type."""
    return item_of(datatype).layout


def element_of(datatype: Datatype) -> Datatype | None:
    """The one named type that a type is made of, if there is one. A pair type counts as one."""
    element = Datatype._state_of(datatype).element
    return None if element is None else element.item().datatype


def export_type(datatype: Datatype) -> int | list[Any]:
    """Plain data for `import_type`. A named type is its integer, which all processes share."""
    if Datatype._state_of(datatype).contents is None:
        return datatype.handle
    element = element_of(datatype)
    return [element and element.handle, layouts.export_layout(layout_of(datatype))]


def import_type(data: int | Sequence[Any]) -> Datatype:
    """A committed type with the exported one's layout and element, for regions and reductions."""
    if isinstance(data, int):
        named: Datatype = item_of(Datatype._from_integer(data)).datatype
        return named
    element, nodes = data
    state = TypeState(layouts.import_layout(nodes))
    if element is not None:
        part = Datatype._from_integer(element)._state
        state.consist_of([(state.layout.size // part.layout.size, part)])
    imported: Datatype = state.commit(Datatype._wrap(state)).datatype
    return imported
