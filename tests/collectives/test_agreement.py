"""The library's own agreement: all ranks get one verdict, and none is left waiting."""

import os
import signal
import sys
from functools import partial
from unittest import mock

import pytest
from mpi_checks import raises_class

from mpiaio import MPI
from mpiaio._binding import block
from mpiaio.collectives import inner
from mpiaio.collectives.agreement import agree, differing_calls, from_root, start_collective

world = MPI.COMM_WORLD


def run(steps, comm=world):
    return block(start_collective(comm._state.coll, steps))


@pytest.mark.mpiaio(ranks=5)
def test_the_root_decides_for_all():
    for root in (0, 3):
        decide = mock.Mock(side_effect=list)
        assert run(partial(agree, value=world.rank, decide=decide, root=root)) == [0, 1, 2, 3, 4]
        assert decide.call_count == (world.rank == root)


@pytest.mark.mpiaio(ranks=3)
def test_pickles_travel_only_when_they_are_needed():
    with mock.patch.object(inner, "gather", side_effect=AssertionError):
        own = "the root's" if world.rank == 1 else None
        assert run(partial(agree, value=own, decide=list, root=1)) == [None, "the root's", None]
        with mock.patch.object(inner, "bcast", side_effect=AssertionError):
            assert run(partial(agree, call="Sync", same=("size", 2**63))) is None
            assert run(partial(agree, value=1, decide=sum, wants_decision=False)) is None
    assert run(partial(agree, value=1, decide=sum, wants_decision=world.rank == 2)) == 3


@pytest.mark.mpiaio(ranks=3)
def test_an_argument_that_differs_is_named():
    with raises_class(MPI.ERR_NOT_SAME, "the size is 0 on rank 0, but 1 on rank 2"):
        run(partial(agree, same=("size", world.rank // 2)))
    assert run(partial(agree, value=1, decide=sum, same=("flag", [0, False, 0][world.rank]))) == 3


@pytest.mark.mpiaio(ranks=4)
def test_a_failed_rank_raises_its_own_error_and_the_others_the_lowest_ranks():
    class Unpicklable(Exception):
        pass

    for failed in ({0}, {2}, {1, 3}):
        if world.rank in failed:
            with pytest.raises(Unpicklable):
                run(partial(agree, error=Unpicklable("no")))
        else:
            with raises_class(MPI.ERR_ARG, f"on rank {min(failed)}: Unpicklable('no')"):
                run(partial(agree, value=1, decide=sum))


@pytest.mark.mpiaio(ranks=3)
def test_a_context_goes_on_after_a_verdict_of_failure():
    async def steps(coll):
        with raises_class(MPI.ERR_IO):
            await agree(coll, error=MPI.Exception(MPI.ERR_IO) if coll.rank == 2 else None)
        return await agree(coll, 1, sum)

    assert run(steps) == 3


@pytest.mark.mpiaio(ranks=3)
def test_all_raise_what_the_roots_steps_raise():
    async def steps(error):
        raise error

    for error in (TypeError("bad"), ValueError("bad"), MPI.Exception(MPI.ERR_PORT, "bad")):
        with pytest.raises(type(error), match="bad"):
            run(partial(from_root, root=2, steps=partial(steps, error)))


@pytest.mark.mpiaio(ranks=3)
def test_calls_with_different_names_are_listed_on_every_rank():
    error = KeyError() if world.rank == 0 else None
    mismatch = raises_class(MPI.ERR_NOT_SAME, "'Sync' on rank 0, but 'Close' on rank 2")
    with pytest.raises(KeyError) if world.rank == 0 else mismatch as caught:
        run(partial(agree, error=error, call="Close" if world.rank == 2 else "Sync"))
    assert differing_calls(caught.value) == ["Sync", "Sync", "Close"]


@pytest.mark.mpiaio(ranks=2)
def test_another_kind_of_collective_is_a_mismatch():
    with raises_class(MPI.ERR_NOT_SAME, "agreement"):
        run(inner.barrier if world.rank else agree)


@pytest.mark.mpiaio(ranks=4)
def test_a_rank_that_gives_up_at_any_step_leaves_nobody_waiting():
    kinds = KeyboardInterrupt, KeyError, KeyError, KeyError  # Ctrl-C strikes on the main thread

    async def steps(coll, quitter, last_step):
        for step in range(4):
            if (coll.rank, step) == (quitter, last_step):
                raise kinds[step]
            await (inner.bcast(coll, None, 0) if step in (1, 2) else agree(coll, 1, sum))

    for quitter in (0, 3):
        for last_step in range(4):
            with pytest.raises(kinds[last_step] if world.rank == quitter else MPI.Exception):
                run(partial(steps, quitter=quitter, last_step=last_step))
            assert world.allreduce(1) == 4


@pytest.mark.mpiaio(ranks=4)
def test_a_rank_that_gives_up_fails_both_groups_of_an_intercommunicator():
    async def steps(coll):
        if world.rank == 3:
            raise KeyboardInterrupt
        await inner.allgather(coll.local_coll, None)
        await inner.allgather(coll, None)

    inter = world.Split(world.rank % 2).Create_intercomm(0, world, 1 - world.rank % 2)
    others = raises_class(MPI.ERR_OTHER, "KeyboardInterrupt")
    with pytest.raises(KeyboardInterrupt) if world.rank == 3 else others:
        run(steps, inter)


@pytest.mark.mpiaio(ranks=3)
def test_a_rank_that_dies_after_it_has_voted_fails_every_survivor():
    child = world.Spawn(sys.executable, [__file__], 1, MPI.Info.Create({"env": _SEARCH_PATH}))
    merged = child.Merge()
    if world.rank == 0:  # it arrives only after the death
        with raises_class(MPI.ERR_PROC_FAILED):
            merged.recv(source=3)
    with raises_class(MPI.ERR_PROC_FAILED, "died"):
        run(agree, merged)
    world.Barrier()


_SEARCH_PATH = f"PYTHONPATH={os.path.dirname(os.path.dirname(__file__))}"

if __name__ == "__main__":
    start_collective(MPI.Comm.Get_parent().Merge(True)._state.coll, agree)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    signal.pause()
