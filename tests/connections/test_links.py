"""When a link opens and closes."""

import ctypes
import time

import pytest
from connections.pairs import announce, wait_for
from launching import wait_until

from mpiaio import MPI

world, alone = MPI.COMM_WORLD, MPI.COMM_SELF


@pytest.mark.mpiaio(ranks=2, env={"MPIAIO_TRANSPORT": "auto"})
def test_a_first_message_leaves_before_its_sender_holds_the_gil(tmp_path):
    if world.rank == 0:
        wait_for(tmp_path, "ready")
        sleep_holding_the_gil = ctypes.PyDLL(None).sleep
        request = world.isend(time.monotonic(), 1)
        sleep_holding_the_gil(3)
        request.wait()
    else:
        announce(tmp_path, "ready")
        wait_until(lambda: world.Iprobe(0), 30)  # a receive would open a link from this side
        sent_at = world.recv(source=0)
        assert time.monotonic() - sent_at < 2
