"""A process whose socket file has been removed, as by a cleaner of /tmp, is reached or reported."""

import os

import pytest
from connections.pairs import announce, wait_for
from mpi_checks import raises_class

from mpiaio import MPI
from mpiaio.comm.dynamic import ports
from mpiaio.runtime import process

world, alone = MPI.COMM_WORLD, MPI.COMM_SELF
pytestmark = pytest.mark.mpiaio(ranks=2, env={"MPIAIO_TRANSPORT": "auto"})


def remove_sockets(directory):
    """Returns the other rank's card."""
    os.unlink(process.own_peer().card["path"])
    announce(directory, str(world.rank))
    wait_for(directory, str(1 - world.rank))
    return process.connections().address_vector.card_of(process.world_peers()[1 - world.rank])


def test_ranks_still_reach_each_other(tmp_path):
    remove_sockets(tmp_path)
    assert world.allreduce(1) == 2


def test_a_port_still_takes_clients():
    port = world.bcast(MPI.Open_port())
    if world.rank == 0:
        os.unlink(ports.address_of(port).path)
    world.Barrier()
    other = (alone.Connect if world.rank else alone.Accept)(port)
    assert other.sendrecv(world.rank, 0) == 1 - world.rank
    other.Disconnect()


def test_tcp_serves_if_the_peer_listens_there(tmp_path):
    process.connections().listen_on_tcp("lo")
    (tmp_path / f"port{world.rank}").write_text(str(process.own_peer().card["tcp"][0][1]))
    card = remove_sockets(tmp_path)
    number = int((tmp_path / f"port{1 - world.rank}").read_text())
    card.update(alias=str(tmp_path / "none"), tcp=[("127.0.0.1", number)])
    assert world.allreduce(1) == 2


def test_a_rank_that_cannot_be_reached_is_reported(tmp_path):
    card = remove_sockets(tmp_path)
    # As if the pid were another process's, which has a socket of its own there.
    card["alias"] = process.own_peer().card["alias"]
    with raises_class(MPI.ERR_PROC_FAILED, f"cannot be reached: tried {card['path']} (No such"):
        world.send("lost", 1) if world.rank == 0 else world.recv(source=0)
    announce(tmp_path, f"reported{world.rank}")
    wait_for(tmp_path, f"reported{1 - world.rank}")
