"""Published names, and those who wait for them."""

from collections.abc import Callable
from typing import NamedTuple

from mpiaiod.reactor import Reactor, Timer
from mpiaiod.server.name_files import Entry, NameFiles, Owner
from mpiaiod.wire import Message

Respond = Callable[[Message], object]

LONGEST_SHOWN = 200
POLL_SECONDS = 0.02  # while a look-up waits, for names that other daemons publish


def _shown(name: str) -> str:
    """Cut short, since an answer that quotes it must fit a frame."""
    return repr(name[:LONGEST_SHOWN]) + "..." * (len(name) > LONGEST_SHOWN)


def _who(owner: Owner) -> str:
    return f"rank {owner[1]} of job {owner[0]}"


class _Waiter(NamedTuple):
    name: str
    respond: Respond
    timer: Timer


class Names:
    """The names of one daemon's processes, and their view of all names on this node."""

    def __init__(self, reactor: Reactor, files: NameFiles, log: Callable[[str], None]) -> None:
        self._reactor = reactor
        self._files = files
        self._log = log
        self._entries: dict[str, Entry] = {}
        self._claimed: set[str] = set()  # the entries whose files are this daemon's
        self._waiters: dict[tuple[Owner, int], _Waiter] = {}
        self._polling = False

    def serve(self, owner: Owner, request: Message, respond: Respond) -> None:
        """Carry out one of NAME_OPS."""
        op = request["op"]
        if op == "withdraw":
            self._give_up((owner, request["ticket"]))
            respond({})
            return
        name = str(request["name"])
        if op == "publish":
            respond(self._publish(name, Entry(str(request["port"]), owner)))
        elif op == "unpublish":
            respond(self._unpublish(name, Entry(request["port"], owner)))
        elif entry := self._find(name):
            respond({"port": entry.port})
        else:
            key = (owner, request["ticket"])
            self._give_up(key)
            seconds = request["timeout"] if request["timeout"] > 0 else 0  # also for NaN
            timer = self._reactor.call_later(seconds, lambda: self._give_up(key))
            self._waiters[key] = _Waiter(name, respond, timer)
            self._poll_later()

    def forget(self, owner: Owner) -> None:
        """Drop the names and look-ups of a process that is gone."""
        for name in [name for name, entry in self._entries.items() if entry.owner == owner]:
            self._remove(name)
            self._log(f"name {_shown(name)} vanished with its owner")
        for key in [key for key in self._waiters if key[0] == owner]:
            self._give_up(key)

    def listing(self) -> list[Message]:
        return [
            {"name": name, "port": entry.port, "job": entry.owner[0], "rank": entry.owner[1]}
            for name, entry in self._entries.items()
        ]

    def _find(self, name: str) -> Entry | None:
        return self._entries.get(name) or self._files.find(name)

    def _remove(self, name: str) -> None:
        del self._entries[name]
        if name in self._claimed:
            self._claimed.remove(name)
            self._files.release(name)

    def _publish(self, name: str, entry: Entry) -> Message:
        try:
            taken = self._entries.get(name) or self._files.claim(name, entry)
        except OSError as error:
            return {"error": f"cannot publish the name {_shown(name)}: {error}"}
        # A remote rank's name is published by its own daemon and then by its launcher's. Those
        # two can be on one node, as in a Slurm batch job, and then the first has the file.
        if taken and (taken != entry or name in self._entries):
            holder = _who(taken.owner)
            return {"error": f"the name {_shown(name)} is already published, by {holder}"}
        self._entries[name] = entry
        if not taken:
            self._claimed.add(name)
        self._log(f"name {_shown(name)} published by {_who(entry.owner)}")
        self._answer_waiters({name: entry})
        return {}

    def _poll_later(self) -> None:
        if self._waiters and not self._polling:
            self._polling = True
            self._reactor.call_later(POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        self._polling = False
        wanted = {waiter.name for waiter in self._waiters.values()}
        self._answer_waiters({name: entry for name in wanted if (entry := self._find(name))})
        self._poll_later()

    def _answer_waiters(self, found: dict[str, Entry]) -> None:
        for key, waiter in list(self._waiters.items()):
            if waiter.name in found and key in self._waiters:  # an answer can withdraw another
                self._answer(key, {"port": found[waiter.name].port})

    def _unpublish(self, name: str, claimed: Entry) -> Message:
        entry = self._find(name)
        if entry is None:
            return {"error": f"the name {_shown(name)} is not published"}
        if entry.owner != claimed.owner:
            return {"error": f"the name {_shown(name)} belongs to {_who(entry.owner)}"}
        if entry.port != claimed.port:
            return {"error": f"the name {_shown(name)} is published for another port"}
        if name in self._entries:
            self._remove(name)
        self._log(f"name {_shown(name)} unpublished")
        return {}

    def _give_up(self, key: tuple[Owner, int]) -> None:
        if waiter := self._waiters.get(key):
            self._answer(key, {"error": f"the name {_shown(waiter.name)} is not published"})

    def _answer(self, key: tuple[Owner, int], answer: Message) -> None:
        waiter = self._waiters.pop(key)
        waiter.timer.cancel()
        waiter.respond(answer)
