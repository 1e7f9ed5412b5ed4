"""The `mpiaio` command. Each subcommand is a module with `configure(parser)` and `run(options)`."""

import argparse
import signal
import sys

from mpiaio.cli import bench, inspect, kill, man, names, plot, ps
from mpiaiod.wire import Refusal

_SUBCOMMANDS = (ps, names, kill, inspect, plot, man, bench)


def main() -> int:
    """Run a subcommand, and give its status."""
    parser = argparse.ArgumentParser(prog="mpiaio", description="Look at and manage MPI jobs.")
    choices = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in _SUBCOMMANDS:
        name = module.__name__.rpartition(".")[2]
        subparser = choices.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(subparser)
        subparser.set_defaults(run=module.run)
    options = parser.parse_args()
    try:
        return int(options.run(options))
    except Refusal as refusal:
        print(f"mpiaio: {refusal}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
