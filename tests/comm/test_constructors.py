"""Making intracommunicators and intercommunicators."""

import asyncio
import os
import random
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from mpi_checks import raises_class

from mpiaio import MPI
from mpiaio.collectives.builder import ScheduleBuilder
from mpiaio.comm import constructors
from mpiaio.engine.context_ids import derive_id

world = MPI.COMM_WORLD


def members(comm):
    """World ranks, found by communicating: the remote ones on an intercommunicator."""
    return comm.allgather(world.rank) if comm else None


def halves():
    """An intercommunicator between the even and the odd ranks."""
    side = world.rank % 2
    return world.Split(side).Create_intercomm(0, world, 1 - side)


@pytest.mark.mpiaio(ranks=5)
async def test_many_splits_in_flight_agree_with_sorting():
    chance = random.Random(2)
    colors, keys = [0, 2**40, 2**64, MPI.UNDEFINED], [-(2**63), -1, 0, 2**63 - 1]
    cases = [[(chance.choice(colors), chance.choice(keys)) for _ in range(5)] for _ in range(40)]
    comms = await asyncio.gather(*[world.Isplit(*case[world.rank]) for case in cases])
    for case, comm in zip(cases, comms, strict=True):
        color = case[world.rank][0]
        same = sorted((r for r in range(5) if case[r][0] == color), key=lambda r: case[r][1])
        assert members(comm) == (None if color == MPI.UNDEFINED else same)


@pytest.mark.mpiaio(ranks=2)
def test_every_constructor_gives_messages_a_space_of_their_own():
    group, cart = world.group, world.Create_cart([2, 1])
    makers = [
        world.Dup,
        world.Split,
        lambda: world.Idup()[1].wait(),
        lambda: world.Create(group),
        lambda: world.Create_group(group),
        lambda: world.Split_type(MPI.COMM_TYPE_SHARED),
        lambda: MPI.Intracomm.Create_from_group(group),
        lambda: cart.Sub([True, False]),
        lambda: world.Create_dist_graph([], [], []),
        lambda: halves().Merge(world.rank),
    ]
    comms = [world, cart, *(make() for make in makers * 2)]
    for number, comm in enumerate(comms):
        comm.send(number, 1 - comm.rank)
    assert [comm.recv() for comm in reversed(comms)] == list(reversed(range(len(comms))))


def test_different_parts_give_different_ids():
    atoms = [0, 1, -1, 2**63, 2**64, 2**64 + 1, "", "a", "a\0", "\0a", "a" * 8, "a" * 9, ()]
    parts = [(), *((a,) for a in atoms), *((a, b) for a in atoms for b in atoms)]
    ids = [derive_id(parent, *each) for parent in (0, 1, 16) for each in parts]
    ids += [derive_id(0, each) for each in parts if each]
    ids += [derive_id(parent, number) for parent in ids[:400] for number in range(2, 500)]
    assert len(set(ids)) == len(ids)
    assert {each % 16 for each in ids} == {0}
    for bit in range(4, 64):
        assert 0.49 < sum(each >> bit & 1 for each in ids[::3]) / len(ids[::3]) < 0.51


@pytest.mark.mpiaio(ranks=3)
def test_a_split_that_meets_another_collective_is_named_and_later_ones_work():
    comm = world.Dup()
    with raises_class(MPI.ERR_NOT_SAME, "Split"):
        comm.Split() if comm.rank else comm.Barrier()
    assert members(comm.Split(0, -comm.rank)) == [2, 1, 0]


@pytest.mark.mpiaio(ranks=2)
def test_a_split_can_be_used_before_a_peer_reads_it_and_after_its_parent_is_freed():
    with world.Dup() as parent:
        request = parent.Isplit(0, -world.rank)
    if world.rank == 0:
        with request.wait() as comm:
            comm.send("early", 0)
    world.Barrier()
    assert world.rank == 0 or request.wait().recv() == "early"


@pytest.mark.mpiaio(ranks=2)
def test_threads_that_finish_a_split_together_get_one_communicator_and_its_messages():
    request = world.Isplit()
    if world.rank == 0:
        request.wait().send("early", 1)
        world.Barrier()
        return
    request.Wait()
    world.Barrier()
    together, new_comm = threading.Barrier(2), constructors.new_comm

    def in_step(*args):
        comm = new_comm(*args)
        together.wait()
        return comm

    with mock.patch.object(constructors, "new_comm", in_step), ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: request.result(), range(2))
    assert first is second
    assert first.recv() == "early"


