"""Spawn, on the side of the parents."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakSet

from mpiaio import errors
from mpiaio._binding import Operation
from mpiaio.collectives.agreement import from_root, start_collective
from mpiaio.collectives.context import CollectiveContext
from mpiaio.comm.constructors import connected_comm
from mpiaio.comm.contexts import introduced_context
from mpiaio.comm.dynamic import spawn_keys
from mpiaio.comm.dynamic.arguments import export_group, timeout_of
from mpiaio.comm.dynamic.spawned_job import SpawnedJob, shares_launcher
from mpiaio.comm.state import CommState
from mpiaio.engine import control_thread
from mpiaio.engine.context_ids import derive_id
from mpiaio.objects.info import Info, hints_of
from mpiaio.runtime import peers, process
from mpiaio.runtime.address_vector import ParentData, unpack_card
from mpiaio.runtime.bootstrap import daemon_client
from mpiaio.runtime.bootstrap.daemon_client import SpawnCommand, Spawned, SpawnTerms
from mpiaiod import places
from mpiaiod.launch import hosts
from mpiaiod.launch import placement as placements
from mpiaiod.launch.placement import Placement
from mpiaiod.launch.settings import FAILURE_POLICIES
from mpiaiod.wire import Refusal

if TYPE_CHECKING:
    from mpiaio.comm.comm import Intercomm


class SpawnRequest(NamedTuple):
    """The root's arguments."""

    programs: list[SpawnCommand]
    maxprocs: list[int]  # of each; the key "soft" may allow it only fewer ranks
    terms: SpawnTerms
    elsewhere: bool  # some child may run on another node than the root


