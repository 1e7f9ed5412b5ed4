"""A PMI-1 launcher that does the least it can: it ends no job unless a rank aborts it."""

import contextlib
import os
import socket
import subprocess
import threading

from launching import Running

_NAME_REQUESTS = ("publish_name", "unpublish_name", "lookup_name")


class PmiServer:
    """Starts a rank on each of `nodes`, which are names. It refuses requests about names.

    It does not answer the requests in `ignored`, nor any once `is_silent` is set.
    """

    def __init__(self, command, nodes, folder, ignored=(), env=None):
        self.ignored, self.is_silent = ignored, False
        self.requests, self.aborted_with = set(), None
        self._store, self._barrier = {}, threading.Barrier(len(nodes))
        self.ranks, self._sockets = [], []
        for rank, node in enumerate(nodes):
            ours, theirs = socket.socketpair()
            with theirs:
                place = {"PMI_FD": theirs.fileno(), "PMI_RANK": rank, "PMI_SIZE": len(nodes)}
                place |= {"SLURMD_NODENAME": node, "MPIAIO_INTERFACE": "lo", **(env or {})}
                variables = os.environ | {name: str(value) for name, value in place.items()}
                options = {"cwd": folder, "env": variables, "stdin": subprocess.DEVNULL}
                self.ranks.append(Running(command, pass_fds=[theirs.fileno()], **options))
            self._sockets.append(ours)
        for sock in self._sockets:
            threading.Thread(target=self._serve, args=[sock], daemon=True).start()

    def finish(self, timeout=60):
        return [rank.finish(timeout=timeout) for rank in self.ranks]

    def close(self):
        self._barrier.abort()
        for rank in self.ranks:
            rank.close()

    def _serve(self, sock):
        suppressed = contextlib.suppress(ConnectionError, threading.BrokenBarrierError)
        with suppressed, sock, sock.makefile() as lines:
            for line in lines:
                request = dict(word.split("=", 1) for word in line.split())
                self.requests.add(request["cmd"])
                if not (self.is_silent or request["cmd"] in self.ignored):
                    sock.sendall(f"cmd={self._answer(**request)}\n".encode(), socket.MSG_NOSIGNAL)

    def _answer(self, cmd, key=None, value=None, exitcode=None, **_):
        if cmd == "put":
            self._store[key] = value
        elif cmd == "get":
            found = key in self._store
            return f"get_result rc=0 value={self._store[key]}" if found else "get_result rc=-1"
        elif cmd == "barrier_in":
            self._barrier.wait()
        elif cmd in _NAME_REQUESTS:
            return cmd.replace("_name", "_result rc=-1")
        elif cmd == "abort":
            self.aborted_with = int(exitcode)
            for rank in self.ranks:
                rank.process.kill()
        return {
            "init": "response_to_init rc=0",
            "get_my_kvsname": "my_kvsname rc=0 kvsname=job",
            "get_appnum": "appnum rc=0 appnum=0",
            "get_universe_size": "universe_size rc=0 size=-1",
            "put": "put_result rc=0",
            "barrier_in": "barrier_out rc=0",
        }.get(cmd, f"{cmd}_ack rc=0")
