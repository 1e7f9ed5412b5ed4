"""The `mpiaiod` command."""

import socket
import sys
import time

from mpiaiod import dial, unix_sockets
from mpiaiod.places import Place
from mpiaiod.server.daemon import Daemon
from mpiaiod.wire import Refusal

IDLE_SECONDS = 2.0
SWEEP_SECONDS = 60.0


def _log(text: str) -> None:
    print(time.strftime("%Y-%m-%d %H:%M:%S"), "mpiaiod:", text, file=sys.stderr, flush=True)


def _serve_on_demand(place: Place) -> None:
    dial.finish_detaching(passed=2)
    lock, listener = dial.FIRST_PASSED_FD, socket.socket(fileno=dial.FIRST_PASSED_FD + 1)
    Daemon(place, lock, listener, IDLE_SECONDS, log=lambda text: None).run()


def _serve_in_foreground() -> None:
    place, lock = Place.claim_new()
    daemon = Daemon(place, lock, unix_sockets.listen(place.socket), None, _log)

    def sweep() -> None:
        daemon.sweep_others()
        daemon.reactor.call_later(SWEEP_SECONDS, sweep)

    daemon.reactor.call_later(SWEEP_SECONDS, sweep)
    daemon.run()


def main() -> int:
    """Run the daemon."""
    if len(sys.argv) == 3 and sys.argv[1] == "--inherit":
        _serve_on_demand(Place(sys.argv[2]))
        return 0

    import argparse  # not above: a process waits for its daemon to start

    parser = argparse.ArgumentParser(
        prog="mpiaiod",
        description="Every launch starts daemons of its own. One that is started by hand belongs "
        "to no launch, and only removes the files that killed launches have left.",
    )
    parser.add_argument(
        "--foreground",
        action="store_true",
        help="stay until SIGTERM or SIGINT, and log to standard error, as a service manager wants",
    )
    options = parser.parse_args()
    try:
        if options.foreground:
            _serve_in_foreground()
        else:
            sock, welcome = dial.dial(Place.named("by-hand"), "tool")
            sock.close()
            print(f"mpiaiod runs as process {welcome['pid']}; --foreground keeps one when idle")
    except Refusal as refusal:
        print(f"mpiaiod: {refusal}", file=sys.stderr)
        return 1
    return 0
