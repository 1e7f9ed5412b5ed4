"""Usage: sandbox_tour.py FILE. Uses each service that depends on which ranks share a node.

Rank 0 prints the number of ranks on each rank's node, and whether any rank listens on TCP.
"""

import subprocess
import sys

import numpy as np

from mpiaio import MPI
from mpiaio.runtime import process

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
if parent := MPI.Comm.Get_parent():
    parent.bcast(parent.bcast(None), MPI.ROOT)
    parent.Disconnect()
    sys.exit()

for count in (1, 1 << 19):
    got = np.empty(count)
    world.Sendrecv(np.full(count, rank, float), (rank + 1) % size, recvbuf=got)
    assert (got == (rank - 1) % size).all()

node = world.Split_type(MPI.COMM_TYPE_SHARED)
for comm, window in [
    (world, MPI.Win.Allocate(8, comm=world)),
    (world, MPI.Win.Create(np.empty(1), comm=world)),
    (node, MPI.Win.Allocate_shared(8, comm=node)),
]:
    total = np.frombuffer(window.tomemory())
    total[:] = 0
    window.Fence()
    window.Accumulate(np.ones(1), 0)
    window.Fence()
    assert total[0] == (0 if comm.rank else comm.size)
    window.Free()

file = MPI.File.Open(world, sys.argv[1], MPI.MODE_CREATE | MPI.MODE_WRONLY)
file.Write_ordered(bytes([rank]))
file.Write_at_all(size + rank, bytes([rank]))
file.Close()
world.Barrier()
with open(sys.argv[1], "rb") as stream:
    assert stream.read() == bytes(range(size)) * 2

if rank == 0:
    MPI.Publish_name("name", "port")
assert MPI.Lookup_name("name", {"timeout": 30}) == "port"
if rank == 0 and sys.argv[2:] == ["--from-another-job"]:
    text = "from mpiaio import MPI; assert MPI.Lookup_name('name') == 'port'"
    subprocess.run([sys.executable, "-c", text], check=True)

child = world.Spawn(sys.executable, [__file__], root=size - 1)
child.bcast("hello", MPI.PROC_NULL if rank else MPI.ROOT)
assert child.bcast(None) == "hello"
child.Disconnect()

facts = world.gather((node.size, "tcp" in process.own_peer().card))
if rank == 0:
    print([ranks for ranks, _ in facts], any(listens for _, listens in facts))
    try:
        world.recv()
    except MPI.ProcessFailed:
        print("the others have finished")
