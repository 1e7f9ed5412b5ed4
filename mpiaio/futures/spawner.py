"""Starting a pool's workers: where each runs, and which hosts to avoid for now."""

import itertools
import os
import sys
from collections import Counter
from collections.abc import Collection
from typing import Final

from mpiaio import MPI
from mpiaio.comm.dynamic import spawn_keys
from mpiaio.objects.info import InfoLike, hints_of
from mpiaio.runtime import process
from mpiaiod import processors
from mpiaiod.launch import hosts
from mpiaiod.launch.placement import hosts_of
from mpiaiod.wire import Refusal

MOST_FAILED_STARTS: Final = 3  # in a row in one slot, before its host is avoided

_ARGUMENTS: Final = ["-P", "-c", "from mpiaio.futures.worker import main; main()"]
_HINTS: Final = {"on_failure": "abort", "forward_signals": "false"}


class Spawner:
    """Fills the slots of some hosts, in order and then again. A host of "" is this node."""

    def __init__(self, host_list: str | None, info: InfoLike) -> None:
        job, hints = process.job(), hints_of(info)
        lists = [hints.pop(key, "").strip() for key in spawn_keys.HOST_KEYS]
        if host_list is not None and any(lists):
            raise ValueError("the hosts are given twice: by `hosts` and by `info`")
        try:
            placement = spawn_keys.hosts_named(hints | {"host": ",".join(filter(None, lists))})
            if host_list is not None:
                placement["listed"] = hosts.parse_hosts(host_list)
            slots = hosts.slots_of(hosts_of(placement, {})) if placement else job.slots()
        except Refusal as refusal:
            raise ValueError(str(refusal)) from None
        self._hosts = [name for name, count in slots.items() for _ in range(count)] or [""]
        self._first = 0 if placement else job.size  # the job's own ranks fill the slots before
        if slots:
            self.free_slots = len(self._hosts) - self._first
        elif job.universe_is_stated:
            self.free_slots = job.universe_size - job.size
        else:
            self.free_slots = processors.count()
        self._hints = hints | _HINTS
        self._hints["wdir"] = os.path.abspath(self._hints.get("wdir", ""))  # for replacements too
        self._failed_starts: Counter[int] = Counter()  # by slot
        # Its own communicator, since the program may use COMM_SELF's order of calls meanwhile.
        self._comm = MPI.Intracomm.Create_from_group(MPI.COMM_SELF.group, "mpiaio.futures")
        self._comm.Set_errhandler(MPI.ERRORS_RETURN)

    def _host_of(self, slot: int) -> str:
        return self._hosts[slot % len(self._hosts)]

    def next_slot(self, taken: Collection[int]) -> int | None:
        """None if every host is to be avoided."""
        failing = [slot for slot, n in self._failed_starts.items() if n >= MOST_FAILED_STARTS]
        avoided = set(map(self._host_of, failing))
        if avoided.issuperset(self._hosts):
            return None
        free = (slot for slot in itertools.count(self._first) if slot not in taken)
        return next(slot for slot in free if self._host_of(slot) not in avoided)

    def start(self, slot: int) -> MPI.Request[MPI.Intercomm]:
        """Each worker is a job of its own, so that it can die, or be killed, alone."""
        hints = self._hints | {"host": self._host_of(slot)}
        return self._comm.Ispawn(sys.executable, _ARGUMENTS, 1, hints)

    def note_failure(self, slot: int) -> bool:
        """True if its host is avoided from now on, until `forget_failures`."""
        self._failed_starts[slot] += 1
        return self._failed_starts[slot] == MOST_FAILED_STARTS

    def forget_failures(self, slot: int) -> None:
        del self._failed_starts[slot]
