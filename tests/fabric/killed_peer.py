"""Ranks 1 and 2 are killed with large transfers under way, in a job of 4 ranks that continues.

killed_peer.py MESSAGE_SIZE
"""

import os
import signal
import sys
import threading

import numpy as np

from mpiaio import MPI

world = MPI.COMM_WORLD
rank, count = world.rank, int(sys.argv[1]) // 8


def exchange(peer, number):
    """Returns the buffers, which nothing may write to any more, and whether the peer has died."""
    sent, received = np.full(count, number), [np.zeros(count, int) for _ in range(3)]
    requests = [world.Irecv(array, peer) for array in received]
    requests += [world.Isend(sent, peer) for _ in received]
    has_died = False
    for request, array in zip(requests, received + [sent] * 3, strict=True):
        try:
            request.Wait()
        except MPI.ProcessFailed:
            has_died = True
        else:
            assert (array == number).all()
    return received, has_died


for distance in range(world.size):
    world.sendrecv(None, (rank + distance) % world.size, source=(rank - distance) % world.size)
if rank == 1:
    for number in range(1 << 30):
        exchange(0, number)
        if number == 1:
            threading.Timer(0.003, os.kill, (os.getpid(), signal.SIGKILL)).start()
elif rank == 2:
    world.recv(source=0)
    for number in range(20):
        world.send(number, 0)
    os.kill(os.getpid(), signal.SIGKILL)
elif rank == 3:
    world.Recv(data := np.zeros(count, int), 0)
    world.Send(data + 1, 0)
else:
    number, has_died = 0, False
    while not has_died:
        (arrays, has_died), number = exchange(1, number), number + 1
    for array in arrays:
        array[:] = -2

    world.send("go", 2)
    assert [world.recv(source=2) for _ in range(20)] == list(range(20))
    try:
        world.recv(source=2)
    except MPI.ProcessFailed:
        world.Send(np.arange(count), 3)
    world.Recv(data := np.zeros(count, int), 3)
    assert np.array_equal(data, np.arange(count) + 1)
    assert all((array == -2).all() for array in arrays)
    print("survived")
