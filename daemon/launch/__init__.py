"""The `mpiaio-launch` command, which decides everything that concerns a whole job."""

import gc
import os
import signal
import sys

from mpiaiod.wire import Refusal, WrongCommand


def fill_standard_streams() -> None:
    """If one was closed, a socket of ours would take its number and get the job's output."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)


def main() -> int:
    """Run a job, and give its status."""
    fill_standard_streams()
    try:
        return _run()
    except WrongCommand as refusal:
        print(f"mpiaio-launch: {refusal} (see --help)", file=sys.stderr)
        return 2
    except Refusal as refusal:
        print(f"mpiaio-launch: {refusal}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _run() -> int:
    from mpiaiod.launch.command_line import parse  # not above: ranks import this package too
    from mpiaiod.own_daemon import OwnDaemon

    try:
        options = parse(sys.argv[1:])
    except Refusal as refusal:
        raise WrongCommand(str(refusal)) from None
    daemon = OwnDaemon(remote=False)
    from mpiaiod.launch.command import launch  # while the daemon starts

    gc.freeze()  # which shortens the exit
    status = launch(options, daemon)
    daemon.wait()
    return status
