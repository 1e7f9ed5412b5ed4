"""The launcher of a process that has none, which that process starts when it first spawns.

It shares the process's output, and stays until the process and all its children have ended.
"""

import os
import sys

from mpiaiod import dial
from mpiaiod.launch import fill_standard_streams, hosts
from mpiaiod.launch.node import HomeNode
from mpiaiod.launch.session import Session
from mpiaiod.launch.settings import Settings
from mpiaiod.link import Link
from mpiaiod.places import Place
from mpiaiod.reactor import Reactor


def main() -> None:
    dial.finish_detaching(passed=1)
    fill_standard_streams()
    reactor = Reactor()
    home = HomeNode(Link(reactor, dial.FIRST_PASSED_FD), Place(sys.argv[1]))
    settings = Settings({}, hosts.slurm_slots(os.environ) or {}, len(os.sched_getaffinity(0)))
    session = Session(reactor, home, settings)
    session.serves_guest = True
    session.run()


if __name__ == "__main__":
    main()
