"""Which processors a rank is bound to.

A binding is "none", "core:N" or "hwthread:N" for N of those to each rank, or MPICH's
"user:0,2+3,4-7", which lists the processors of each rank on a node.
"""

import re

from mpiaiod.wire import Refusal

_RANGE = r"[0-9]{1,4}(?:-[0-9]{1,4})?"
_SET = rf"{_RANGE}(?:\+{_RANGE})*"
_BINDING = rf"none|(?:core|hwthread)(?::[1-9][0-9]{{0,3}})?|user:{_SET}(?:,{_SET})*"


def _processors(text: str) -> list[int]:
    ranges = [sorted(map(int, each.split("-"))) for each in text.split("+")]
    return [cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)]


def check_binding(text: str) -> str:
    # Open MPI's two qualifiers ask for what always holds: ranks wrap round, and binding works.
    binding = re.sub("[:,](overload-allowed|if-supported)", "", text.strip().lower())
    if not re.fullmatch(_BINDING, binding):
        forms = "none, core, core:N, hwthread, hwthread:N or user:0,1"
        raise Refusal(f"the binding {text[:80]!r} is not supported: use {forms}")
    return binding


def processors_for(binding: str, cores: list[list[int]], first: int) -> tuple[list[int], int]:
    """A rank's processors, and the `first` of the next rank on that node. Empty: it is not bound.

    `cores` has the threads of each core, and `first` is the number of threads that are taken.
    """
    unit, _, detail = binding.partition(":")
    if unit == "user":
        sets = detail.split(",")
        return _processors(sets[first]) if first < len(sets) else [], first + 1
    threads = [(number, cpu) for number, core in enumerate(cores) for cpu in core]
    width = int(detail or 1)
    if unit == "hwthread":
        cpus = [threads[(first + i) % len(threads)][1] for i in range(width)]
    else:
        start = threads[first % len(threads)][0]
        cpus = [cpu for i in range(width) for cpu in cores[(start + i) % len(cores)]]
    return sorted(set(cpus)), first + len(cpus)
