"""The launcher's options, and the names that MPICH and Open MPI have for them."""

import contextlib
import os
import shlex
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mpiaiod.launch import hosts
from mpiaiod.launch.binding import check_binding
from mpiaiod.launch.placement import Placement, parse_mapping
from mpiaiod.launch.settings import FAILURE_POLICIES, GRACE_SECONDS
from mpiaiod.wire import Refusal


class Program:
    """What is said of one program."""

    def __init__(self) -> None:
        self.command: list[str] = []
        self.count: int | None = None
        self.placement = Placement()
        self.exports: dict[str, str] = {}  # the first program's hold for the others too
        self.own_exports: dict[str, str] = {}
        self.passes = ""  # as in AppContext
        self.directory = ""
        self.search: list[str] = []


class Options:
    """What is said of the whole launch."""

    def __init__(self) -> None:
        self.programs: list[Program] = []
        self.global_exports: dict[str, str] = {}
        self.global_passes = ""
        self.universe_size: int | None = None
        self.rsh: list[str] | None = None
        self.uses_ssh = False
        self.app_file: str | None = None
        self.grace = GRACE_SECONDS
        self.on_failure: str | None = None
        self.timeout: float | None = None
        self.trace: str | None = None
        self.wrappers: list[str] = []
        self.tag_output = self.mpi4py = self.strict = self.profile = False


class Option(NamedTuple):
    names: str  # with spaces between them; one dash does as well as two
    value: str  # as the help calls it; empty if it takes none
    # From the value to fields of `Options`, `Program` or `Placement`. None: it prints a text.
    read: Callable[[str], Mapping[str, Any]] | None
    help: str


def _count(text: str) -> int:
    return hosts.count_of(text, "the number of ranks")


def _variables(text: str) -> dict[str, str]:
    name, equals, value = text.partition("=")
    if not name:
        raise Refusal(f"{text!r} names no variable")
    if equals:
        return {name: value}
    if name.endswith("*"):
        return {each: os.environ[each] for each in os.environ if each.startswith(name[:-1])}
    if name not in os.environ:
        raise Refusal(f"{name} is not set: give it a value, as in -x {name}=1")
    return {name: os.environ[name]}


def _listed_variables(text: str) -> dict[str, str]:
    return dict(pair for name in text.split(",") for pair in _variables(name).items())


def _seconds(text: str, may_be_zero: bool = False) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < float("inf") and (may_be_zero or float(text)):
            return float(text)
    kind = "a number of seconds from 0 up" if may_be_zero else "a positive number of seconds"
    raise Refusal(f"{text!r} is not {kind}")


def _command(text: str) -> list[str]:
    try:
        if words := shlex.split(text):
            return words
    except ValueError as error:
        raise Refusal(str(error)) from None
    raise Refusal("the command is empty")


def _one_of(field: str, meanings: Mapping[str, Any]) -> Callable[[str], dict[str, Any]]:
    def read(text: str) -> dict[str, Any]:
        if text not in meanings:
            raise Refusal(f"{text!r} is not {' or '.join(meanings)}")
        return {field: meanings[text]}

    return read


def _sets(field: str, read: Callable[[str], Any] = str) -> Callable[[str], dict[str, Any]]:
    return lambda text: {field: read(text)}


def _gives(**fields: Any) -> Callable[[str], dict[str, Any]]:
    return lambda text: fields


VARIABLE_AND_VALUE = "VAR VALUE"  # two words, or VAR=VALUE

