"""The `mpiaio-launch` command, which decides everything that concerns a whole job."""

import gc
import os
import signal
import sys


def fill_standard_streams() -> None:
    """If one was closed, a socket of ours would take its number and get the job's output."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)


def main() -> int:
    """Run a job and exit with its status, or return the status of a launch that cannot begin."""
    # Ranks import this package too, so the launcher's imports are in these functions. They make
    # many objects and no garbage, so the collector stays off until they are done.
    gc.disable()
    from mpiaiod.wire import Refusal, WrongCommand

    fill_standard_streams()
    try:
        # The job's output is written and its files are gone by then. Python's own exit would only
        # take every module apart.
        os._exit(_run())
    except WrongCommand as refusal:
        print(f"mpiaio-launch: {refusal} (see --help)", file=sys.stderr)
        return 2
    except Refusal as refusal:
        print(f"mpiaio-launch: {refusal}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _run() -> int:
    from mpiaiod.launch.command_line import parse
    from mpiaiod.own_daemon import OwnDaemon
    from mpiaiod.wire import Refusal, WrongCommand

    try:
        options = parse(sys.argv[1:])
    except Refusal as refusal:
        raise WrongCommand(str(refusal)) from None
    daemon = OwnDaemon(remote=False)
    from mpiaiod.launch.command import launch  # while the daemon starts

    gc.freeze()  # or the first collection would look at all those objects
    gc.enable()
    status = launch(options, daemon)
    daemon.wait()
    return status
