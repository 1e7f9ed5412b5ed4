"""The ranks of one job that this daemon runs."""

from __future__ import annotations

import contextlib
import os
import signal
from typing import TYPE_CHECKING

from mpiaiod import places
from mpiaiod.context import JOIN_VARIABLE, Context
from mpiaiod.server.input_pipe import InputPipe
from mpiaiod.server.process import NOT_RUNNABLE, Process
from mpiaiod.server.witness import SPREAD_SECONDS
from mpiaiod.wire import Message

if TYPE_CHECKING:
    from mpiaiod.server.launcher import Launcher
    from mpiaiod.server.member import Member

# Ranks that fail together get the time to say so, and handlers of SIGTERM get theirs.
TERMINATE_AFTER = 0.25
KILL_AFTER = 1.0
_ENDED_BY_SIGTERM = (-signal.SIGTERM, 128 + signal.SIGTERM)  # the second by a handler or a shell


class Slot:
    """A rank: the process that was started for it, and the one that claimed it.

    They differ when the program is a wrapper, such as a shell script.
    """

    def __init__(self, part: Part, rank: int, appnum: int, process: Process) -> None:
        self.part = part
        self.rank = rank
        self.appnum = appnum
        self.process = process
        self.member: Member | None = None
        self.prefix = os.path.join(part.launcher.daemon.place.directory, f"{part.id}-{rank}-")
        self._wrapper_code: int | None = None  # of a wrapper whose MPI process is still running

    def signal(self, number: int) -> None:
        self.process.signal(number)
        if self.member and not self.member.link.closed:
            with contextlib.suppress(OSError):
                if not self.process.running or os.getpgid(self.member.pid) != self.process.pid:
                    os.kill(self.member.pid, number)

    def exited(self, code: int) -> None:
        """Report the end, after everything that the rank said before it."""
        complaint = self.process.reaped()
        if code in _ENDED_BY_SIGTERM and not self.part.ending:
            # If the whole job is being signalled, the launcher must learn that first. It would
            # take this for a failure, and end the other ranks before they have written anything.
            reactor = self.part.launcher.daemon.reactor
            reactor.call_later(SPREAD_SECONDS, lambda: self._report_exit(code, complaint))
        else:
            self._report_exit(code, complaint)

    def member_left(self) -> None:
        assert self.member
        self.member.closed()
        if self._wrapper_code is not None:
            self.process.drain()
            self.part.report_exit(self.rank, self._wrapper_code, None)

    def _report_exit(self, code: int, complaint: str | None) -> None:
        while self.member and self.member.link.receive():
            pass
        member = self.member
        if (
            self.part.in_grace
            and member
            and member.pid != self.process.pid
            and not member.link.closed
        ):
            self._wrapper_code = code  # a shell dies of SIGTERM at once, but its child may not
        else:
            self.part.report_exit(self.rank, code, complaint)


class Part:
    """Does what the launcher orders, and reports what becomes of each rank."""

    def __init__(self, launcher: Launcher, order: Message) -> None:
        self.launcher = launcher
        self.facts: Message = order["facts"]  # what each rank is told when it joins
        self.id: str = self.facts["job"]
        self.programs: list[Message] = order["programs"]
        self.slots: dict[int, Slot] = {}
        self.in_grace = False  # the launch has had a SIGTERM
        self.ending = False
        self.input_pipe: InputPipe | None = None
        self._input: str | None = order["input"]  # how rank 0 gets the launcher's, if it does

    def start(self, rank: int, appnum: int, cpus: list[int] | None) -> None:
        daemon = self.launcher.daemon
        program = self.programs[appnum]
        context: Context = program["context"].copy()
        context["cpus"] = cpus or context["cpus"]
        context["environment"] = context["environment"] | {
            JOIN_VARIABLE: f"{self.id}:{rank}:{daemon.place.socket}",
            "PMI_RANK": str(rank),
            "PMI_SIZE": str(len(self.facts["nodes"])),
        }
        try:
            process = Process(
                daemon.reactor,
                program["command"],
                program["search"],
                context,
                stdin=self._input_for(rank),
                on_output=lambda stream, data: self.launcher.output(self.id, rank, stream, data),
            )
        except OSError as error:
            self.report_exit(rank, NOT_RUNNABLE, error.strerror)
            return
        self.slots[rank] = daemon.children[process.pid] = Slot(self, rank, appnum, process)
        process.read_output(self.launcher.wants_output)

    def _input_for(self, rank: int) -> int | None:
        if rank or self._input is None:
            return None
        if self._input == "inherited":
            return 0
        self.input_pipe = InputPipe(self.launcher.daemon.reactor)
        return self.input_pipe.reader

    def report_exit(self, rank: int, code: int, complaint: str | None) -> None:
        self.launcher.daemon.log(f"rank {rank} of job {self.id} ended with status {code}")
        self.launcher.link.send("exited", job=self.id, rank=rank, code=code, complaint=complaint)

    def signal(self, number: int, spare: int | None = None) -> None:
        for slot in self.slots.values():
            if slot.rank != spare:
                slot.signal(number)

    def terminate(self) -> None:
        """Pass on the launch's SIGTERM, unless its sender reaches the ranks itself."""
        daemon = self.launcher.daemon

        def pass_on() -> None:
            if not daemon.witness.saw_sigterm():
                self.signal(signal.SIGTERM)

        self.in_grace = True
        daemon.reactor.call_later(SPREAD_SECONDS, pass_on)

    def end(self, spare: int | None = None) -> None:
        """End the ranks. The rank `spare` is on its way out, and its own status is wanted."""
        self.ending = True
        reactor = self.launcher.daemon.reactor
        reactor.call_later(TERMINATE_AFTER, lambda: self.signal(signal.SIGTERM, spare))
        reactor.call_later(KILL_AFTER, lambda: self.signal(signal.SIGKILL))

    def close(self) -> None:
        """Leave nothing behind."""
        self.signal(signal.SIGKILL)
        slots, self.slots = self.slots, {}
        for slot in slots.values():
            if slot.process.running:
                del self.launcher.daemon.children[slot.process.pid]
            slot.process.drain()
            slot.process.close()
            if slot.member:
                slot.member.link.close("its job ended")
        if self.input_pipe:
            self.input_pipe.close()
            self.input_pipe = None
        places.remove_starting_with(os.path.join(self.launcher.daemon.place.directory, self.id))
        self.launcher.daemon.log(f"job {self.id} ended")

    def describe(self) -> Message:
        """For a listing, when the launcher does not give its fuller one."""
        ranks = [
            {
                "rank": slot.rank,
                "host": places.host_name(),
                "pid": slot.process.pid,
                "state": "running" if slot.process.running else "exited",
            }
            for slot in self.slots.values()
        ]
        return {
            "job": self.id,
            "size": len(self.facts["nodes"]),
            "command": self.programs[0]["command"],
            "parent": None,
            "ranks": ranks,
        }
