"""Scan and Exscan. Exscan leaves the target of rank 0 alone."""

from functools import partial

from mpiaio.collectives.plan import SOURCE, TARGET, Call, Plan
from mpiaio.collectives.selection import KIB
from mpiaio.collectives.trees import doublings


def doubling(plan: Plan, inclusive: bool) -> None:
    """log p rounds, in which runs of ranks trade their totals, of n bytes each."""
    size, me = len(plan.local), plan.rank
    incoming, spare = plan.scratch(SOURCE), plan.scratch(SOURCE)
    total, prefix = SOURCE, SOURCE if inclusive else None
    for width in doublings(size):
        partner, last = me ^ width, 2 * width >= size
        if partner >= size:
            continue
        if partner > me or not last:
            plan.send(total, partner)
        if partner < me or not last:
            plan.receive(incoming, partner)
        plan.wait()
        if not last:
            plan.combine(*((incoming, total) if partner < me else (total, incoming)), spare)
            total = spare
        if partner < me:
            if prefix is None:
                plan.copy(incoming, TARGET)
            else:
                plan.combine(incoming, prefix, TARGET)
            prefix = TARGET
    if prefix is not None:
        plan.copy(prefix, TARGET)


def chain(plan: Plan, inclusive: bool) -> None:
    """p + s rounds for s segments, and each rank moves and combines n bytes. Needs the size."""
    me, passes_on = plan.rank, plan.rank + 1 < len(plan.local)
    segments = plan.segments(128 * KIB, most=256)
    pieces = plan.pieces(SOURCE, segments), plan.pieces(TARGET, segments)
    for source, target in zip(*pieces, strict=True):
        if me == 0:
            if passes_on:
                plan.send(source, 1)
        elif inclusive:
            plan.absorb(me - 1, source, target, theirs_first=True)
            if passes_on:
                plan.send(target, me + 1)
        elif passes_on:
            total = plan.scratch(source)
            plan.copy(source, total)  # in place, the receive overwrites it
            plan.receive(target, me - 1)
            plan.wait_for_receives()
            plan.combine(target, total, total)
            plan.send(total, me + 1)
            plan.release(total)
        else:
            plan.receive(target, me - 1)
    if me == 0 and inclusive:
        plan.copy(SOURCE, TARGET)


ALGORITHMS = {"doubling": doubling, "chain": chain}


def _write(inclusive: bool, plan: Plan) -> None:
    ALGORITHMS[plan.choose("scan", plan.local)](plan, inclusive)


write_inclusive, write_exclusive = partial(_write, True), partial(_write, False)

SCAN = Call("Scan", write_inclusive, sized=True, exact=True)
EXSCAN = Call("Exscan", write_exclusive, sized=True, exact=True)
