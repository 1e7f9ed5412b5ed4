"""Published names, and those who wait for them."""

from collections.abc import Callable
from typing import NamedTuple

from mpiaiod.reactor import Reactor, Timer
from mpiaiod.wire import Message

Owner = tuple[str, int]  # a job and a rank
Respond = Callable[[Message], object]

LONGEST_SHOWN = 200


def _shown(name: str) -> str:
    """Cut short, since an answer that quotes it must fit a frame."""
    return repr(name[:LONGEST_SHOWN]) + "..." * (len(name) > LONGEST_SHOWN)


def _who(owner: Owner) -> str:
    return f"rank {owner[1]} of job {owner[0]}"


class _Entry(NamedTuple):
    port: str
    owner: Owner


class _Waiter(NamedTuple):
    name: str
    respond: Respond
    timer: Timer


class Names:
    """The table of one daemon."""

    def __init__(self, reactor: Reactor, log: Callable[[str], None]) -> None:
        self._reactor = reactor
        self._log = log
        self._entries: dict[str, _Entry] = {}
        self._waiters: dict[tuple[Owner, int], _Waiter] = {}

    def serve(self, owner: Owner, request: Message, respond: Respond) -> None:
        """Carry out one of NAME_OPS."""
        op = request["op"]
        if op == "withdraw":
            self._give_up((owner, request["ticket"]))
            respond({})
            return
        name = str(request["name"])
        if op == "publish":
            respond(self._publish(name, _Entry(str(request["port"]), owner)))
        elif op == "unpublish":
            respond(self._unpublish(name, _Entry(request["port"], owner)))
        elif entry := self._entries.get(name):
            respond({"port": entry.port})
        else:
            key = (owner, request["ticket"])
            self._give_up(key)
            seconds = request["timeout"] if request["timeout"] > 0 else 0  # also for NaN
            timer = self._reactor.call_later(seconds, lambda: self._give_up(key))
            self._waiters[key] = _Waiter(name, respond, timer)

    def forget(self, owner: Owner) -> None:
        """Drop the names and look-ups of a process that is gone."""
        for name in [name for name, entry in self._entries.items() if entry.owner == owner]:
            del self._entries[name]
            self._log(f"name {_shown(name)} vanished with its owner")
        for key in [key for key in self._waiters if key[0] == owner]:
            self._give_up(key)

    def listing(self) -> list[Message]:
        return [
            {"name": name, "port": entry.port, "job": entry.owner[0], "rank": entry.owner[1]}
            for name, entry in self._entries.items()
        ]

    def _publish(self, name: str, entry: _Entry) -> Message:
        if taken := self._entries.get(name):
            holder = _who(taken.owner)
            return {"error": f"the name {_shown(name)} is already published, by {holder}"}
        self._entries[name] = entry
        self._log(f"name {_shown(name)} published by {_who(entry.owner)}")
        for key in [key for key, waiter in self._waiters.items() if waiter.name == name]:
            self._answer(key, {"port": entry.port})
        return {}

    def _unpublish(self, name: str, claimed: _Entry) -> Message:
        entry = self._entries.get(name)
        if entry is None:
            return {"error": f"the name {_shown(name)} is not published"}
        if entry.owner != claimed.owner:
            return {"error": f"the name {_shown(name)} belongs to {_who(entry.owner)}"}
        if entry.port != claimed.port:
            return {"error": f"the name {_shown(name)} is published for another port"}
        del self._entries[name]
        self._log(f"name {_shown(name)} unpublished")
        return {}

    def _give_up(self, key: tuple[Owner, int]) -> None:
        if waiter := self._waiters.get(key):
            self._answer(key, {"error": f"the name {_shown(waiter.name)} is not published"})

    def _answer(self, key: tuple[Owner, int], answer: Message) -> None:
        waiter = self._waiters.pop(key)
        waiter.timer.cancel()
        waiter.respond(answer)
