"""Lists of hosts and host files, as the users of MPICH and Open MPI write them."""

import re
from collections.abc import Callable, Iterable
from typing import TypedDict, TypeVar

from mpiaiod.launch.binding import check_binding
from mpiaiod.wire import Refusal

_T = TypeVar("_T")

Slots = dict[str, int]  # in the order in which the hosts were first named


class Host(TypedDict, total=False):
    """What a host file says of one host. It always has `slots`."""

    slots: int
    max_slots: int
    port: int  # of its ssh server
    binding: str


Hosts = dict[str, Host]

MAX_RANKS = 1 << 16
MAX_FILE = 4 << 20
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")

# A name cannot begin with a dash, so ssh never takes it for an option.
_WORD = r"\w[\w.-]*"
_IPV6 = r"(?=[^@]*::|(?:\w+:){7})[0-9a-f:.]+(?:%\w+)?"
_HOST = rf"(?:(?P<user>{_WORD})@)?(?P<name>{_IPV6}|{_WORD}|\[{_IPV6}\])(?::(?P<slots>.*))?"
_COMMENT = r"(?:#|//)[^\n]*|/\*(?:.*?\*/|.*())"  # the group matches if a block has no end

_COUNTS = ("slots", "cpu", "count")
_KEYS = {
    **dict.fromkeys(_COUNTS, "slots"),
    **{form.format(key): "max_slots" for key in _COUNTS for form in ("max_{}", "{}_max")},
    **dict.fromkeys(("user", "username", "user_name"), "user"),
    "port": "port",
    "binding": "binding",
}
_REFUSED_KEYS = {
    "ifhn": "choose the network with MPIAIO_INTERFACE",
    "slot": "write slots=4 for a count, or binding=user:0,1 for processors",
    **dict.fromkeys(
        ("boards", "sockets", "sockets_per_board", "cores", "cores_per_socket"),
        "write the number of ranks as slots=4",
    ),
}


def count_of(text: str, what: str, least: int = 1) -> int:
    """A number of ranks."""
    if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) >= least):
        above = " above 0" if least else ""
        raise Refusal(f"{what} must be a whole number{above}, not {text[:40]!r}")
    if int(text) > MAX_RANKS:
        raise Refusal(f"{what} is {text}, over the limit of {MAX_RANKS}")
    return int(text)


def _fields_of(entry: str) -> dict[str, str]:
    first, *settings = re.sub(r"\s*([=:])\s*", r"\1", entry).split() or [""]
    if first.startswith("+"):
        raise Refusal(f"relative hosts, such as {first[:80]}, are not supported: give the name")
    if first == "rank" and "=" in "".join(settings[:1]) and settings[0][0].isdigit():
        raise Refusal("rank files are not supported: write HOST slots=2 binding=user:0,1")
    if not (match := re.fullmatch(_HOST, first, re.ASCII | re.IGNORECASE)):
        raise Refusal(f"{first[:80]!r} is not a host name")
    fields = {key: value for key, value in match.groupdict().items() if value is not None}
    for setting in settings:
        typed, equals, value = setting.partition("=")
        key = typed.lower().replace("-", "_")
        if equals and key in _REFUSED_KEYS:
            raise Refusal(f"{typed}= is not supported: {_REFUSED_KEYS[key]}")
        if not equals or key not in _KEYS:
            raise Refusal(f"{setting[:80]!r} is not understood: write HOST slots=4 or HOST:4")
        if _KEYS[key] in fields:
            raise Refusal(f"{_KEYS[key]} is given twice")
        fields[_KEYS[key]] = value
    return fields


