"""The `mpiaio-launch` command, which decides everything that concerns a whole job."""

import contextlib
import gc
import os

from mpiaiod import dial
from mpiaiod.places import Place
from mpiaiod.wire import Refusal


def fill_standard_streams() -> None:
    """If one was closed, a socket of ours would take its number and get the job's output."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)


def main() -> int:
    """Run a job, and give its status."""
    fill_standard_streams()
    with contextlib.suppress(OSError, Refusal):  # dialling it later tells the user
        dial.start_daemon(Place.here())
    from mpiaiod.launch.command import run  # while the daemon starts

    gc.freeze()  # which shortens the exit
    return run()
