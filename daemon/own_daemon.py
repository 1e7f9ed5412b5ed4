"""The daemon of one launch on one node, which is a child of the launcher or of its relay.

Ranks are its children in turn. So they inherit all that confines the launch, including what no
message could carry: namespaces, control groups, credentials and security filters.
"""

import contextlib
import gc
import os
import signal
import socket
import sys
from typing import NoReturn

from mpiaiod import dial, unix_sockets
from mpiaiod.places import Place
from mpiaiod.wire import Refusal


class OwnDaemon:
    """Forks the daemon, so this process must have no threads yet. Closing `socket` stops it."""

    def __init__(self, remote: bool) -> None:
        try:
            self.place, lock = Place.claim_new()
            with unix_sockets.listen(self.place.socket) as listener:
                self.socket, theirs = socket.socketpair()
                with theirs:
                    self.pid = os.fork()
                    if not self.pid:
                        self.socket.close()
                        _serve(self.place, lock, listener, theirs, remote)
        except OSError as error:
            raise Refusal(f"cannot start the daemon: {error}") from None
        os.close(lock)

    def wait(self) -> None:
        """Once the socket is closed: reap the daemon, and clean up for one that was killed."""
        with contextlib.suppress(ChildProcessError):  # SIGCHLD is ignored
            os.waitpid(self.pid, os.WUNTRACED)
        if os.path.exists(self.place.directory):
            dial.sweep_after_loss(self.place)


def _serve(
    place: Place, lock: int, listener: socket.socket, owner: socket.socket, remote: bool
) -> NoReturn:
    try:
        dial.start_session(keep={lock, listener.fileno(), owner.fileno()})
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        with contextlib.suppress(OSError), open("/proc/self/comm", "w") as name:
            name.write("mpiaiod")  # for ps, and so that `killall mpiaio-launch` passes it over
        # Standard input stays for rank 0, unless it carries the relay's link.
        null = os.open(os.devnull, os.O_RDWR)
        for fd in (0, 1, 2) if remote else (1, 2):
            os.dup2(null, fd)
        os.close(null)
        from mpiaiod.server.daemon import Daemon

        gc.freeze()  # a collection would write to every page that it shares with its parent
        gc.enable()  # the launcher has switched it off for its imports
        daemon = Daemon(place, lock, listener, idle_seconds=None, log=lambda text: None)
        daemon.belong_to(owner, remote)
        daemon.run()
    finally:
        os._exit(sys.exc_info()[0] is not None)
