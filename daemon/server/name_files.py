"""Published names as files, by which the daemons of one node see each other's.

A daemon writes each of its names to a file in its own directory, and claims the name with a
symbolic link to that file in the runtime directory. Making a link is atomic, and fails if there is
one. No process serves the names, so they depend on no launch but their owner's.
"""

import contextlib
import os
from typing import NamedTuple

from mpiaiod import places, wire
from mpiaiod.places import Place

Owner = tuple[str, int]  # a job and a rank

CLAIM_ATTEMPTS = 100  # each fails only if the name's holder has gone between two system calls


class Entry(NamedTuple):
    port: str
    owner: Owner


class NameFiles:
    """One daemon's access to the name files of its node."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._runtime = os.path.dirname(place.directory)

    def claim(self, name: str, entry: Entry) -> Entry | None:
        """Publish the name, or else give the entry that another daemon has for it."""
        link, file = self._paths(name)
        with open(f"{file}.new", "wb") as stream:
            stream.write(wire.pack({"op": "name", "port": entry.port, "owner": entry.owner}))
        os.replace(f"{file}.new", file)  # a reader may be following the name's previous link
        for _ in range(CLAIM_ATTEMPTS):
            with contextlib.suppress(FileExistsError):
                os.symlink(os.path.relpath(file, self._runtime), link)
                return None
            if taken := self.find(name):
                os.unlink(file)
                return taken
        os.unlink(file)
        raise FileExistsError(f"{link} leads nowhere")

    def release(self, name: str) -> None:
        """Remove a name that this daemon has claimed."""
        for path in self._paths(name):
            places.remove(path)

    def find(self, name: str) -> Entry | None:
        """The entry of a daemon that still runs."""
        link, _ = self._paths(name)
        with contextlib.suppress(OSError):
            file = os.path.join(self._runtime, os.readlink(link))
            Place(os.path.dirname(file)).sweep()  # the names of a dead daemon go with its files
            with open(file, "rb") as stream:
                message = wire.unpack(stream.read())
            return Entry(message["port"], tuple(message["owner"]))
        return None

    def _paths(self, name: str) -> tuple[str, str]:
        import hashlib  # most launches publish nothing

        key = f"{_scope()}/{name}".encode(errors="surrogateescape")  # the same in every locale
        base = f"name-{hashlib.sha256(key).hexdigest()[:32]}"
        return os.path.join(self._runtime, base), os.path.join(self._place.directory, base)


def _scope() -> str:
    """Equal for the daemons that share names: those of one node, network and Slurm allocation."""
    network = places.network_identity()
    return f"{places.node_identity()}/{network}/{os.environ.get('SLURM_JOB_ID', '')}"
