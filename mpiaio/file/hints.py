"""The hints that files act on. The others are ignored, and so is a value that makes no sense."""

import re
from collections import Counter
from collections.abc import Sequence

from mpiaio._binding import Peer
from mpiaio.objects.info import InfoLike, hints_of

BUFFER_SIZE = 4 << 20
AGGREGATORS_PER_NODE = 4


def usable_hints(info: InfoLike | None, members: Sequence[Peer]) -> dict[str, str]:
    """Those that steer collective accesses, with the values that will be used."""
    if not (given := hints_of(info)):
        return {}
    usable = {}
    for key, largest in ("cb_nodes", len(members)), ("cb_buffer_size", 2**63 - 1):
        value = given.get(key, "").strip()
        if re.fullmatch(r"\+?[0-9]{1,19}", value) and int(value) > 0:
            usable[key] = str(min(int(value), largest))
    return usable


def permissions_of(info: InfoLike | None) -> int | None:
    """What `file_perm` asks for."""
    value = hints_of(info).get("file_perm", "").strip()
    return int(value, 8) if value and re.fullmatch(r"(0o|0*)[0-7]{1,3}", value) else None


def default_hints(members: Sequence[Peer]) -> dict[str, str]:
    aggregators = len(members)
    if aggregators > AGGREGATORS_PER_NODE:
        sizes = Counter(member.node for member in members).values()
        aggregators = sum(min(size, AGGREGATORS_PER_NODE) for size in sizes)
    return {"cb_nodes": str(aggregators), "cb_buffer_size": str(BUFFER_SIZE)}


def choose_aggregators(members: Sequence[Peer], count: int) -> list[int]:
    """The first rank of each node, then the second of each, and so on."""
    seen: Counter[str] = Counter()
    places = []
    for member in members:
        places.append(seen[member.node])
        seen[member.node] += 1
    return sorted(sorted(range(len(members)), key=places.__getitem__)[:count])