def parse_host(entry: str) -> tuple[str, Host]:
    """Read `host`, `host:4`, or `host slots=4` with further keys. A user is part of the name."""
    fields = _fields_of(entry)
    slots = count_of(fields.get("slots", fields.get("max_slots", "1")), "the slot count", 0)
    name, host = fields["name"].strip("[]"), Host(slots=slots)
    if "max_slots" in fields:
        host["max_slots"] = count_of(fields["max_slots"], "max_slots", 0)
        if slots > host["max_slots"]:
            raise Refusal(f"slots={slots} is more than max_slots={host['max_slots']}")
    if (port := fields.get("port")) is not None:
        if not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 1 << 16):
            raise Refusal(f"{port[:40]!r} is not a port")
        host["port"] = int(port)
    if "binding" in fields:
        host["binding"] = check_binding(fields["binding"])
    if (user := fields.get("user")) is not None:
        if not re.fullmatch(_WORD, user, re.ASCII):
            raise Refusal(f"{user[:80]!r} is not a user name")
        name = f"{user}@{name}"
    return name, host


def add_up(entries: Iterable[tuple[str, Host]]) -> Hosts:
    """Merge the entries of each host, and leave out the hosts that have no slot."""
    hosts: Hosts = {}
    spellings: dict[str, str] = {}
    for name, host in entries:
        name = spellings.setdefault(name.lower(), name)
        earlier = hosts.get(name, Host(slots=0))
        for key in ("port", "binding"):
            if key in earlier and key in host and earlier.get(key) != host.get(key):
                raise Refusal(f"{name} has two values for {key}")
        hosts[name] = merged = earlier | host
        merged["slots"] = earlier["slots"] + host["slots"]
        if "max_slots" in merged:
            merged["max_slots"] = sum(h.get("max_slots", h["slots"]) for h in (earlier, host))
    return {name: host for name, host in hosts.items() if host["slots"]}


def slots_of(hosts: Hosts) -> Slots:
    return {name: host["slots"] for name, host in hosts.items()}


def with_slots(slots: Slots) -> Hosts:
    return {name: Host(slots=count) for name, count in slots.items()}


def parse_hosts(text: str) -> Slots:
    """Read `a,b:4`."""
    entries = list(map(parse_host, text.split(",")))
    if others := {key for _, host in entries for key in host} - {"slots"}:
        raise Refusal(f"{min(others)}= needs a host file")
    if not (hosts := add_up(entries)):
        raise Refusal(f"no host of {text[:80]!r} has a slot")
    return slots_of(hosts)


def read_text(path: str, what: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_FILE + 1)
    except OSError as error:
        raise Refusal(f"cannot read {what} {path}: {error.strerror}") from None
    if len(text) > MAX_FILE:
        raise Refusal(f"{what} {path} is over the limit of {MAX_FILE} characters")
    return text


def parse_lines(text: str, path: str, parse: Callable[[str], _T]) -> list[_T]:
    """Parse each line that is not blank. A refusal gets the path and the line's number."""
    results = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if "\0" in line or "\ufffd" in line:
                raise Refusal("this is not UTF-8 text: save the file as UTF-8")
            if line.strip():
                results.append(parse(line.strip()))
        except Refusal as refusal:
            raise Refusal(f"{path}, line {number}: {refusal}") from None
    return results


def read_hostfile(path: str) -> Hosts:
    """Read a file that has a host on each line. `^HOST` takes a host out."""

    def blank(comment: re.Match[str]) -> str:
        if comment[1] is not None:
            raise Refusal(f"{path} has a /* without its */")
        return "\n" * comment[0].count("\n") or " "

    def parse(line: str) -> tuple[bool, tuple[str, Host]]:
        return line.startswith("^"), parse_host(line.removeprefix("^"))

    text = re.sub(_COMMENT, blank, read_text(path, "the host file"), flags=re.DOTALL)
    lines = parse_lines(text, path, parse)
    excluded = {machine_of(name) for is_excluded, (name, _) in lines if is_excluded}
    if not (hosts := add_up(entry for _, entry in lines if machine_of(entry[0]) not in excluded)):
        raise Refusal(f"the host file {path} names no host that has a slot")
    return hosts


def machine_of(name: str) -> str:
    """A host's name without its user, in the form in which names are compared."""
    return name.rpartition("@")[2].lower()
