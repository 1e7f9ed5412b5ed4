"""Show the reference entry of a call, a class or a constant."""

import argparse
import os
import signal

from mpiaiod.wire import Refusal

_MOST_SHOWN = 4  # of the entries that one name fits; more are only listed


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        metavar="NAME",
        nargs="?",
        help="such as MPI_Allreduce, allreduce or Comm.Allreduce (default: list what there is)",
    )


def run(options: argparse.Namespace) -> int:
    from mpiaio.manual import search, terminal
    from mpiaio.manual.entries import entry
    from mpiaio.manual.standard import REPLACED

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # a pager may quit early
    os.environ.pop("MPIAIO_WRAP", None)  # a wrapper's module may use MPI, which does not start here
    if options.name is None:
        print(terminal.contents())
        return 0
    names = search.find(options.name)
    if not names:
        nearest = ", ".join(search.nearest(options.name))
        advice = f"Did you mean {nearest}?" if nearest else "`mpiaio man` lists what there is."
        raise Refusal(f"the manual has no entry for {options.name!r}. {advice}")
    if old := search.replaced(options.name):
        print(
            f"{old} is an old MPI-1 name. It was replaced by {REPLACED[old][0]}: use {names[0]}.\n"
        )
    if len(names) > _MOST_SHOWN:
        print(terminal.summarize(names))
    else:
        print("\n\n\n".join(terminal.show(entry(name)) for name in names))
    return 0
