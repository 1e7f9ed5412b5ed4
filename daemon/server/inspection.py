"""The daemon's part in `mpiaio inspect`: it finds whoever can ask the job's ranks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from mpiaiod import places, states
from mpiaiod.link import Handler, ask_each
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.server.daemon import Daemon
    from mpiaiod.server.launcher_client import LauncherClient
    from mpiaiod.server.unmanaged_client import UnmanagedClient

RANK_TIMEOUT = 2.0
LAUNCHER_TIMEOUT = 4.0  # longer than a launcher waits for its ranks


def inspect(daemon: Daemon, job: str, finished: Callable[[str | None], object]) -> None:
    """Call back once, with the ranks' states, or with None if the job is not known here."""
    if unmanaged := [client for client in daemon.unmanaged if client.owner[0] == job]:
        _ask_unmanaged(daemon, unmanaged, finished)
    else:
        _ask_launchers(daemon, job, finished)


def _ask_launchers(daemon: Daemon, job: str, finished: Callable[[str | None], object]) -> None:
    """A launcher is asked even if it has no rank of that job here: they may be on other nodes."""
    launchers = list(daemon.launchers)

    def ask(launcher: LauncherClient, answered: Handler) -> None:
        launcher.link.ask("inspect", answered, job=job)

    def finish(answers: dict[LauncherClient, Message]) -> None:
        text = next((answer["text"] for answer in answers.values() if "text" in answer), None)
        if any(job in launcher.local_jobs for launcher in launchers if launcher not in answers):
            text = "its launcher does not answer: it may be suspended"
        finished(text)

    ask_each(daemon.reactor, launchers, ask, LAUNCHER_TIMEOUT, finish)


def _ask_unmanaged(
    daemon: Daemon, clients: list[UnmanagedClient], finished: Callable[[str], object]
) -> None:
    """No launcher of ours knows these ranks, so only those on this node can be shown."""

    def ask(client: UnmanagedClient, answered: Handler) -> None:
        client.link.ask("report", answered)

    def finish(answers: dict[UnmanagedClient, Message]) -> None:
        reports = {each.owner[1]: states.silent(places.host_name(), each.pid) for each in clients}
        for each, answer in answers.items():
            reports[each.owner[1]] = answer if "facts" in answer else states.only_fact("has exited")
        finished(states.describe(reports))

    ask_each(daemon.reactor, clients, ask, RANK_TIMEOUT, finish)
