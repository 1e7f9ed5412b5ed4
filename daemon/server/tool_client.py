"""What the `mpiaio` command asks of the daemon."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mpiaiod.link import ControlLink, Handler, ask_each
from mpiaiod.server.inspection import inspect
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.server.daemon import Daemon
    from mpiaiod.server.launcher_client import LauncherClient

LAUNCHER_TIMEOUT = 1.0  # a launcher may be suspended


class ToolClient:
    """One connection of the command."""

    def __init__(self, daemon: Daemon, link: ControlLink) -> None:
        self._daemon = daemon
        self._link = link
        link.handlers = {
            "jobs": self._list_jobs,
            "names": lambda request: link.reply(request, names=daemon.names.listing()),
            "kill": self._kill,
            "inspect": lambda request: inspect(
                daemon, str(request["job"]), lambda text: link.reply(request, text=text)
            ),
        }

    def _list_jobs(self, request: Message) -> None:
        """A job can be in the answer several times, each with some of its ranks."""
        jobs = [client.describe() for client in self._daemon.unmanaged]
        launchers = list(self._daemon.launchers)

        def ask(launcher: LauncherClient, answered: Handler) -> None:
            launcher.link.ask("describe", answered)

        def finish(answers: dict[LauncherClient, Message]) -> None:
            for launcher in launchers:
                if launcher in answers:
                    jobs.extend(answers[launcher].get("jobs", ()))
                else:
                    jobs.extend(job.describe() for job in launcher.local_jobs.values())
            self._link.reply(request, jobs=jobs)

        ask_each(self._daemon.reactor, launchers, ask, LAUNCHER_TIMEOUT, finish)

    def _kill(self, request: Message) -> None:
        job = str(request["job"])
        self._daemon.log(f"job {job} is to be killed")
        for launcher in self._daemon.launchers:
            launcher.link.send("kill", job=job)
            if local_job := launcher.local_jobs.get(job):
                local_job.end()
        for client in self._daemon.unmanaged:
            if client.owner[0] == job:
                client.end()
        self._link.reply(request)
