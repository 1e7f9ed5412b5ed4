"""The hints that files act on."""

from collections import Counter
from collections.abc import Sequence

from mpiaio import errors
from mpiaio.engine.endpoint import Endpoint
from mpiaio.objects.info import Info, hints_of

BUFFER_SIZE = 4 << 20
AGGREGATORS_PER_NODE = 4


def checked_hints(info: Info | None) -> dict[str, str]:
    hints = hints_of(info)
    for key in ("cb_nodes", "cb_buffer_size"):
        value = hints.get(key, "1").strip()
        if not (value.isascii() and value.isdigit() and len(value) < 19 and int(value) > 0):
            detail = f"the hint {key} must be a positive integer, not {value!r}"
            raise errors.MPIError(errors.ERR_INFO_VALUE, detail)
    return hints


def default_hints(members: Sequence[Endpoint]) -> dict[str, str]:
    sizes = Counter(member.node for member in members).values()
    aggregators = sum(min(size, AGGREGATORS_PER_NODE) for size in sizes)
    return {"cb_nodes": str(aggregators), "cb_buffer_size": str(BUFFER_SIZE)}


def choose_aggregators(members: Sequence[Endpoint], count: int) -> list[int]:
    """The first rank of each node, then the second of each, and so on."""
    seen: Counter[str] = Counter()
    places = []
    for member in members:
        places.append(seen[member.node])
        seen[member.node] += 1
    return sorted(sorted(range(len(members)), key=places.__getitem__)[:count])
