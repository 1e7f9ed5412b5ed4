"""Asking this user's daemons on this host. None is started for it."""

import contextlib
from typing import Any

from mpiaiod import dial, wire
from mpiaiod.places import Place, runtime_directory
from mpiaiod.wire import Message, Refusal


def ask_all(op: str, **fields: Any) -> list[Message]:
    """The answer of each daemon: there is one for each launch."""
    answers = []
    for place in Place.all_in(runtime_directory()):
        with contextlib.suppress(FileNotFoundError, ConnectionError):  # it has left
            sock, _ = dial.greet(place.socket, "tool")
            with sock:
                answers.append(wire.call(sock, op, **fields))
    return answers


def jobs() -> list[Message]:
    """Each job once, with all the ranks that are known here."""
    found: dict[str, Message] = {}
    for answer in ask_all("jobs"):
        for job in answer["jobs"]:
            known = found.setdefault(job["job"], job)
            ranks = {rank["rank"]: rank for rank in (*job["ranks"], *known["ranks"])}
            known["ranks"] = [ranks[number] for number in sorted(ranks)]
    return [found[name] for name in sorted(found)]


def find_job(start: str) -> str:
    """The id of the one job whose id begins so."""
    matches = [job["job"] for job in jobs() if start and job["job"].startswith(start)]
    if not matches:
        raise Refusal(f"there is no job {start!r}: `mpiaio ps` lists the jobs")
    if len(matches) > 1:
        raise Refusal(f"{start!r} could be any of the jobs {', '.join(matches)}")
    return str(matches[0])
