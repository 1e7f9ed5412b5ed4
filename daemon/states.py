"""Setting out what ranks say of themselves, with those in the same state together.

A rank's report has a "stack" of lines, and "facts": sentences that begin with their verb, in the
form for one rank, such as "waits in Barrier".
"""

from collections.abc import Iterable, Mapping

from mpiaiod.wire import Message

RANK_BY_RANK = 8  # up to this size, a deadlock gets a line for every rank
_PLURALS = {"has": "have", "is": "are", "does": "do"}


def name_ranks(ranks: Iterable[int]) -> str:
    """Such as "rank 3" or "ranks 0-2, 5"."""
    numbers = sorted(ranks)
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    listed = ", ".join(str(low) if low == high else f"{low}-{high}" for low, high in runs)
    return f"rank{'s' * (len(numbers) > 1)} {listed}"


def _sentence(ranks: list[int], fact: str) -> str:
    verb, _, rest = fact.partition(" ")
    if len(ranks) > 1:
        verb = _PLURALS.get(verb, verb.removesuffix("s"))
    return f"{name_ranks(ranks)} {verb} {rest}"


def only_fact(fact: str) -> Message:
    """The report for a rank that cannot give its own."""
    return {"stack": [], "facts": [fact]}


def silent(host: str, pid: int | None) -> Message:
    cause = "it is stopped, or in a C call that holds the GIL"
    return only_fact(f"does not answer (process {pid} on {host}): {cause}")


def describe(reports: Mapping[int, Message], rank_by_rank: bool = False) -> str:
    groups: dict[tuple[str, ...], list[int]] = {}
    for rank in sorted(reports):
        groups.setdefault(tuple(reports[rank]["stack"]), []).append(rank)
    paragraphs = []
    for stack, ranks in groups.items():
        sayers: dict[tuple[str, int | None], list[int]] = {}
        for rank in ranks:
            for fact in reports[rank]["facts"]:
                sayers.setdefault((fact, rank if rank_by_rank else None), []).append(rank)
        lines = [_sentence(who, fact) for (fact, _), who in sayers.items()]
        if stack:
            lines = [f"{name_ranks(ranks)}:", *(f"  {line}" for line in (*stack, *lines))]
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)


def describe_deadlock(reports: Mapping[int, Message]) -> str:
    heading = "deadlock: every rank is blocked, and nothing is on its way that could free one"
    if any(report.get("strict") for report in reports.values()):
        heading += "\n(with strict checks, every send waits until it is received)"
    return f"{heading}\n\n{describe(reports, len(reports) <= RANK_BY_RANK)}"


def describe_stall(reports: Mapping[int, Message], seconds: float) -> str:
    heading = (
        f"possible deadlock: every rank has only waited for {seconds:g} s, and nothing is on its "
        "way. The job goes on, since something other than MPI could still wake a rank"
    )
    return f"{heading}\n\n{describe(reports, len(reports) <= RANK_BY_RANK)}"
