"""What each daemon is told in order to start its part of a job."""

from mpiaiod import processors
from mpiaiod.context import ExecContext
from mpiaiod.launch import hosts
from mpiaiod.launch.binding import processors_for
from mpiaiod.launch.environment import environment_on
from mpiaiod.launch.job import AppContext, SupervisedJob
from mpiaiod.launch.node import Node
from mpiaiod.launch.settings import Settings
from mpiaiod.wire import Message


def _context_on(node: Node, program: AppContext, settings: Settings) -> ExecContext:
    """On another host, a rank gets what a login there gives, with a few things of ours."""
    own = program.context
    context = (own if node is program.origin else node.context).copy()
    context.update({"directory": own["directory"], "umask": own["umask"]})
    context["environment"] = environment_on(node, program, settings)
    return context


def _bind(node: Node, binding: str) -> list[int]:
    if binding == "none":
        return []
    node.cores = node.cores or processors.cores()
    cpus, node.bound = processors_for(binding, node.cores, node.bound)
    return cpus


def orders_for(job: SupervisedJob, settings: Settings) -> dict[Node, Message]:
    """The "start" message for each of the job's nodes."""
    identities = [rank.node.identity for rank in job.ranks]
    slots = hosts.slots_of(settings.hosts)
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
                "slots": slots,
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
    bindings = [slot.binding for program in job.programs for slot in program.slots]
    for rank in job.ranks:
        cpus = _bind(rank.node, bindings[rank.number])
        orders[rank.node]["ranks"].append((rank.number, rank.appnum, cpus))
    return orders
