"""A rank that another MPI's launcher started, and that joins its job through PMI-1 or PMIx.

Such a launcher does not say how a rank has ended, and `srun --mpi=pmi2` lets the survivors of a
death hang. So the ranks form a ring, in which each keeps a link to the next one that still runs.
A rank that finishes says goodbye on all its links. One whose link ends without that has died, and
its peer ends the job. Therefore a rank that no longer listens, in a job that goes on, has finished.
"""

import contextlib
import os
import sys
import time
import zlib
from collections.abc import Callable
from typing import NoReturn

import msgpack

from mpiaio.engine import control_thread
from mpiaio.runtime.bootstrap import exits
from mpiaio.runtime.bootstrap.manager_client import REQUEST_SECONDS, ManagerClient, Unanswered
from mpiaio.runtime.bootstrap.manager_names import ManagerNames
from mpiaio.runtime.bootstrap.unmanaged import UnmanagedJob
from mpiaiod import places
from mpiaiod.launch import settings
from mpiaiod.wire import Refusal

JOIN_SECONDS = 300.0
# An abort makes the launcher kill all ranks at once, and drop the output that is on its way.
OUTPUT_SECONDS = 0.2
# Most launchers end the job by themselves when a rank dies, and with a better status than ours.
LAUNCHER_SECONDS = 0.5
# By then, the neighbours of a rank that has died have ended the job.
NEIGHBOUR_SECONDS = 1.5
_LINKING_PAUSE_SECONDS = 0.001


def join_seconds() -> float:
    """The time limit of each request while the job starts."""
    text = os.environ.get("MPIAIO_JOIN_TIMEOUT") or str(JOIN_SECONDS)
    with contextlib.suppress(ValueError):
        if 0 < float(text) < 1e9:
            return float(text)
    raise Refusal(f"MPIAIO_JOIN_TIMEOUT must be a number of seconds above 0, not {text!r}")


class PmiJob(UnmanagedJob):
    """A job under PMI-1 or PMIx, whose ranks watch each other."""

    supervised = False
    children_outlive_it = False

    def __init__(self, client: ManagerClient) -> None:
        super().__init__()
        if settings.configured_policy(os.environ) == "continue":
            raise Refusal(
                f"{settings.POLICY_VARIABLE}=continue needs mpiaio-launch: srun and mpiexec do not "
                "tell the survivors of a death. mpiaio-launch works inside an allocation too"
            )
        self._client = client
        self._finalized = False
        self._in_ring = False
        self._successor = (client.rank + 1) % client.size
        self._finished: set[int] = set()
        self._death: str | None = None  # one for which this rank is about to end the job
        self.rank, self.size, self.foreign_threads = client.rank, client.size, client.threads
        self.names = ManagerNames(client)
        self.appnum = client.appnum()
        if (universe := client.universe_size()) > 0:
            self.universe_size, self.universe_is_stated = universe, True
        self.id, self.secret, self._nodes = self._agree()
        self.local_size = self._nodes.count(self._nodes[self.rank])
        if address := os.environ.get("SLURM_LAUNCH_NODE_IPADDR"):
            self.launcher_route = places.address_towards(address)

    def _agree(self) -> tuple[str, bytes, list[str]]:
        """Rank 0 gathers the nodes, so that the others do not each ask about everybody."""
        own = places.node_identity(), places.directory_identity()
        self._client.put("node", msgpack.packb(own))
        self._barrier()
        if self.rank == 0:
            found = [msgpack.unpackb(self._get(rank, "node")) for rank in range(self.size)]
            facts = (os.urandom(6).hex(), os.urandom(32), places.divide_nodes(found))
            self._client.put("job", zlib.compress(msgpack.packb(facts)))
        self._barrier()
        job, secret, nodes = msgpack.unpackb(zlib.decompress(self._get(0, "job")))
        return job, secret, nodes

    def _get(self, rank: int, key: str) -> bytes:
        if (value := self._client.get(rank, key)) is None:
            raise Refusal(f"the launcher has no {key} from rank {rank}: do all ranks run mpiaio?")
        return value

    def _barrier(self) -> None:
        try:
            self._client.barrier()
        except Unanswered:
            self._give_up_joining()

    def _give_up_joining(self) -> NoReturn:
        self._give_up(
            f"some rank has not started MPI within {self._client.seconds:g} s "
            "(MPIAIO_JOIN_TIMEOUT sets that limit)"
        )

    def _give_up(self, reason: str) -> NoReturn:
        print(f"mpiaio: rank {self.rank} ends the job: {reason}", file=sys.stderr)
        self.abort(1)

    def exchange(self, card: bytes) -> None:
        self._client.put("card", card)
        self._barrier()

    def watch_ranks(self, link_to: Callable[[int], bool]) -> None:
        self._link_to = link_to
        deadline = time.monotonic() + self._client.seconds
        while not link_to(self._successor):
            if time.monotonic() > deadline:
                self._give_up_joining()
            time.sleep(_LINKING_PAUSE_SECONDS)
        self._in_ring = True
        self._barrier()  # so that no rank can finish before the ring is complete
        self._client.seconds = min(self._client.seconds, REQUEST_SECONDS)

    def card_of(self, rank: int) -> bytes | None:
        return None if self._finalized else self._get(rank, "card")

    def node_of(self, rank: int) -> str:
        return self._nodes[rank]

    def confirm_end(
        self, rank: int, said_goodbye: bool | None, confirmed: Callable[[], object]
    ) -> None:
        if said_goodbye is False or not self._in_ring:
            host = places.host_of(self._nodes[rank])
            self._death = death = f"rank {rank} on {host} has died, or cannot be reached"
            control_thread.call_later(LAUNCHER_SECONDS, lambda: self._give_up(death))
            return
        self._finished.add(rank)
        while self._successor in self._finished:  # it stops at this rank, at the latest
            self._successor = (self._successor + 1) % self.size
        self._link_to(self._successor)
        if said_goodbye:
            confirmed()
        else:
            control_thread.call_later(NEIGHBOUR_SECONDS, confirmed)

    def report_failure(self) -> None:
        super().report_failure()
        if not self._finalized:
            self.abort(1)

    def abort(self, code: int) -> NoReturn:
        exits.flush_output()
        time.sleep(OUTPUT_SECONDS)
        with contextlib.suppress(Refusal):  # this rank's end is then all that it can do
            self._client.abort(exits.status_for(code))
        exits.exit_now(code)

    def finalize(self, at_exit: bool) -> None:
        if self._death:  # no other rank may know of it
            self._give_up(self._death)
        super().finalize(at_exit)
        if not self._finalized:
            self._finalized = True
            for request in (self.names.unpublish_all, self._client.finalize):
                with contextlib.suppress(Refusal):  # the launcher is ending the job, or has gone
                    request()

    def disown(self) -> None:
        super().disown()
        self._client.disown()
