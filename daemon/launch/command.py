"""From the command line to a running launcher."""

import os
from collections import Counter

from mpiaiod import context as contexts
from mpiaiod import processors
from mpiaiod.launch import hosts
from mpiaiod.launch import placement as placements
from mpiaiod.launch.allocation import Allocation
from mpiaiod.launch.batch_systems import find_allocation
from mpiaiod.launch.hosts import Hosts
from mpiaiod.launch.job import AppContext, SupervisedJob
from mpiaiod.launch.launcher import Launcher
from mpiaiod.launch.node import HomeNode
from mpiaiod.launch.options import Options
from mpiaiod.launch.placement import Slot
from mpiaiod.launch.routes import SSH
from mpiaiod.launch.settings import Settings, configured_policy
from mpiaiod.link import ControlLink
from mpiaiod.own_daemon import OwnDaemon
from mpiaiod.reactor import Reactor
from mpiaiod.wire import Refusal, WrongCommand


def _allocated_hosts(allocation: Allocation | None) -> Hosts:
    """The hosts of a launch that names none. One from inside a rank stays on that rank's node."""
    if not allocation or os.environ.keys() & {contexts.CLAIMED_VARIABLE, contexts.JOIN_VARIABLE}:
        return {}
    try:
        return hosts.with_slots(allocation.slots())
    except Refusal as refusal:
        raise Refusal(f"{refusal}. To do without the allocation, give --hosts") from None


def _place(options: Options, allocated: Hosts) -> tuple[list[list[Slot]], Hosts]:
    """Where the ranks of each program run, and all the hosts that were named or allocated."""
    first = options.programs[0].placement
    used: Counter[str] = Counter()
    placed: list[list[Slot]] = []
    named: Hosts = {}
    for program in options.programs:
        placement = first.copy()
        if "hostfile" in program.placement:
            placement.pop("listed", None)
        if "binding" in program.placement:
            placement.pop("cores_per_rank", None)
        placement |= program.placement
        own = placements.hosts_of(placement, allocated or hosts.with_slots({"localhost": 1}))
        if allocated or placements.names_hosts(placement):
            named |= {name: host for name, host in own.items() if name not in named}
        is_alone = len(options.programs) == 1
        count = program.count or (sum(hosts.slots_of(own).values()) if is_alone else 1)
        hosts.count_of(str(used.total() + count), "the number of ranks")
        by_node, binding = placement.get("by_node", False), placements.binding_of(placement, "none")
        placed.append(placements.place_ranks(own, count, used, by_node, binding))
    return placed, named


def launch(options: Options, daemon: OwnDaemon) -> int:
    first, allocation = options.programs[0], find_allocation()
    allocated = {} if placements.names_hosts(first.placement) else _allocated_hosts(allocation)
    try:
        placed, named = _place(options, allocated)
    except Refusal as refusal:
        raise WrongCommand(str(refusal)) from None
    exports = options.global_exports | first.exports
    exports |= {"MPIAIO_MPI4PY": "1"} if options.mpi4py else {}
    total = sum(hosts.slots_of(named).values())
    settings = Settings(
        exports=exports,
        allocation=allocation,
        hosts=named,
        universe_size=options.universe_size or total or processors.count(),
        universe_is_stated=bool(options.universe_size or named),
        rsh=options.rsh or (SSH if options.uses_ssh else None),
        binding=placements.binding_of(first.placement, "none"),
        passes=options.global_passes,
        tag_output=options.tag_output,
        grace=options.grace,
        continues=(options.on_failure or configured_policy(os.environ | exports)) == "continue",
    )

    reactor = Reactor()
    home = HomeNode(ControlLink(reactor, daemon.socket.detach()), daemon.place)
    launcher = Launcher(reactor, home, settings)
    launcher.diagnosis.configure(options, exports)
    programs = []
    for program, slots in zip(options.programs, placed, strict=True):
        context = home.context.copy()
        context["directory"] = os.path.abspath(program.directory)
        own = exports | ({} if program is first else program.exports) | program.own_exports
        search = [os.path.abspath(directory) for directory in program.search if directory]
        passes = program.passes or settings.passes
        programs.append(AppContext(program.command, slots, context, home, own, search, passes))
    launcher.submit(SupervisedJob(launcher, programs, None))
    return launcher.run()
