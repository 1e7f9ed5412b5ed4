"""What windows and files need to know of a datatype, here and in other processes."""

from collections.abc import Sequence
from typing import Any

from mpiaio._binding import Typerep
from mpiaio.datatypes import typereps
from mpiaio.datatypes.buffers import committed_type_of
from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.typemap import TypeState


def typerep_of(datatype: Datatype) -> Typerep:
    """The typerep of a committed type."""
    return committed_type_of(datatype).typerep


def element_of(datatype: Datatype) -> Datatype | None:
    """The one named type that a type is made of, if there is one. A pair type counts as one."""
    element = Datatype._state_of(datatype).element
    return None if element is None else element.committed_type().datatype


def export_type(datatype: Datatype) -> int | list[Any]:
    """Plain data for `import_type`. A named type is its integer, which all processes share."""
    if Datatype._state_of(datatype).contents is None:
        return datatype.handle
    element = element_of(datatype)
    return [element and element.handle, typereps.export_typerep(typerep_of(datatype))]


def import_type(data: int | Sequence[Any]) -> Datatype:
    """A committed type with the exported one's typerep and element, for buffers and reductions."""
    if isinstance(data, int):
        named: Datatype = committed_type_of(Datatype._from_integer(data)).datatype
        return named
    element, nodes = data
    state = TypeState(typereps.import_typerep(nodes))
    if element is not None:
        part = Datatype._from_integer(element)._state
        state.add_part(state.typerep.size // part.typerep.size, part)
    imported: Datatype = state.commit(Datatype._wrap(state)).datatype
    return imported
