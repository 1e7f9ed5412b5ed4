"""Spawn, on the side of the parents."""

import operator
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from mpiaio import errors
from mpiaio.collectives.agreement import from_root
from mpiaio.collectives.context import CollectiveContext
from mpiaio.comm.contexts import introduced_context
from mpiaio.comm.dynamic.arguments import export_group, timeout_of
from mpiaio.engine.context_ids import derive_id
from mpiaio.objects.info import Info, hints_of
from mpiaio.runtime import peers, process
from mpiaio.runtime.address_vector import ParentData, unpack_card
from mpiaio.runtime.bootstrap import daemon_client
from mpiaio.runtime.bootstrap.daemon_client import SpawnCommand, Spawned
from mpiaiod import places
from mpiaiod.launch import hosts
from mpiaiod.wire import Refusal

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


class SpawnRequest(NamedTuple):
    """The root's arguments."""

    programs: list[SpawnCommand]
    timeout: float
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


def _program(command: Any, args: Any, maxprocs: int, hints: dict[str, str]) -> SpawnCommand:
    if (ranks := operator.index(maxprocs)) < 0:
        raise errors.MPIError(errors.ERR_ARG, f"maxprocs is {ranks}, which is negative")
    words = [command, *([] if args is None else [args] if _is_text(args) else args)]
    return SpawnCommand(
        [_word(word) for word in words],
        ranks,
        directory=_word(hints.get("wdir", "")),
        search=list(filter(None, _word(hints.get("path", "")).split(os.pathsep))),
        exports=_exports(hints.get("env", "")),
        host=hints.get("host", "").strip(),
    )


def _is_elsewhere(host_list: str) -> bool:
    own = os.uname().nodename
    here = {places.host_name(), own, own.partition(".")[0]}
    if process.job().launcher_route is None:  # else these may mean the launcher's node
        here.update(_LOOPBACK_NAMES)
    try:
        return not here.issuperset(hosts.parse_hosts(host_list))
    except Refusal as refusal:
        raise errors.MPIError(errors.ERR_SPAWN, str(refusal)) from None


def _for_each(count: int, argument: Any, is_single: bool) -> list[Any]:
    values = [argument] * count if is_single else list(argument)
    if len(values) != count:
        raise ValueError(f"{len(values)} items were given for {count} commands")
    return values


def _request_of(commands: Iterable[Any], args: Any, maxprocs: Any, info: Any) -> SpawnRequest:
    """Read the arguments of `Spawn_multiple`, of which a single one holds for every command."""
    if _is_text(commands):
        raise ValueError(f"expected a sequence of commands, got the one command {commands!r}")
    commands = list(commands)
    count, maxprocs = len(commands), 1 if maxprocs is None else maxprocs
    all_args = _for_each(count, args, args is None or _is_text(args))
    counts = _for_each(count, maxprocs, not isinstance(maxprocs, Iterable))
    hints = list(map(hints_of, _for_each(count, info, info is None or isinstance(info, Info))))
    programs = list(map(_program, commands, all_args, counts, hints))
    if (total := sum(program.ranks for program in programs)) > hosts.MAX_RANKS:
        detail = f"{total} processes are over the limit of {hosts.MAX_RANKS}"
        raise errors.MPIError(errors.ERR_SPAWN, detail)
    timeouts = [seconds for seconds in map(timeout_of, hints) if seconds is not None]
    elsewhere = [_is_elsewhere(program.host) for program in programs if program.host]
    return SpawnRequest(
        programs, max(timeouts, default=daemon_client.SPAWN_SECONDS), any(elsewhere)
    )


async def spawn(
    coll: CollectiveContext,
    root: int,
    arguments: tuple[Any, Any, Any, Any],
    report: Callable[[list[list[int]]], object],
) -> CollectiveContext:
    """The context of parents and children. `report` gets each program's error codes, either way."""
    job, context_id = process.job(), derive_id(coll.id, "children")
    request: SpawnRequest

    async def outline() -> tuple[list[int], bool]:
        nonlocal request
        request = _request_of(*arguments)
        return [program.ranks for program in request.programs], request.elsewhere

    async def start_children() -> Spawned:
        parents = ParentData(context_id, root, members)
        return await daemon_client.spawn(job, request.programs, parents.pack(), request.timeout)

    counts, elsewhere = await from_root(coll, root, outline)
    spread = elsewhere or len({member.node for member in coll.local}) > 1
    code = errors.ERR_SPAWN
    try:
        members = await export_group(coll, root, spread)
        spawned = await from_root(coll, root, start_children)
        code = errors.SUCCESS
    finally:
        report([[code] * count for count in counts])
    children = peers.import_peers(
        (spawned.id, rank, node, unpack_card(card, spawned.secret))
        for rank, (card, node) in enumerate(zip(spawned.cards, spawned.nodes, strict=True))
    )
    return introduced_context(context_id, coll.local, children)
