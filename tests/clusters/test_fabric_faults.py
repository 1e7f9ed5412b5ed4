"""libfabric's tcp provider on a network of its own, which is slow or loses a connection."""

import pytest
from clusters.needs import need_programs
from fabrics import OVER_FABRIC, need_libfabric

LAUNCH = ["mpiaio-launch", "-n", 2, "--on-failure", "continue"]


@pytest.fixture
def run(isolated):
    need_libfabric()
    isolated.environment |= OVER_FABRIC
    return lambda text: isolated.run(*LAUNCH, isolated.script(text), timeout=90).check()


def test_nothing_lands_in_a_buffer_after_its_senders_death_is_reported(run):
    """The dead sender's kernel goes on sending what its socket holds."""
    need_programs("tc")
    text = """
        import os, subprocess, time
        import numpy as np
        from mpiaio import MPI

        world = MPI.COMM_WORLD
        data, pids = np.full(2 << 20, 1 - world.rank), world.allgather(os.getpid())
        if world.rank == 0:
            slow = "tc qdisc add dev lo root tbf rate 20mbit burst 128k latency 5s"
            subprocess.run(slow.split(), check=True)
            world.Send(data, 1)
        request = world.Irecv(data, 0)
        while not data[400_000]:
            request.Test()
            time.sleep(0.01)
        os.kill(pids[0], 9)
        try:
            request.Wait()
        except MPI.ProcessFailed:
            data[:] = 0
            time.sleep(1)
            print(np.count_nonzero(data))
    """
    assert run(text).lines == ["0"]


def test_a_last_packet_that_the_provider_loses_is_reported(run):
    text = """
        import contextlib, ctypes, os, socket, subprocess, time
        from mpiaio import MPI
        from mpiaio.runtime import connections

        def reset_the_providers_connections():
            for fd in map(int, os.listdir("/proc/self/fd")):
                with contextlib.suppress(OSError), socket.socket(fileno=os.dup(fd)) as sock:
                    is_tcp = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PROTOCOL) == 6
                    is_ours = sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
                    if is_tcp and sock.getpeername() and not is_ours:
                        ctypes.CDLL(None).connect(fd, bytes(16), 16)  # to AF_UNSPEC

        def meet(step):
            os.mkdir(f"{step}-{world.rank}")
            while not os.path.exists(f"{step}-{1 - world.rank}"):
                time.sleep(0.01)

        world, connections.VERDICT_SECONDS = MPI.COMM_WORLD, 0.2
        world.Barrier()
        meet("linked")
        if world.rank == 0:
            subprocess.run("ip link set lo down".split(), check=True)
            world.Send(b"", 1)
        meet("sent")
        reset_the_providers_connections()
        meet("reset")
        subprocess.run("ip link set lo up".split(), check=True)
        try:
            world.Recv(bytearray(), 1 - world.rank)
        except MPI.ProcessFailed:
            print("told")
    """
    assert run(text).lines == ["told"] * 2
