"""A rank that `srun --mpi=pmi2` or MPICH's mpiexec started."""

import contextlib
import os
import socket
import sys
import time
import zlib
from collections.abc import Callable
from typing import NoReturn

import msgpack

from mpiaio.engine import control_thread
from mpiaio.runtime.bootstrap import exits
from mpiaio.runtime.bootstrap.pmi_client import PmiClient
from mpiaio.runtime.bootstrap.unmanaged import UnmanagedJob
from mpiaiod import places
from mpiaiod.launch import settings
from mpiaiod.wire import Refusal

JOIN_SECONDS = 300.0
# An abort makes the launcher kill all ranks at once, and drop the output that is on its way.
OUTPUT_SECONDS = 0.2
# Hydra ends the job by itself when a rank dies, and with a better status than we could give.
LAUNCHER_SECONDS = 0.5


def _join_seconds() -> float:
    text = os.environ.get("MPIAIO_JOIN_TIMEOUT") or str(JOIN_SECONDS)
    with contextlib.suppress(ValueError):
        if 0 < float(text) < 1e9:
            return float(text)
    raise Refusal(f"MPIAIO_JOIN_TIMEOUT must be a number of seconds above 0, not {text!r}")


def _key_of(name: str) -> str:
    import hashlib

    return "mpiaio-" + hashlib.sha256(os.fsencode(name)).hexdigest()[:32]


class PmiJob(UnmanagedJob):
    """A job under PMI. srun lets the survivors of a failure hang, so the ranks end the job."""

    supervised = False
    children_outlive_it = False

    def __init__(self, sock: socket.socket, rank: int, size: int) -> None:
        super().__init__()
        self.rank = rank
        self.size = size
        self._join_timeout = _join_seconds()
        if settings.configured_policy(os.environ) == "continue":
            raise Refusal(
                f"{settings.POLICY_VARIABLE}=continue needs mpiaio-launch: srun and mpiexec do not "
                "tell the survivors of a death. mpiaio-launch works inside an allocation too"
            )
        self._pmi = PmiClient(sock)
        self._finalized = False
        self._published: dict[str, bytes] = {}
        self.appnum = self._pmi.appnum()
        if (universe := self._pmi.universe_size()) > 0:
            self.universe_size, self.universe_is_stated = universe, True
        self.id, self.secret, self._nodes = self._agree()
        self.local_size = self._nodes.count(self._nodes[rank])
        if address := os.environ.get("SLURM_LAUNCH_NODE_IPADDR"):
            self.launcher_route = places.address_towards(address)

    def _agree(self) -> tuple[str, bytes, list[str]]:
        """Rank 0 gathers the nodes, so that the others do not each ask about everybody."""
        self._pmi.put(f"node-{self.rank}", places.node_identity().encode())
        self._barrier()
        if self.rank == 0:
            nodes = [self._get(f"node-{rank}").decode() for rank in range(self.size)]
            facts = (os.urandom(6).hex(), os.urandom(32), nodes)
            self._pmi.put("job", zlib.compress(msgpack.packb(facts)))
        self._barrier()
        job, secret, nodes = msgpack.unpackb(zlib.decompress(self._get("job")))
        return job, secret, nodes

    def _get(self, key: str) -> bytes:
        if (value := self._pmi.get(key)) is None:
            raise Refusal(f"the launcher has no value for {key}: do all ranks run mpiaio?")
        return value

    def _barrier(self) -> None:
        try:
            self._pmi.barrier(self._join_timeout)
        except TimeoutError:
            self._give_up(
                f"some rank has not started MPI within {self._join_timeout:g} s "
                "(MPIAIO_JOIN_TIMEOUT sets that limit)"
            )

    def _give_up(self, reason: str) -> NoReturn:
        print(f"mpiaio: rank {self.rank} ends the job: {reason}", file=sys.stderr)
        self.abort(1)

    def exchange(self, card: bytes) -> None:
        self._pmi.put(f"card-{self.rank}", card)
        self._barrier()

    def card_of(self, rank: int) -> bytes | None:
        return None if self._finalized else self._pmi.get(f"card-{rank}")

    def node_of(self, rank: int) -> str:
        return self._nodes[rank]

    def confirm_end(
        self, rank: int, said_goodbye: bool | None, confirmed: Callable[[], object]
    ) -> None:
        # A link that opens while a healthy rank exits may end with no goodbye on it.
        if not (said_goodbye or self._finalized):
            with contextlib.suppress(Refusal):  # the launcher is ending the job already
                said_goodbye = self._pmi.lookup(f"mpiaio-{self.id}-{rank}-ended") is not None
        if said_goodbye:
            confirmed()
        elif not self._finalized:
            reason = f"rank {rank} on {self._nodes[rank].split('/')[-2]} has died"
            control_thread.call_later(LAUNCHER_SECONDS, lambda: self._give_up(reason))

    def announce_end(self) -> None:
        """Publish that this rank has ended well, which a refused connection cannot tell a peer.

        It is a PMI name and not a put, since peers would see a put only after a barrier.
        """
        with contextlib.suppress(Refusal):  # the launcher is ending the job already
            self._pmi.publish(f"mpiaio-{self.id}-{self.rank}-ended", b"yes")

    def report_failure(self) -> None:
        super().report_failure()
        if not self._finalized:
            self.abort(1)

    def abort(self, code: int) -> NoReturn:
        exits.flush_output()
        time.sleep(OUTPUT_SECONDS)
        with contextlib.suppress(OSError):
            self._pmi.abort(exits.status_for(code))
        exits.exit_now(code)

    def finalize(self, at_exit: bool) -> None:
        super().finalize(at_exit)
        if not self._finalized:
            self._finalized = True
            with contextlib.suppress(Refusal):  # the launcher is ending the job already
                for name in list(self._published):
                    self.unpublish(name)
                self._pmi.finalize()

    def disown(self) -> None:
        super().disown()
        self._pmi.close()

    # Each node has its own daemon, so the launcher carries names from one to another.

    def publish(self, name: str, port: str) -> bool:
        """False if a rank on another node has the name."""
        if published := self._pmi.publish(_key_of(name), os.fsencode(port)):
            self._published[name] = os.fsencode(port)
        return published

    def unpublish(self, name: str) -> None:
        self._pmi.unpublish(_key_of(name), self._published.pop(name))

    def lookup(self, name: str) -> str | None:
        port = self._pmi.lookup(_key_of(name))
        return None if port is None else os.fsdecode(port)
