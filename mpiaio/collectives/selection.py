"""The table that chooses algorithms, and the setting that overrides it.

A choice may depend only on what all the ranks involved agree on. That is why sizes are packed
bytes, never counts: ranks may describe the same data with different datatypes.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from mpiaio import errors

SETTING = "MPIAIO_ALGORITHMS"
KIB = 1 << 10
SMALL = 16 * KIB  # broadcasts and reductions have one schedule for all sizes below it


class Case(NamedTuple):
    """What a choice is made from."""

    ranks: int
    nbytes: int  # rounded down to a power of two; of one block, where there are blocks
    sized: bool  # every rank knows `nbytes`: not so for objects, or for most v- and w-forms
    commutative: bool
    repeatable: bool  # two ranks that apply the operation to the same operands will agree
    oversubscribed: bool  # the ranks share a node, and outnumber its cores
    clustered: bool  # the ranks are on several nodes, and some share one


class Rule(NamedTuple):
    """An algorithm, with a test for when it is the best, and one for when it works at all."""

    algorithm: str
    best: Callable[[Case], bool] = lambda case: True
    works: Callable[[Case], bool] = lambda case: True


def _sized(case: Case) -> bool:
    return case.sized


def _large(case: Case) -> bool:
    """Whether each rank's share of the data is large enough to be worth a message of its own."""
    return case.nbytes >= 32 * KIB * case.ranks


def _oversubscribed_and_small(case: Case) -> bool:
    return case.oversubscribed and case.ranks > 2 and case.nbytes < SMALL


def _pipelined(case: Case) -> bool:
    return case.ranks > 2 and not case.oversubscribed and case.nbytes >= 256 * KIB * case.ranks


def _many_small_blocks(case: Case) -> bool:
    return case.ranks > 16 and not case.oversubscribed and case.nbytes < KIB


def _suits_doubling(case: Case) -> bool:
    """Doubling is slow for a large p that is no power of two, and every rank applies the op."""
    return (case.ranks <= 16 or case.ranks.bit_count() == 1) and case.repeatable


# The first rule that works and is the best wins.
TABLE = {
    "barrier": (Rule("star", _oversubscribed_and_small), Rule("dissemination")),
    "bcast": (
        Rule("star", _oversubscribed_and_small),
        Rule("chain", _pipelined, _sized),
        Rule("tree"),
    ),
    "gather": (Rule("tree", _many_small_blocks, _sized), Rule("direct")),
    "scatter": (Rule("tree", _many_small_blocks, _sized), Rule("direct")),
    "allgather": (
        Rule("direct", lambda case: case.ranks <= 8),
        Rule("ring", lambda case: case.nbytes >= 32 * KIB),
        Rule("dissemination"),
    ),
    "alltoall": (
        Rule("bruck", _many_small_blocks, _sized),
        Rule("direct", lambda case: case.ranks <= 32 or (case.sized and case.nbytes < 32 * KIB)),
        Rule("pairwise"),
    ),
    "reduce": (
        Rule("star", _oversubscribed_and_small),
        Rule("pairwise", lambda case: case.ranks > 2 and _large(case), _sized),
        Rule("tree"),
    ),
    "allreduce": (
        Rule("star", _oversubscribed_and_small),
        Rule("ring", _large, lambda case: case.sized and case.commutative),
        Rule("pairwise", _large, _sized),
        Rule("doubling", _suits_doubling),
        Rule("tree"),
    ),
    "reduce_scatter": (
        Rule("pairwise", lambda case: not case.clustered and (case.ranks <= 4 or _large(case))),
        Rule("allreduce"),
    ),
    "scan": (
        Rule("chain", lambda case: case.oversubscribed or _large(case), _sized),
        Rule("doubling"),
    ),
}


def choose(collective: str, case: Case, setting: str) -> str:
    """The algorithm that `setting` forces, if it works in this case, or else the best."""
    usable = [rule for rule in TABLE[collective] if rule.works(case)]
    forced = _parse(setting).get(collective)
    for rule in usable:
        if rule.algorithm == forced:
            return forced
    return next(rule.algorithm for rule in usable if rule.best(case))


def algorithms_of(collective: str) -> list[str]:
    return [rule.algorithm for rule in TABLE[collective]]


@cache
def _parse(setting: str) -> dict[str, str]:
    forced = {}
    for item in filter(str.strip, setting.split(",")):
        collective, _, algorithm = (word.strip() for word in item.lower().partition("="))
        if collective not in TABLE:
            problem = f"the collectives are {', '.join(TABLE)}"
        elif algorithm not in algorithms_of(collective):
            problem = f"the algorithms of {collective} are {', '.join(algorithms_of(collective))}"
        else:
            forced[collective] = algorithm
            continue
        raise errors.MPIError(errors.ERR_ARG, f"{SETTING} has {item.strip()!r}, but {problem}")
    return forced
