"""Collectives that differ between ranks."""

import time

import numpy as np
import pytest

from mpiaio import MPI


@pytest.mark.mpiaio(ranks=2)
def test_mismatches_name_both_sides():
    world = MPI.COMM_WORLD
    data, result = np.ones(1), np.ones(1)
    pairs = [
        (lambda c: c.Barrier(), lambda c: c.Allreduce(data, result), "Barrier", "Allreduce"),
        (lambda c: c.Bcast(data, 1), lambda c: c.Allreduce(data, result), "Bcast", "Allreduce"),
        (
            lambda c: c.Allreduce(data, result, MPI.MAX),
            lambda c: c.Allreduce(data, result, MPI.SUM),
            "MAX",
            "SUM",
        ),
    ]
    for *calls, first, second in pairs:
        comm = world.Dup()
        with pytest.raises(MPI.Exception) as caught:
            calls[comm.rank](comm)
        assert all(word in str(caught.value) for word in (first, second, "rank 0", "rank 1"))
        twin = world.Dup()
        time.sleep(0.1 * twin.rank)
        calls[1](twin)


@pytest.mark.parametrize("ending", ["", "MPI.Finalize()"])
def test_mismatch_in_the_last_call_is_reported_at_the_end(launch, ending):
    text = f"""
        from mpiaio import MPI
        MPI.COMM_WORLD.Bcast(bytearray(8), root=MPI.COMM_WORLD.rank)
        {ending}
    """
    result = launch(text)
    assert result.status == 1
    assert "Bcast(root=0)" in result.stderr and "Bcast(root=1)" in result.stderr