@pytest.mark.mpiaio(ranks=2)
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_told_that_an_inherited_communicator_is_its_parents():
    cart, unread = world.Create_cart([2, 1]), world.Isplit()
    unread.Wait()
    if (child := os.fork()) == 0:
        status = 1
        try:
            for make in (lambda: cart.Sub([False, True]), unread.result):
                with raises_class(MPI.ERR_COMM, "forked"):
                    make()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert members(unread.result()) == [0, 1]


@pytest.mark.mpiaio(ranks=1)
def test_a_split_that_is_interrupted_as_it_finishes_is_not_made_again():
    request = world.Isplit()
    patch = mock.patch.object(constructors, "new_comm", side_effect=KeyboardInterrupt)
    with patch, pytest.raises(KeyboardInterrupt):
        request.wait()
    with raises_class(MPI.ERR_OTHER, "interrupted"):
        request.wait()


@pytest.mark.mpiaio(ranks=3)
def test_communicators_of_the_same_ranks_build_a_schedule_once():
    backwards = world.group.Incl([2, 1, 0])
    with world.Split(0, -world.rank) as comm:
        assert members(comm) == [2, 1, 0]
    with mock.patch.object(ScheduleBuilder, "finish", side_effect=AssertionError):
        for comm in (world.Split(0, -world.rank), world.Create(backwards)):
            assert members(comm) == [2, 1, 0]
    assert members(world.Split(0, world.rank % 2)) == [0, 2, 1]


@pytest.mark.mpiaio(ranks=2)
def test_dup_waits_for_nobody_and_70000_are_cheap():
    if world.rank == 1:
        world.recv(source=0)
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    comms = [world.Dup() for _ in range(70_000)]
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - kilobytes < 2 * 70_000
    if world.rank == 0:
        world.send(None, 1)
    assert [comm.allreduce(1) for comm in comms[::7000]] == [2] * 10


@pytest.mark.mpiaio(ranks=2)
def test_free_lets_operations_finish_and_stops_every_handle():
    with world.Dup() as comm:
        alias = MPI.Intracomm(comm)
        requests = [comm.irecv(), comm.issend("late", 1 - comm.rank), comm.iallreduce(1)]
    assert MPI.Request.waitall(requests) == ["late", None, 2]
    for call in (alias.Barrier, alias.Dup, alias.Get_rank, alias.recv, comm.Free):
        with pytest.raises(MPI.Exception) as caught:
            call()
        assert caught.value == MPI.ERR_COMM
    alias.free()
    assert alias == MPI.COMM_NULL


@pytest.mark.mpiaio(ranks=4)
def test_subgroups():
    pair = [world.rank | 1, world.rank & ~1]
    assert members(world.Create(world.group.Incl(pair))) == pair
    if world.rank < 3:  # rank 3 makes no call
        three = world.group.Incl([2, 0, 1])
        with ThreadPoolExecutor(4) as pool:
            made = pool.map(lambda tag: members(world.Create_group(three, tag)), range(8))
            assert list(made) == [[2, 0, 1]] * 8
    assert world.Create_group(MPI.GROUP_EMPTY) == MPI.COMM_NULL
    with pytest.raises(MPI.Exception, match="outside the communicator"):
        MPI.COMM_SELF.Create(world.group)
    with pytest.raises(MPI.Exception, match="color -5"):
        world.Isplit(-5)
    with raises_class(MPI.ERR_ARG, "does not fit 64 bits"):
        world.Split(0, 2**63)
    others = world, world.Dup(), world.Split(0, -world.rank), MPI.COMM_SELF, halves()
    likenesses = [MPI.IDENT, MPI.CONGRUENT, MPI.SIMILAR, MPI.UNEQUAL, MPI.UNEQUAL]
    assert [world.Compare(other) for other in others] == likenesses


