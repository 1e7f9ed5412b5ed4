"""The `mpiaiod` command."""

import os
import resource
import socket
import sys
import time

from mpiaiod import dial, unix_sockets
from mpiaiod.places import Place
from mpiaiod.server.daemon import Daemon
from mpiaiod.wire import Refusal

IDLE_SECONDS = 2.0


def _log(text: str) -> None:
    print(time.strftime("%Y-%m-%d %H:%M:%S"), "mpiaiod:", text, file=sys.stderr, flush=True)


def _serve(daemon: Daemon) -> None:
    os.chdir("/")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    daemon.run()


def _serve_on_demand(place: Place) -> None:
    dial.finish_detaching(passed=2)
    lock, listener = dial.FIRST_PASSED_FD, socket.socket(fileno=dial.FIRST_PASSED_FD + 1)
    _serve(Daemon(place, lock, listener, IDLE_SECONDS, log=lambda text: None))


def _serve_in_foreground(place: Place) -> None:
    deadline = time.monotonic() + IDLE_SECONDS + 1  # one that is idle leaves by then
    while (lock := place.lock()) is None:
        if time.monotonic() > deadline:
            raise Refusal(f"a daemon is already running at {place.socket}")
        time.sleep(0.05)
    place.clear()
    _serve(Daemon(place, lock, unix_sockets.listen(place.socket), None, _log))


def main() -> int:
    """Run the daemon."""
    if len(sys.argv) == 3 and sys.argv[1] == "--inherit":
        _serve_on_demand(Place(sys.argv[2]))
        return 0

    import argparse  # not above: every cold launch waits for the daemon to start

    parser = argparse.ArgumentParser(
        prog="mpiaiod",
        description="The daemon that starts ranks and keeps published names, one for each user "
        "on each node. It starts by itself when it is needed, and leaves when it is idle.",
    )
    parser.add_argument(
        "--foreground",
        action="store_true",
        help="stay until SIGTERM or SIGINT, and log to standard error, as a service manager wants",
    )
    options = parser.parse_args()
    try:
        if options.foreground:
            _serve_in_foreground(Place.here())
        else:
            sock, welcome = dial.dial(Place.here(), "tool")
            sock.close()
            print(f"mpiaiod runs as process {welcome['pid']}; --foreground keeps one when idle")
    except Refusal as refusal:
        print(f"mpiaiod: {refusal}", file=sys.stderr)
        return 1
    return 0
