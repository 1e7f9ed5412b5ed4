"""From the command line to a running launcher."""

import argparse
import os

from mpiaiod import context as contexts
from mpiaiod.launch import hosts
from mpiaiod.launch.job import AppContext, SupervisedJob
from mpiaiod.launch.launcher import Launcher
from mpiaiod.launch.node import HomeNode
from mpiaiod.launch.settings import Settings, configured_policy
from mpiaiod.link import ControlLink
from mpiaiod.own_daemon import OwnDaemon
from mpiaiod.reactor import Reactor


def launch(options: argparse.Namespace, daemon: OwnDaemon) -> int:
    # A launch from inside a rank stays on that rank's node.
    nested = contexts.CLAIMED_VARIABLE in os.environ
    allocation = hosts.slurm_slots(os.environ) or {}
    named = options.slots or (None if nested else allocation)
    slots = named or {"localhost": 1}
    if options.ppn:
        slots = dict.fromkeys(slots, options.ppn)
    total = sum(slots.values())
    default_count = total if len(options.programs) == 1 else 1
    counts = [count or default_count for count, _ in options.programs]
    placed = hosts.place_ranks(slots, hosts.count_of(str(sum(counts)), "the number of ranks"))
    exports = dict(options.exports) | ({"MPIAIO_MPI4PY": "1"} if options.mpi4py else {})
    settings = Settings(
        exports=exports,
        allocation=allocation,
        slots=slots if named else {},
        universe_size=options.universe_size or (total if named else len(os.sched_getaffinity(0))),
        universe_is_stated=bool(options.universe_size or named),
        rsh=options.rsh,
        bind_to_core=options.bind_to == "core",
        tag_output=options.tag_output,
        grace=options.grace,
        continues=(options.on_failure or configured_policy(os.environ | exports)) == "continue",
    )

    reactor = Reactor()
    home = HomeNode(ControlLink(reactor, daemon.socket.detach()), daemon.place)
    launcher = Launcher(reactor, home, settings)
    launcher.diagnosis.configure(options, exports)
    programs = []
    for count, (_, command) in zip(counts, options.programs, strict=True):
        programs.append(AppContext(command, placed[:count], home.context, home, exports, []))
        del placed[:count]
    launcher.submit(SupervisedJob(launcher, programs, None))
    return launcher.run()
