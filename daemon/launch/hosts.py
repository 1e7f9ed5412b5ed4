"""Lists of hosts, as users and Slurm write them, and which rank goes where."""

import itertools
import re
from collections.abc import Iterable, Mapping

from mpiaiod.wire import Refusal

Slots = dict[str, int]  # in the order in which the hosts were first named

MAX_RANKS = 1 << 16
MAX_HOSTFILE = 4 << 20

# A name cannot begin with a dash, so ssh never takes it for an option.
_HOST = r"(?P<name>(?:\w[\w.-]*@)?(?:\w[\w.-]*|\[[0-9a-f:.]+(?:%\w+)?\]))(?::(?P<count>.*))?"


def count_of(text: str, what: str) -> int:
    """A number of ranks."""
    if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) > 0):
        raise Refusal(f"{what} must be a whole number above 0, not {text[:40]!r}")
    if int(text) > MAX_RANKS:
        raise Refusal(f"{what} is {text}, over the limit of {MAX_RANKS}")
    return int(text)


def parse_host(entry: str) -> tuple[str, int]:
    """Read `host`, `host:4` or `host slots=4`."""
    first, *settings = re.sub(r"\s*([=:])\s*", r"\1", entry).split() or [""]
    if not (match := re.fullmatch(_HOST, first, re.ASCII | re.IGNORECASE)):
        raise Refusal(f"{first[:80]!r} is not a host name")
    counts = {} if match["count"] is None else {"slots": count_of(match["count"], "the slot count")}
    for setting in settings:
        key, equals, value = setting.partition("=")
        key = key.lower().replace("-", "_")
        if not equals or key not in ("slots", "max_slots"):
            raise Refusal(f"{setting[:80]!r} is not understood: write HOST slots=4 or HOST:4")
        if key in counts:
            raise Refusal(f"{key} is given twice")
        counts[key] = count_of(value, "the slot count")
    slots = counts.get("slots") or counts.get("max_slots", 1)
    if slots > counts.get("max_slots", slots):
        raise Refusal(f"slots={slots} is more than max_slots={counts['max_slots']}")
    return match["name"].replace("[", "").replace("]", ""), slots


def _add_up(entries: Iterable[tuple[str, int]]) -> Slots:
    slots: Slots = {}
    spellings: dict[str, str] = {}
    for name, count in entries:
        name = spellings.setdefault(name.lower(), name)
        slots[name] = slots.get(name, 0) + count
    return slots


def parse_hosts(text: str) -> Slots:
    """Read `a,b:4`."""
    return _add_up(map(parse_host, text.split(",")))


def read_hostfile(path: str) -> Slots:
    """Read a file that has a host on each line."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_HOSTFILE + 1)
    except OSError as error:
        raise Refusal(f"cannot read the host file {path}: {error.strerror}") from None
    if len(text) > MAX_HOSTFILE:
        raise Refusal(f"the host file {path} is over the limit of {MAX_HOSTFILE} characters")
    entries = []
    for number, line in enumerate(text.split("\n"), 1):
        entry = line.partition("#")[0].strip()
        try:
            if "\0" in entry or "\ufffd" in entry:
                raise Refusal("this is not UTF-8 text: save the file as UTF-8")
            if entry:
                entries.append(parse_host(entry))
        except Refusal as refusal:
            raise Refusal(f"{path}, line {number}: {refusal}") from None
    if not entries:
        raise Refusal(f"the host file {path} names no host")
    return _add_up(entries)


def expand_nodelist(text: str) -> list[str]:
    """Read Slurm's `a[01-03,7],rack[1-2]n[1-4]`."""

    def numbers(ranges: str) -> Iterable[str]:
        for item in ranges.split(","):
            low, _, high = item.partition("-")
            yield from (str(n).zfill(len(low)) for n in range(int(low), int(high or low) + 1))

    names = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", text):
        pieces = re.split(r"\[([^\]]*)\]", pattern)
        choices = [numbers(piece) if i % 2 else [piece] for i, piece in enumerate(pieces)]
        names += ["".join(choice) for choice in itertools.product(*choices)]
    return names


def slurm_slots(environment: Mapping[str, str]) -> Slots | None:
    """The nodes of the allocation that we are in, with the tasks that each was given."""
    nodelist = environment.get("SLURM_JOB_NODELIST")
    if not nodelist or "SLURM_JOB_ID" not in environment:
        return None
    tasks = environment.get("SLURM_TASKS_PER_NODE") or environment.get("SLURM_JOB_CPUS_PER_NODE")
    try:
        names = expand_nodelist(nodelist)
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", tasks or "")
        counts = [int(count) for count, repeats in runs for _ in range(int(repeats or 1))]
    except ValueError:
        raise Refusal(f"SLURM_JOB_NODELIST={nodelist!r} is not a list of nodes") from None
    return dict(zip(names, itertools.chain(counts, itertools.repeat(1)), strict=False))


def place_ranks(slots: Slots, count: int) -> list[str]:
    """Each rank's host: the slots are filled in order, and then again."""
    in_order = (name for name, number in slots.items() for _ in range(number))
    return list(itertools.islice(itertools.cycle(in_order), count))