@pytest.mark.mpiaio(ranks=5)
def test_intercommunicators():
    evens, odds = [0, 2, 4], [1, 3]
    odd = world.rank % 2
    wildcard = world.irecv()
    inter = halves()
    assert not wildcard.Test()
    wildcard.Cancel()
    assert members(inter) == members(inter.Dup()) == (evens if odd else odds)
    assert members(inter.Merge(high=odd)) == evens + odds
    assert members(inter.Merge(high=not odd)) == odds + evens
    assert members(inter.Merge()) in (evens + odds, odds + evens)
    assert members(inter.Split(inter.rank)) == [[1], [0], [3], [2], None][world.rank]
    assert members(inter.Split(0, -inter.rank)) == (evens if odd else odds)[::-1]
    part = inter.Create(inter.group.Incl([1] if odd else [2, 0]))
    assert members(part) == [[3], None, None, [4, 0], [3]][world.rank]
    assert inter.Create(MPI.GROUP_EMPTY if odd else inter.group) == MPI.COMM_NULL
    remote = inter.remote_group if inter.rank == 1 else MPI.GROUP_NULL
    twin = MPI.Intercomm.Create_from_groups(inter.group, 1, remote, 1)
    assert twin.Compare(inter) == MPI.CONGRUENT
    assert members(twin) == members(inter)


@pytest.mark.mpiaio(ranks=3)
def test_a_leaders_mistake_fails_its_whole_group():
    for remote_leader, message in ((7, "remote leader 7"), (0, "is the local leader")):
        with pytest.raises(MPI.Exception, match=message):
            world.Create_intercomm(0, world, remote_leader)
    assert world.allreduce(1) == 3


@pytest.mark.mpiaio(ranks=3)
def test_hardware_splits_follow_affinity():
    def guided(kind):
        info = MPI.Info.Create({"mpi_hw_resource_type": kind})
        return members(world.Split_type(MPI.COMM_TYPE_HW_GUIDED, info=info))

    assert guided("mpi_shared_memory") == guided("Machine") == [0, 1, 2]
    assert guided("abacus") is None
    alone = MPI.Info.Create({"mpi_pset_name": "mpi://SELF"})
    assert members(world.Split_type(MPI.COMM_TYPE_RESOURCE_GUIDED, info=alone)) == [world.rank]
    cpus = sorted(world.allreduce(os.sched_getaffinity(0), op=set.union))
    if len(cpus) < 2:
        pytest.skip("the rest needs two processors")
    os.sched_setaffinity(0, cpus)
    assert MPI.Get_hw_resource_info()["hwloc://PU"] == "false"
    assert guided("hwloc://PU") is None
    os.sched_setaffinity(0, [cpus[world.rank % 2]])
    assert MPI.Get_hw_resource_info()["hwloc://PU"] == "true"
    sharing = [1] if world.rank == 1 else [0, 2]
    assert guided("hwloc://PU") == sharing
    info = MPI.Info.Create()
    assert members(world.Split_type(MPI.COMM_TYPE_HW_UNGUIDED, info=info)) == sharing
    assert guided(info["mpi_hw_resource_type"]) == sharing
    stays_out = world.rank == 2
    part = world.Split_type(MPI.UNDEFINED if stays_out else MPI.COMM_TYPE_HW_UNGUIDED)
    assert members(part) == (None if stays_out else [0, 1])


@pytest.mark.mpiaio(ranks=1)
def test_a_subclass_adopts_a_communicator_and_keeps_its_class():
    class Solver(MPI.Intracomm):
        def __init__(self, comm=None):
            self.steps = 3

    solver = Solver(world)
    assert solver == world
    assert solver.steps == 3
    assert type(solver.Dup()) is Solver
    assert type(solver.Split()) is MPI.Intracomm
    with pytest.raises(TypeError, match="Cartcomm"):
        MPI.Cartcomm(solver)


def test_an_intercommunicator_joins_jobs_that_are_new_to_each_other(launch):
    program = """
        import sys
        from mpiaio import MPI

        world, role = MPI.COMM_WORLD, sys.argv[-1]
        if role == "parent":
            local, peer = (
                world.Spawn(sys.executable, [__file__, child], 2).Merge()
                for child in ("left", "right")
            )
            inter = local.Create_intercomm(0, peer, 1)
        elif role == "left":
            inter = MPI.Comm.Get_parent().Merge(True).Create_intercomm(0, MPI.COMM_NULL, 0)
        else:
            inter = world.Create_intercomm(0, MPI.Comm.Get_parent().Merge(True), 0)
        heard = inter.alltoall([role] * inter.remote_size)
        everyone = inter.Merge(role == "right").allgather(heard)
        if role == "parent":
            print(everyone == [["right"] * 2] * 3 + [["parent", "left", "left"]] * 2)
    """
    assert launch(program, ranks=1, args=["parent"]).check().lines == ["True"]
