"""Scan and Exscan. Exscan leaves the target of rank 0 alone."""

from functools import partial

from mpiaio.collectives.builder import SOURCE, TARGET, CollectiveCall, ScheduleBuilder
from mpiaio.collectives.selection import KIB
from mpiaio.collectives.trees import doublings


def doubling(builder: ScheduleBuilder, inclusive: bool) -> None:
    """log p rounds, in which runs of ranks trade their totals, of n bytes each."""
    size, me = len(builder.local), builder.rank
    incoming, spare = builder.scratch(SOURCE), builder.scratch(SOURCE)
    total, prefix = SOURCE, SOURCE if inclusive else None
    for width in doublings(size):
        partner, last = me ^ width, 2 * width >= size
        if partner >= size:
            continue
        if partner > me or not last:
            builder.send(total, partner)
        if partner < me or not last:
            builder.receive(incoming, partner)
        builder.wait()
        if not last:
            builder.reduce(*((incoming, total) if partner < me else (total, incoming)), spare)
            total = spare
        if partner < me:
            if prefix is None:
                builder.copy(incoming, TARGET)
            else:
                builder.reduce(incoming, prefix, TARGET)
            prefix = TARGET
    if prefix is not None:
        builder.copy(prefix, TARGET)


def chain(builder: ScheduleBuilder, inclusive: bool) -> None:
    """p + s rounds for s segments, and each rank moves and combines n bytes. Needs the size."""
    me, passes_on = builder.rank, builder.rank + 1 < len(builder.local)
    segments = builder.segments(128 * KIB, most=256)
    pieces = builder.pieces(SOURCE, segments), builder.pieces(TARGET, segments)
    for source, target in zip(*pieces, strict=True):
        if me == 0:
            if passes_on:
                builder.send(source, 1)
        elif inclusive:
            builder.receive_reduce(me - 1, source, target, theirs_first=True)
            if passes_on:
                builder.send(target, me + 1)
        elif passes_on:
            total = builder.scratch(source)
            builder.copy(source, total)  # in place, the receive overwrites it
            builder.receive(target, me - 1)
            builder.wait_for_receives()
            builder.reduce(target, total, total)
            builder.send(total, me + 1)
            builder.release(total)
        else:
            builder.receive(target, me - 1)
    if me == 0 and inclusive:
        builder.copy(SOURCE, TARGET)


ALGORITHMS = {"doubling": doubling, "chain": chain}


def _write(inclusive: bool, builder: ScheduleBuilder) -> None:
    ALGORITHMS[builder.choose("scan", builder.local)](builder, inclusive)


write_inclusive, write_exclusive = partial(_write, True), partial(_write, False)

SCAN = CollectiveCall("Scan", write_inclusive, sized=True, exact=True, takes_op=True)
EXSCAN = CollectiveCall("Exscan", write_exclusive, sized=True, exact=True, takes_op=True)
