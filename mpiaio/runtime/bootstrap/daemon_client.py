"""What a process asks of its daemon: new jobs, names, and places for sockets.

A process that no daemon started starts one in its first call, which blocks for that moment.
"""

import itertools
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from mpiaio import errors
from mpiaio._binding import Operation, start
from mpiaio.engine import control_thread
from mpiaio.runtime.bootstrap.daemon_link import DaemonLink
from mpiaio.runtime.bootstrap.job import Job
from mpiaiod import context
from mpiaiod.wire import Message, Refusal

if TYPE_CHECKING:
    from mpiaio.runtime.bootstrap.manager_names import ManagerNames
    from mpiaiod.launch.placement import Placement

SPAWN_SECONDS = 60.0
_PMI_POLL_SECONDS = 0.1
_tickets = itertools.count()


class SpawnCommand(NamedTuple):
    """One program of a job to spawn. A command that ends in .py is run by this interpreter."""

    command: Sequence[str]
    ranks: int
    directory: str = ""  # by default, and relative to, the current one
    search: Sequence[str] = ()  # directories to look in before PATH
    exports: Mapping[str, str] = {}  # added to this process's environment
    placement: "Placement | None" = None  # by default on this process's host


class SpawnTerms(NamedTuple):
    """What holds for the whole of a spawned job."""

    timeout: float = SPAWN_SECONDS  # for its ranks to start MPI
    grace: float | None = None  # once its parent is gone; by default the launcher's
    continues: bool | None = None  # it outlives its ranks; by default as the launcher says
    forwards_signals: bool = True  # it gets the launcher's SIGINT, SIGTERM, SIGUSR1 and SIGUSR2
    ticket: int = 0  # by which its parents name it before they know its id


class Spawned(NamedTuple):
    """A job whose ranks have all started MPI."""

    id: str
    secret: bytes
    cards: list[bytes]
    nodes: list[str]
    pids: list[int]
    hosts: list[str]


def ask(
    reach: Callable[[], DaemonLink], error_class: int, op: str, **fields: Any
) -> Operation[Message]:
    """Send a request to `job.daemon` or `job.launcher`. A refusal is an error of that class."""
    operation: Operation[Message] = Operation()

    def answered(answer: Message) -> None:
        if "error" in answer:
            operation.fail(errors.MPIError(error_class, answer["error"]))
        else:
            operation.finish(answer)

    try:
        reach().ask(op, answered, **fields)
    except Refusal as refusal:
        answered({"error": str(refusal)})
    return operation


def port_path(job: Job) -> str:
    """A new path to listen at. If the file is left, it goes when this process ends."""
    try:
        return job.daemon().new_socket_path()
    except Refusal as refusal:
        raise errors.MPIError(errors.ERR_PORT, str(refusal)) from None


async def spawn(
    job: Job,
    programs: Sequence[SpawnCommand],
    parent_data: bytes,
    terms: SpawnTerms,
    parents: Sequence[tuple[str, int]],
) -> Spawned:
    """Start a job, whose ranks find `parent_data` in their `Job`. Raises ERR_SPAWN."""
    try:
        own = context.capture()
    except Refusal as refusal:
        raise errors.MPIError(errors.ERR_SPAWN, str(refusal)) from None
    if not any(program.ranks > 0 for program in programs):
        raise errors.MPIError(errors.ERR_SPAWN, "there is no process to spawn")
    wanted = [
        {
            "command": list(program.command),
            "count": program.ranks,
            "directory": os.path.abspath(program.directory),
            "search": [os.path.abspath(directory) for directory in program.search],
            "exports": dict(program.exports),
            "placement": program.placement or {},
        }
        for program in programs
    ]
    fields = {"programs": wanted, "context": own, "parent_data": parent_data, "parents": parents}
    answer = await ask(job.launcher, errors.ERR_SPAWN, "spawn", **fields, **terms._asdict())
    return Spawned(answer["job"], *(answer[name] for name in Spawned._fields[1:]))


async def release(job: Job) -> None:
    """This rank has disconnected. When all have, the job no longer ends if its parent fails."""
    await ask(job.launcher, errors.ERR_OTHER, "release")


def _names_across_nodes(job: Job) -> "ManagerNames | None":
    """None if the job's daemons share their names without another MPI's launcher."""
    from mpiaio.runtime.bootstrap.pmi import PmiJob

    return job.names if isinstance(job, PmiJob) and job.local_size < job.size else None


async def publish(job: Job, name: str, port: str) -> None:
    """Raises ERR_SERVICE if the name is taken."""
    await ask(job.daemon, errors.ERR_SERVICE, "publish", name=name, port=port)
    try:
        if (names := _names_across_nodes(job)) and not names.publish(name, port):
            raise Refusal(f"the name {name!r} is already published")
    except Refusal as refusal:
        await ask(job.daemon, errors.ERR_SERVICE, "unpublish", name=name, port=port)
        raise errors.MPIError(errors.ERR_SERVICE, str(refusal)) from None


async def unpublish(job: Job, name: str, port: str) -> None:
    """Raises ERR_SERVICE unless this process published that port under that name."""
    await ask(job.daemon, errors.ERR_SERVICE, "unpublish", name=name, port=port)
    try:
        if names := _names_across_nodes(job):
            names.unpublish(name)
    except Refusal as refusal:
        raise errors.MPIError(errors.ERR_SERVICE, str(refusal)) from None


def lookup(job: Job, name: str, timeout: float = 0.0) -> Operation[str]:
    """A name's port, waited for that long. Fails with ERR_NAME, and can be withdrawn."""
    ticket = next(_tickets)

    def ask_daemon(seconds: float) -> Operation[Message]:
        return ask(job.daemon, errors.ERR_NAME, "lookup", name=name, ticket=ticket, timeout=seconds)

    async def steps() -> str:
        deadline = time.monotonic() + timeout
        while names := _names_across_nodes(job):  # PMI-1 has no way to wait for a name
            try:
                port = names.lookup(name)
                return str((await ask_daemon(0))["port"]) if port is None else port
            except Refusal as refusal:
                raise errors.MPIError(errors.ERR_NAME, str(refusal)) from None
            except errors.MPIError as error:
                if time.monotonic() >= deadline:
                    raise errors.MPIError(errors.ERR_NAME, names.explain(error.detail)) from None
            await control_thread.sleep(_PMI_POLL_SECONDS)
        return str((await ask_daemon(timeout))["port"])

    def withdraw() -> bool:
        job.daemon().send("withdraw", ticket=ticket)
        return True

    return start(steps(), withdraw)
