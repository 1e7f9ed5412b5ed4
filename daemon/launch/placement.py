"""Which rank goes to which host."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TypedDict

from mpiaiod.launch.hosts import MAX_RANKS, Host, Hosts, Slots, count_of, machine_of, with_slots
from mpiaiod.wire import Refusal


class Placement(TypedDict, total=False):
    """What the options or the Info keys of one program say about where its ranks run."""

    listed: Slots
    hostfile: Hosts  # with both, the list chooses among the file's hosts
    per_node: int  # in place of each host's slots
    per_node_is_limit: bool  # ranks do not wrap round
    by_node: bool  # one rank to each host in turn
    binding: str
    cores_per_rank: int


class Slot(NamedTuple):
    """Where one rank runs."""

    host: str
    port: int | None
    binding: str


def parse_mapping(text: str) -> Placement:
    """Read the value of --map-by, as far as it needs no knowledge of sockets and caches."""
    match = re.fullmatch(
        r"(?:(slot|core|hwthread)|(node)|ppr:([^:]*):node|(?=:))((?::[^:]+)*)", text.strip().lower()
    )
    advice = "use slot, node or ppr:N:node"
    if not match:
        raise Refusal(f"mapping by {text[:80]!r} is not supported: {advice}")
    by_slot, by_node, per_node, qualifiers = match.groups()
    placement = Placement(by_node=bool(by_node)) if by_slot or by_node else Placement()
    if per_node is not None:
        placement["per_node"] = count_of(per_node, "the number of ranks")
        placement["per_node_is_limit"] = True
    for qualifier in filter(None, re.split("[:,]", qualifiers)):
        if qualifier.startswith("pe="):
            # By slot, the hosts' numbers of cores would decide, which are not known yet.
            if not (by_node or per_node):
                advice = f"use --map-by ppr:N:node:{qualifier}, or --bind-to core:{qualifier[3:]}"
                raise Refusal(f"mapping by {text[:80]!r} is not supported: {advice}")
            placement["cores_per_rank"] = count_of(qualifier[3:], "PE")
        elif qualifier != "oversubscribe":
            raise Refusal(f"the qualifier {qualifier[:80]!r} is not supported: leave it out")
    return placement


def names_hosts(placement: Placement) -> bool:
    return "listed" in placement or "hostfile" in placement


def _choose(hostfile: Hosts, listed: Slots) -> Hosts:
    known = {machine_of(name): name for name in hostfile}
    chosen = {}
    for name, slots in listed.items():
        if not (line := name if name in hostfile else known.get(machine_of(name))):
            raise Refusal(f"the host file gives {name} no slot")
        chosen[name if "@" in name else line] = hostfile[line] | Host(slots=slots)
    return chosen


def hosts_of(placement: Placement, default: Hosts) -> Hosts:
    """A program's hosts, with the slots that it has on each."""
    hosts = placement.get("hostfile", default)
    if listed := placement.get("listed"):
        hosts = _choose(hosts, listed) if "hostfile" in placement else with_slots(listed)
    if not (slots := placement.get("per_node")):
        return hosts
    hosts = {name: host.copy() for name, host in hosts.items()}
    for host in hosts.values():
        host["slots"] = min(slots, host.get("max_slots", slots))
        if placement.get("per_node_is_limit"):
            host["max_slots"] = host["slots"]
    return hosts


def binding_of(placement: Placement, default: str) -> str:
    cores = placement.get("cores_per_rank")
    binding = placement.get("binding", "core" if cores else default)
    if cores and binding not in ("core", "hwthread"):
        raise Refusal(f"PE={cores} does not go with the binding {binding}")
    return f"{binding}:{cores}" if cores else binding


def _in_turn(hosts: Hosts, by_node: bool, used: Counter[str]) -> Iterator[str]:
    """The slots are filled in order, and then again, on the hosts whose limit allows it."""
    limits = {name: host.get("max_slots", MAX_RANKS) for name, host in hosts.items()}
    rounds = 0
    while names := [name for name in hosts if used[name] < limits[name]]:
        rounds += 1
        wanted = {name: min(hosts[name]["slots"] * rounds, limits[name]) for name in names}
        while names := [name for name in names if used[name] < wanted[name]]:
            # Sorted, a program goes on at the host at which the one before it stopped.
            for name in sorted(names, key=used.__getitem__) if by_node else names:
                for _ in range(1 if by_node else wanted[name] - used[name]):
                    used[name] += 1
                    yield name


def place_ranks(
    hosts: Hosts, count: int, used: Counter[str], by_node: bool = False, binding: str = "none"
) -> list[Slot]:
    """Place one program. `used` counts the ranks that its job has on each host, and grows."""
    slots = {
        name: Slot(name, host.get("port"), host.get("binding", binding))
        for name, host in hosts.items()
    }
    placed = [slots[name] for name in itertools.islice(_in_turn(hosts, by_node, used), count)]
    if len(placed) < count:
        room = f"there is room for {len(placed)} of {count} ranks"
        raise Refusal(f"{room}: max_slots, or the number of ranks for each node, allows no more")
    return placed