# fmt: off
OF_A_PROGRAM = (
    Option("-n -np -c", "N", _sets("count", _count),
           "its ranks (default: every slot of the hosts; without hosts, or after a ':', 1)"),
    Option("--wdir -wd", "DIRECTORY", _sets("directory"), "its working directory"),
    Option("--path", "DIRECTORY:...", _sets("search", lambda text: text.split(os.pathsep)),
           "where to look for it before PATH"),
    Option("-env", VARIABLE_AND_VALUE, _sets("own_exports", _variables),
           "set a variable in its ranks"),
    Option("-envall", "", _gives(passes="all"), "as -genvall, for its ranks"),
    Option("-envnone", "", _gives(passes="none"), "as -genvnone, for its ranks"),
    Option("-envlist", "VAR,...",
           lambda text: {"passes": "none", "own_exports": _listed_variables(text)},
           "as -genvlist, for its ranks"),
)
PASSED_ON = (
    Option("-x --set-env", "VAR[=VALUE]", _sets("exports", _variables),
           "set a variable, or pass ours on; VAR* means all that begin so"),
    Option("--hosts --host -H -hostlist", "HOST[:SLOTS],...", _sets("listed", hosts.parse_hosts),
           "the hosts to run on (default: the batch system's allocation, or else this host)"),
    Option("--hostfile -f -machinefile -machine -machines -machinelist", "FILE",
           _sets("hostfile", hosts.read_hostfile),
           "a file with HOST, HOST:SLOTS or HOST slots=SLOTS on each line"),
    Option("--ppn -perhost", "N",
           lambda text: {"per_node": _count(text), "per_node_is_limit": False},
           "give every host N slots"),
    Option("-N --npernode", "N", lambda text: parse_mapping(f"ppr:{_count(text)}:node"),
           "the same, and no more ranks than that"),
    Option("--pernode", "", _gives(per_node=1, per_node_is_limit=True), "as -N 1"),
    Option("--map-by", "slot|node|ppr:N:node", parse_mapping,
           "fill each host (the default), go round the hosts, or as -N; "
           "after the last two, :PE=N binds each rank to N cores"),
    Option("--byslot", "", _gives(by_node=False), "as --map-by slot"),
    Option("--bynode", "", _gives(by_node=True), "as --map-by node"),
    Option("--bind-to -binding", "none|core[:N]|hwthread[:N]|user:LIST",
           _sets("binding", check_binding),
           "pin each rank to processors of its own (default: none); LIST is as 0,2+3,4-7"),
    Option("--bind-to-core", "", _gives(binding="core"), "as --bind-to core"),
)
OF_THE_LAUNCH = (
    Option("--tag-output -l -prepend-rank", "", _gives(tag_output=True),
           "begin each line of output with its rank"),
    Option("--output", "tag", _one_of("tag_output", {"tag": True, "TAG": True}), "the same"),
    Option("--mpi4py", "", _gives(mpi4py=True), "make `import mpi4py` give mpiaio"),
    Option("--universe-size -usize", "N", _sets("universe_size", _count),
           "the value of MPI.UNIVERSE_SIZE (default: the hosts' slots; without hosts, the cores)"),
    Option("-genv", VARIABLE_AND_VALUE, _sets("global_exports", _variables),
           "set a variable in every rank"),
    Option("-genvall", "", _gives(global_passes="all"),
           "pass all our variables to other hosts, but for those that a login there sets"),
    Option("-genvnone", "", _gives(global_passes="none"),
           "pass none but PATH, PYTHONPATH, HOME and MPIAIO_*, on any host"),
    Option("-genvlist", "VAR,...",
           lambda text: {"global_passes": "none", "global_exports": _listed_variables(text)},
           "pass only those and these"),
    Option("--rsh -launcher-exec -bootstrap-exec", "COMMAND", _sets("rsh", _command),
           "what reaches another host, in place of ssh or the batch system; "
           "it gets the host and a shell command"),
    Option("-launcher -bootstrap", "ssh", _one_of("uses_ssh", {"ssh": True}),
           "use ssh even in a batch system's allocation"),
    Option("-iface", "INTERFACE", _sets("global_exports", lambda text: {"MPIAIO_INTERFACE": text}),
           "the network between hosts, as MPIAIO_INTERFACE"),
    Option("--grace", "SECONDS", _sets("grace", lambda text: _seconds(text, may_be_zero=True)),
           f"how long ranks have to end after a SIGTERM (default: {GRACE_SECONDS:g})"),
    Option("--on-failure", "abort|continue",
           _one_of("on_failure", {policy: policy for policy in FAILURE_POLICIES}),
           "when a rank dies, end the job or let the others go on (default: abort)"),
    Option("--with-ft", "ulfm", _one_of("on_failure", {"ulfm": "continue", "mpi": "continue"}),
           "as --on-failure continue"),
    Option("-disable-auto-cleanup", "", _gives(on_failure="continue"), "the same"),
    Option("-enable-auto-cleanup", "", _gives(on_failure="abort"), "as --on-failure abort"),
    Option("--strict", "", _gives(strict=True), "for testing: make doubtful uses of MPI errors"),
    Option("--timeout", "SECONDS", _sets("timeout", _seconds),
           "after this long, show what each rank does and end the job"),
    Option("--trace", "FILE", _sets("trace"),
           "write a Chrome trace, for Perfetto or `mpiaio plot`"),
    Option("--profile", "", _gives(profile=True), "print the time, count and bytes of each call"),
    Option("--wrap", "MODULE:OBJECT", _sets("wrappers", lambda text: [text]),
           "put a wrapper round every MPI call; the first one is the outermost"),
    Option("--app -configfile", "FILE", _sets("app_file"),
           "read the programs from a file, which has one with its options on each line"),
    Option("--oversubscribe --allow-run-as-root -disable-x --report-state-on-timeout "
           "--get-stack-traces", "", _gives(), "these ask for what always holds"),
    Option("--version -V", "", None, "print the version"),
    Option("--help -h", "", None, "print this"),
)
# fmt: on
