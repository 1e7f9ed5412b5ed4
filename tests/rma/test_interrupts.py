"""Ctrl-C on a rank that is serving another's accesses."""

import signal
import sys

import numpy as np
import pytest

from mpiaio import MPI

comm = MPI.COMM_WORLD


def serve_until(finished, lines_before_signal):
    """Drive the engine, with a signal at one line of the server. True if it came to that line."""
    interrupted = False

    def trace(frame, event, argument):
        nonlocal lines_before_signal
        if not frame.f_code.co_filename.endswith("rma/server.py"):
            return None
        lines_before_signal -= 1
        if lines_before_signal == 0:
            signal.raise_signal(signal.SIGINT)
        return trace

    sys.settrace(trace)
    while True:
        try:
            if finished.Get_status():
                break
        except KeyboardInterrupt:
            interrupted = True
    sys.settrace(None)
    assert interrupted == (lines_before_signal <= 0)
    return interrupted


@pytest.mark.mpiaio(ranks=2)
def test_no_access_is_lost_wherever_the_signal_comes():
    memory, interrupts = np.zeros(20_000), 0
    ones, old = np.ones_like(memory), np.zeros_like(memory)
    with MPI.Win.Create(memory, comm=comm) as win:
        for number in range(300):
            if comm.rank == 0:
                finished = comm.irecv(source=1)
                comm.send(None, 1)
                interrupts += serve_until(finished, 1 + number // 2)
                continue
            comm.recv(source=0)
            win.Lock(0)
            win.Get_accumulate(ones, old, 0)
            win.Unlock(0)
            assert (old == number).all()
            comm.send(None, 0)
    assert comm.rank or interrupts
