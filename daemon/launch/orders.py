"""What each daemon is told in order to start its part of a job."""

import os

from mpiaiod import context as contexts
from mpiaiod.context import ExecContext
from mpiaiod.launch.job import AppContext, SupervisedJob
from mpiaiod.launch.node import Node
from mpiaiod.launch.settings import Settings, start_up_hook
from mpiaiod.wire import Message

# With these variables, a rank would join the job of whatever started the launcher.
_NOT_INHERITED = ("PMI_FD", "PMI_PORT", "PMI_ID", contexts.JOIN_VARIABLE)


def _prepend(environment: dict[str, str], name: str, first: str) -> None:
    entries = [*first.split(os.pathsep), *filter(None, [environment.get(name)])]
    environment[name] = os.pathsep.join(dict.fromkeys(os.pathsep.join(entries).split(os.pathsep)))


def _context_on(node: Node, program: AppContext, settings: Settings) -> ExecContext:
    """On another host, a rank gets what a login there gives, with a few things of ours."""
    own = program.context
    context = own.copy()
    environment = dict(own["environment"])
    if node is not program.origin:
        context = node.context.copy()
        context.update({"directory": own["directory"], "umask": own["umask"]})
        ours, environment = environment, dict(node.context["environment"])
        environment |= {name: value for name, value in ours.items() if name.startswith("MPIAIO_")}
        for name in ("PATH", "PYTHONPATH"):
            if ours.get(name):
                _prepend(environment, name, ours[name])
        environment |= settings.exports
    environment |= program.exports
    for name in _NOT_INHERITED:
        environment.pop(name, None)
    environment["PWD"] = context["directory"]
    environment.setdefault("PYTHONUNBUFFERED", "1")  # Python would hold back output to a pipe
    if hook := start_up_hook():
        _prepend(environment, "PYTHONPATH", hook)
    context["environment"] = environment
    return context


def _next_core(node: Node) -> list[int]:
    node.cores = node.cores or contexts.cores()
    node.bound += 1
    return node.cores[(node.bound - 1) % len(node.cores)]


def orders_for(job: SupervisedJob, settings: Settings) -> dict[Node, Message]:
    """The "start" message for each of the job's nodes."""
    identities = [rank.node.identity for rank in job.ranks]
    orders: dict[Node, Message] = {
        node: {
            "facts": {
                "job": job.id,
                "secret": job.secret,
                "nodes": identities,
                "universe_size": settings.universe_size,
                "universe_is_stated": settings.universe_is_stated,
                "parent_data": job.parent_data,
                "route": node.route,
                "continues": job.continues,
                "slots": settings.slots,
            },
            "programs": [
                {
                    "command": program.command,
                    "search": program.search,
                    "context": _context_on(node, program, settings),
                }
                for program in job.programs
            ],
            "ranks": [],
        }
        for node in job.nodes
    }
    for rank in job.ranks:
        cpus = _next_core(rank.node) if settings.bind_to_core else None
        orders[rank.node]["ranks"].append((rank.number, rank.appnum, cpus))
    return orders
