from collections.abc import Callable

from mpiaio.datatypes.region import Item, Region

def region_of(spec: object, writable: bool) -> Region:
    """Parse any point-to-point buffer argument. A Region is returned as it is."""

def install(
    parser: Callable[[object, bool], Region],
    datatype_type: type,
    untyped: Item,
    items: dict[str, Item],
) -> None:
    """Give `region_of` its general parser, and the items of the one-letter buffer formats."""
