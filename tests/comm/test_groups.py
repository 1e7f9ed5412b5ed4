"""Groups, held against lists of ranks."""

import random

import pytest

from mpiaio import MPI


@pytest.mark.mpiaio(ranks=5)
def test_set_operations_agree_with_lists():
    world, chance = MPI.COMM_WORLD.group, random.Random(1)
    for _ in range(300):
        a, b = (chance.sample(range(5), chance.randint(0, 5)) for _ in range(2))
        first, second = world.Incl(a), world.Incl(b)
        assert first.rank == (a.index(world.rank) if world.rank in a else MPI.UNDEFINED)
        assert world.Excl(a).Translate_ranks() == [r for r in range(5) if r not in a]
        assert MPI.Group.Union(first, second).Translate_ranks() == a + [r for r in b if r not in a]
        assert MPI.Group.Intersection(first, second).Translate_ranks() == [r for r in a if r in b]
        assert MPI.Group.Difference(first, second).Translate_ranks() == [r for r in a if r not in b]
        translated = [b.index(r) if r in b else MPI.UNDEFINED for r in a]
        assert first.Translate_ranks(None, second) == translated
        likeness = MPI.IDENT if a == b else MPI.SIMILAR if set(a) == set(b) else MPI.UNEQUAL
        assert first.Compare(second) == likeness
    assert world.Range_incl([(4, 0, -2), (1, 2, 5)]).Translate_ranks() == [4, 2, 0, 1]
    assert world.Range_excl([(0, 4, 2)]).Translate_ranks() == [1, 3]
    assert world.Incl([]) == MPI.GROUP_EMPTY


@pytest.mark.mpiaio(ranks=2)
def test_bad_ranks_are_named():
    world = MPI.COMM_WORLD.group
    for call, argument, message in (
        (world.Incl, [2], "rank 2 is outside a group of 2"),
        (world.Excl, [-1], "rank -1 is outside"),
        (world.Incl, [1, 1], "rank 1 is listed twice"),
        (world.Range_incl, [(0, 1, 0)], "stride 0"),
        (world.Range_excl, [(0, 10**15, 1)], "rank 2 is outside"),
        (world.Translate_ranks, [9], "rank 9 is outside"),
    ):
        with pytest.raises(MPI.Exception, match=message):
            call(argument)
