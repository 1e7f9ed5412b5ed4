"""The daemon's part in `mpiaio inspect`: it finds whoever can ask the job's ranks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from mpiaiod import places, states
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.server.daemon import Daemon
    from mpiaiod.server.rank_client import RankClient

RANK_TIMEOUT = 2.0
LAUNCHER_TIMEOUT = 4.0  # longer than it waits for ranks


def inspect(daemon: Daemon, job: str, finished: Callable[[str | None], object]) -> None:
    """Call back once, with the ranks' states, or with None if the job is not known here."""
    if unmanaged := [client for client in daemon.unmanaged if client.owner[0] == job]:
        _ask_unmanaged(daemon, list(unmanaged), finished)
        return
    unheard = set(daemon.launchers)

    def finish(text: str | None) -> None:
        timer.cancel()
        unheard.clear()
        finished(text)

    def answered(launcher: object, answer: Message) -> None:
        if launcher in unheard:
            unheard.difference_update([launcher])
            if "text" in answer or not unheard:
                finish(answer.get("text"))

    def give_up() -> None:
        is_theirs = any(job in launcher.local_jobs for launcher in unheard)
        finish("its launcher does not answer: it may be suspended" if is_theirs else None)

    timer = daemon.reactor.call_later(LAUNCHER_TIMEOUT if unheard else 0, give_up)
    for launcher in list(unheard):
        launcher.link.ask("inspect", partial(answered, launcher), job=job)


def _ask_unmanaged(
    daemon: Daemon, unmanaged: list[RankClient], finished: Callable[[str], object]
) -> None:
    """No launcher of ours knows them, so only this node's ranks can be shown."""
    reports = {
        client.owner[1]: states.silent(places.host_name(), client.pid) for client in unmanaged
    }
    unheard = set(reports)

    def finish() -> None:
        timer.cancel()
        unheard.clear()
        finished(states.describe(reports))

    def answered(rank: int, answer: Message) -> None:
        if rank in unheard:
            unheard.remove(rank)
            reports[rank] = answer if "facts" in answer else states.only_fact("has exited")
            if not unheard:
                finish()

    timer = daemon.reactor.call_later(RANK_TIMEOUT, finish)
    for client in unmanaged:
        client.link.ask("report", partial(answered, client.owner[1]))