def _is_text(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def _word(value: Any) -> str:
    word = os.fsdecode(value)
    if "\0" in word:
        raise ValueError(f"{word!r} holds a null character")
    return word


def _exports(text: str) -> dict[str, str]:
    """The lines NAME=VALUE of the key "env". A bare NAME passes on this process's value."""
    exports = {}
    for line in _word(text).lstrip("\ufeff").replace("\r\n", "\n").split("\n"):
        name, equals, value = line.partition("=")
        if len(name.split()) != 1 and line.strip():
            raise errors.MPIError(errors.ERR_INFO_VALUE, f"env has {line!r}, not NAME=VALUE")
        if equals or name.strip() in os.environ:
            exports[name.strip()] = value if equals else os.environ[name.strip()]
    return exports


def _placement(hints: dict[str, str]) -> Placement:
    placement = spawn_keys.mapping_of(hints)
    try:
        placement |= spawn_keys.hosts_named(hints)
        is_spread = placement.get("by_node") or placement.get("per_node")
        if is_spread and not placements.names_hosts(placement) and (own := process.job().slots()):
            placement["listed"] = own
        placements.hosts_of(placement, {})  # which checks the list against the file
    except Refusal as refusal:
        raise errors.MPIError(errors.ERR_SPAWN, str(refusal)) from None
    return placement


def _program(command: Any, args: Any, maxprocs: int, hints: dict[str, str]) -> SpawnCommand:
    if (ranks := operator.index(maxprocs)) < 0:
        raise errors.MPIError(errors.ERR_ARG, f"maxprocs is {ranks}, which is negative")
    words = [command, *([] if args is None else [args] if _is_text(args) else args)]
    spawn_keys.warn_of_ignored(hints)
    return SpawnCommand(
        [_word(word) for word in words],
        spawn_keys.soft_count(hints["soft"], ranks) if "soft" in hints else ranks,
        directory=_word(hints.get("wdir", "")),
        search=list(filter(None, _word(hints.get("path", "")).split(os.pathsep))),
        exports=_exports(hints.get("env", "")),
        placement=_placement(hints),
    )


def _is_elsewhere(placement: Placement) -> bool:
    own = os.uname().nodename
    here = {places.host_name(), own, own.partition(".")[0]}
    if process.job().launcher_route is None:  # else these may mean the launcher's node
        here.update(hosts.LOOPBACK_NAMES)
    return not here.issuperset(placements.hosts_of(placement, {}))


def _for_each(count: int, argument: Any, is_single: bool) -> list[Any]:
    values = [argument] * count if is_single else list(argument)
    if len(values) != count:
        raise ValueError(f"{len(values)} items were given for {count} commands")
    return values


def _terms_of(hints: list[dict[str, str]]) -> SpawnTerms:
    """What holds for the whole job, from the hints of all its programs."""

    def longest(key: str) -> float | None:
        given = [timeout_of(each, key) for each in hints]
        return max((seconds for seconds in given if seconds is not None), default=None)

    def chosen(key: str, choices: tuple[str, str]) -> set[str]:
        values = {each[key].strip().lower() for each in hints if key in each}
        if unknown := values.difference(choices):
            detail = f"{key} is {min(unknown)!r}, not {' or '.join(choices)}"
            raise errors.MPIError(errors.ERR_INFO_VALUE, detail)
        return values

    timeout, policies = longest("timeout"), chosen("on_failure", FAILURE_POLICIES)
    return SpawnTerms(
        daemon_client.SPAWN_SECONDS if timeout is None else timeout,
        longest("grace"),
        "continue" in policies if policies else None,
        "false" not in chosen("forward_signals", ("true", "false")),
    )


def _request_of(commands: Iterable[Any], args: Any, maxprocs: Any, info: Any) -> SpawnRequest:
    """Read the arguments of `Spawn_multiple`, of which a single one holds for every command."""
    if _is_text(commands):
        raise ValueError(f"expected a sequence of commands, got the one command {commands!r}")
    commands = list(commands)
    count, maxprocs = len(commands), 1 if maxprocs is None else maxprocs
    all_args = _for_each(count, args, args is None or _is_text(args))
    counts = _for_each(count, maxprocs, not isinstance(maxprocs, Iterable))
    is_one_info = info is None or isinstance(info, Info | Mapping)
    hints = list(map(hints_of, _for_each(count, info, is_one_info)))
    programs = list(map(_program, commands, all_args, counts, hints))
    if (total := sum(program.ranks for program in programs)) > hosts.MAX_RANKS:
        detail = f"{total} processes are over the limit of {hosts.MAX_RANKS}"
        raise errors.MPIError(errors.ERR_SPAWN, detail)
    elsewhere = any(_is_elsewhere(program.placement or {}) for program in programs)
    return SpawnRequest(programs, list(map(operator.index, counts)), _terms_of(hints), elsewhere)


class _Outcome:
    """What became of a call of Spawn. Its operation alone refers to it.

    So it is destroyed when nobody can read the result any more. If the call was cancelled, and
    nobody did read it, the children would wait for their parents for ever.
    """

    # The id by which this process's launcher knows the spawn. It is 0 before the launcher is
    # asked, and once the result has been read.
    ticket = 0
    was_cancelled = False

    def note_cancel(self) -> bool:
        self.was_cancelled = True
        _cancelled.add(self)
        return False  # the call runs on, and can be awaited again

    def read(self, comm: "Intercomm") -> "Intercomm":
        self.ticket = 0
        return comm

    def __del__(self) -> None:
        if self.was_cancelled and self.ticket and not process.is_finalized():
            # Not from here: a destructor may have interrupted another message to the daemon.
            control_thread.call_soon(partial(_abandon, self.ticket))


def _abandon(ticket: int) -> None:
    """The launcher ends the children once all their parents have said so."""
    process.job().launcher().send("abandon", ticket=ticket)


def _abandon_cancelled() -> None:
    for outcome in list(_cancelled):
        if outcome.ticket:
            _abandon(outcome.ticket)


def _disown_cancelled() -> None:
    """In a forked child."""
    for outcome in list(_cancelled):
        outcome.ticket = 0


_cancelled: WeakSet[_Outcome] = WeakSet()
process.on_finalize(_abandon_cancelled)
process.on_world(_disown_cancelled)


async def _spawn(
    coll: CollectiveContext,
    root: int,
    arguments: tuple[Any, Any, Any, Any],
    report: Callable[[list[list[int]]], object],
    outcome: _Outcome,
) -> tuple[CollectiveContext, SpawnedJob]:
    job, context_id = process.job(), derive_id(coll.id, "children")
    request: SpawnRequest
    started: Spawned | None = None  # at the root

    async def outline() -> tuple[list[int], list[int], bool]:
        nonlocal request
        request = _request_of(*arguments)
        return [program.ranks for program in request.programs], request.maxprocs, request.elsewhere

    async def start_children() -> Spawned:
        nonlocal started
        data = ParentData(context_id, root, members).pack()
        parents = [(parent.job, parent.rank) for parent in coll.local]
        terms = request.terms._replace(ticket=context_id)
        started = await daemon_client.spawn(job, request.programs, data, terms, parents)
        return started

    counts, maxprocs, elsewhere = await from_root(coll, root, outline)
    spread = elsewhere or len({member.node for member in coll.local}) > 1
    code = errors.ERR_SPAWN
    try:
        members = await export_group(coll, root, spread)
        if shares_launcher(coll.local[root]):
            outcome.ticket = context_id
        spawned = await from_root(coll, root, start_children)
        code = errors.SUCCESS
    except Exception:
        if started is not None:  # a parent has died meanwhile, or has revoked the communicator
            SpawnedJob(started, coll.local[root]).kill()
        raise
    finally:
        pairs = zip(counts, maxprocs, strict=True)
        report([[code] * count + [errors.ERR_SPAWN] * (most - count) for count, most in pairs])
    children = peers.import_peers(
        (spawned.id, rank, node, unpack_card(card, spawned.secret))
        for rank, (card, node) in enumerate(zip(spawned.cards, spawned.nodes, strict=True))
    )
    both = introduced_context(context_id, coll.local, children)
    return both, SpawnedJob(spawned, coll.local[root])


def start_spawn(
    intercomm: "type[Intercomm]",
    parent: CommState,
    root: int,
    arguments: tuple[Any, Any, Any, Any],
    report: Callable[[list[list[int]]], object],
) -> "Operation[Intercomm]":
    """`report` gets each program's error codes, whether or not the call succeeds."""
    outcome = _Outcome()

    async def steps(private: CollectiveContext) -> "Intercomm":
        coll, job = await _spawn(private, root, arguments, report, outcome)
        comm = connected_comm(intercomm, coll, parent)
        comm._job = job
        return comm

    operation = start_collective(parent.coll, steps, outcome.note_cancel)
    operation.decode = outcome.read
    return operation
