"""Finding items by a standard name, a Python name or a part of one."""

import difflib
import re

from mpiaio.manual import catalog
from mpiaio.manual.standard import REPLACED, calls_by_standard_name

_LONGEST_NAME = 100  # comparing takes quadratic time


def _standard_spelling(query: str) -> str:
    """Profiling and large-count names stand for the plain one."""
    prefix = "MPIX_" if re.match("p?mpix_", query.lower()) else "MPI_"
    return prefix + re.sub(r"^p?mpix?_|_[cx]$", "", query.lower()).capitalize()


def _bare(query: str) -> str:
    return re.sub(r"^(mpiaio\.|mpi4py\.)?MPI\.|\(\)$", "", query.strip())


def replaced(query: str) -> str | None:
    """The old MPI-1 name that a query is, if it is one."""
    name = _standard_spelling(_bare(query))
    return name if name in REPLACED else None


def find(query: str) -> list[str]:
    """The names of the items and constants that a query may mean, the likeliest first."""
    if old := replaced(query):
        return [REPLACED[old][1]]
    query = _bare(query)
    if "." in query:
        return _find_dotted(query)
    found = list(calls_by_standard_name().get(_standard_spelling(query), ()))
    if query.upper().startswith("MPI_"):
        query = query[len("MPI_") :]
        if found and query not in catalog.constants():
            return found
    if query in catalog.constants() or query in catalog.items():
        return [query]
    names = [*catalog.items(), *catalog.constants()]
    found += [name for name in names if name.rpartition(".")[2].lower() == query.lower()]
    return list(dict.fromkeys(found))


def _find_dotted(query: str) -> list[str]:
    if query in catalog.items():
        return [query]
    prefix, _, member = query.rpartition(".")
    if prefix in catalog.constants():  # as in `COMM_WORLD.Send`
        prefix = type(catalog.constants()[prefix]).__name__
    classes = [name for name, item in catalog.items().items() if isinstance(item, type)]
    owner = next((name for name in classes if name.lower() == prefix.lower()), None)
    if owner is None:
        return []
    # `comm.Spawn` is a subclass's.
    family = [name for name in classes if owner in catalog.lineage(name)]
    for spellings in ([member], [member.capitalize(), member.lower()]):
        for owners in ([owner], family):
            found = [catalog.resolve(cls, spelling) for cls in owners for spelling in spellings]
            if any(found):
                return list(dict.fromkeys(filter(None, found)))
    return []


def nearest(query: str) -> list[str]:
    """The names that are spelled most like an unknown one, in the same style."""
    query = _bare(query)[:_LONGEST_NAME]
    is_capitalised, query = query.rpartition(".")[2][:1].isupper(), query.lower()
    standard = [*calls_by_standard_name(), *REPLACED]
    if query.startswith("mpi_"):
        names = [*(f"MPI_{name}" for name in catalog.constants()), *standard]
    elif "." in query:
        # Of `Comm.Send` and `Comm.send`, the later one is kept.
        names = sorted(catalog.items(), reverse=is_capitalised)
    else:
        members = sorted((name.rpartition(".")[2] for name in catalog.items()), reverse=True)
        names = [*catalog.constants(), *(name.removeprefix("MPI_") for name in standard), *members]
    spellings = {name.lower(): name for name in names}
    return [spellings[match] for match in difflib.get_close_matches(query, spellings, cutoff=0.4)]
