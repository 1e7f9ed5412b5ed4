"""Where a pool's workers run."""

import itertools
import os
from collections.abc import Collection

from mpiaio.runtime import process
from mpiaiod.launch import hosts
from mpiaiod.wire import Refusal


class Placement:
    """The slots of some hosts, in order and then again. A host of "" is this node."""

    def __init__(self, host_list: str | None) -> None:
        job = process.job()
        try:
            slots = job.slots() if host_list is None else hosts.parse_hosts(host_list)
        except Refusal as refusal:
            raise ValueError(str(refusal)) from None
        self._hosts = hosts.place_ranks(slots, sum(slots.values())) or [""]
        self._first = job.size if host_list is None else 0  # the job's own ranks have the others
        if slots:
            self.free_slots = len(self._hosts) - self._first
        elif job.universe_is_stated:
            self.free_slots = job.universe_size - job.size
        else:
            self.free_slots = len(os.sched_getaffinity(0))

    def hosts(self) -> set[str]:
        return set(self._hosts)

    def choose(self, taken: Collection[int], avoided: Collection[str]) -> tuple[int, str]:
        """The first slot that is free, and its host. Some host must not be among the avoided."""
        return next(
            (slot, host)
            for slot in itertools.count(self._first)
            if slot not in taken and (host := self._hosts[slot % len(self._hosts)]) not in avoided
        )
