"""What the `mpiaio` command asks of the daemon."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mpiaiod.link import ControlLink
from mpiaiod.server.inspection import inspect
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.server.daemon import Daemon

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
        silent = set(self._daemon.launchers)

        def finish() -> None:
            timer.cancel()
            jobs.extend(
                local_job.describe()
                for launcher in silent
                for local_job in launcher.local_jobs.values()
            )
            self._link.reply(request, jobs=jobs)
            silent.clear()

        timer = self._daemon.reactor.call_later(LAUNCHER_TIMEOUT if silent else 0, finish)
        for launcher in list(silent):

            def described(answer: Message, launcher: object = launcher) -> None:
                if launcher in silent:
                    silent.difference_update([launcher])
                    jobs.extend(answer.get("jobs", ()))
                    if not silent:
                        finish()

            launcher.link.ask("describe", described)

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
