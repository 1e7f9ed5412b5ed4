"""Opening, closing and deleting files."""

from __future__ import annotations  # or each call would evaluate those of its nested functions

import contextlib
import operator
import os
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from mpiaio import constants, errors
from mpiaio._binding import VOTE_IN_FULL, Operation, Voter, start
from mpiaio.collectives.agreement import (
    ErrorRecord,
    abort,
    agree,
    is_known_broken,
    run_collective,
    start_collective,
)
from mpiaio.collectives.context import CollectiveContext
from mpiaio.engine import control_thread
from mpiaio.file import descriptor, finalize
from mpiaio.file.accesses import Accesses
from mpiaio.file.collective_request import CLOSE, CollectiveRequest, leave_running
from mpiaio.file.control import FileControl
from mpiaio.file.descriptor import Descriptor
from mpiaio.file.hints import default_hints, permissions_of, usable_hints
from mpiaio.file.open_file import OpenFile, open_files
from mpiaio.file.order import is_peer_failure, launch
from mpiaio.file.state import FileState
from mpiaio.file.votes import flags_of, voter_on
from mpiaio.objects.info import InfoLike

T = TypeVar("T")

# How long a rank that leaves a `with` block by an exception gives the others to close the file.
# They may not have the exception, and never close it.
CLOSE_TIMEOUT_SECONDS = 0.5

_DIRECTIONS = {
    constants.MODE_RDONLY: os.O_RDONLY,
    constants.MODE_WRONLY: os.O_WRONLY,
    constants.MODE_RDWR: os.O_RDWR,
}
_ANY_DIRECTION = sum(_DIRECTIONS)
_CREATE_ANEW = constants.MODE_CREATE | constants.MODE_EXCL

# With these, a name chooses one of ROMIO's drivers. Here the kernel tells the file system.
_ROMIO_PREFIX = re.compile(
    r"\A(ufs|nfs|xfs|pvfs2|gpfs|panfs|lustre|daos|testfs|ime|quobyte):", re.IGNORECASE | re.ASCII
)


def _path_of(filename: Any) -> str:
    """The name from the root, so that it means the same after a change of directory."""
    given = os.fsdecode(filename)
    name = _ROMIO_PREFIX.sub("", given)
    if not name or "\0" in name:
        raise errors.MPIError(errors.ERR_BAD_FILE, f"{given!r} cannot name a file")
    try:
        return name if os.path.isabs(name) else os.path.join(os.getcwd(), name)
    except FileNotFoundError:
        detail = f"cannot find {name!r}: the working directory was deleted"
        raise errors.MPIError(errors.ERR_NO_SUCH_FILE, detail) from None


def _checked_amode(amode: int) -> int:
    amode = operator.index(amode)
    if not 0 <= amode < 2 * constants.MODE_SEQUENTIAL:
        fault = "has bits that are not a file's modes"
    elif amode & _ANY_DIRECTION not in _DIRECTIONS:
        fault = "must have exactly one of MODE_RDONLY, MODE_WRONLY and MODE_RDWR"
    elif amode & constants.MODE_RDONLY and amode & _CREATE_ANEW:
        fault = "joins MODE_RDONLY with MODE_CREATE or MODE_EXCL"
    elif amode & constants.MODE_RDWR and amode & constants.MODE_SEQUENTIAL:
        fault = "joins MODE_RDWR with MODE_SEQUENTIAL"
    else:
        return amode
    raise errors.MPIError(errors.ERR_AMODE, f"the access mode {amode} {fault}")


def delete(filename: object, blocking: bool) -> Operation[None]:
    return launch(descriptor.delete(_path_of(filename)), blocking)


def open_file(
    coll: CollectiveContext,
    filename: object,
    amode: int,
    info: InfoLike,
    state: FileState,
    wrap: Callable[[FileState], T],
    blocking: bool,
) -> Operation[T]:
    """Start `Open`. It fills in the state, and its result is what `wrap` makes of that."""
    if coll.remote is not None:
        raise errors.MPIError(errors.ERR_COMM, "a file needs an intracommunicator: use Merge")
    try:
        opening = _Opening(coll, _path_of(filename), _checked_amode(amode), info)
    except Exception as error:
        copy = ErrorRecord.of(error).exception()  # another thread raises it, and adds to its trace
        leave_running(start_collective(coll, lambda private: _agree(voter_on(private), error=copy)))
        raise

    async def steps(private: CollectiveContext) -> T:
        state.file = file = await opening.run(voter_on(private))
        state.accesses, state.control = Accesses(file), FileControl(file)
        return wrap(state)

    private = coll.fork()
    coroutine: Any = run_collective(private, steps)
    try:
        return launch(coroutine, blocking)
    except BaseException as error:
        # A signal handler's exception may have struck before the coroutine's own `try`.
        if not (coroutine.cr_suspended or coroutine.cr_running):
            abort(private, error)
        raise


async def _agree(
    voter: Voter,
    facts: object = None,
    value: object = None,
    decide: Callable[[list[Any]], Any] | None = None,
    *,
    in_full: bool = False,
    error: Exception | None = None,
    same: tuple[str, int] | None = None,
) -> Any:
    """Vote. Only if the ranks' `facts` differ, or one fails or asks for it, `agree` follows."""
    flags = VOTE_IN_FULL if in_full or error is not None else 0
    if await flags_of(voter.cast(repr(facts).encode(), flags), error):
        return await agree(voter.coll, value, decide, error=error, same=same)
    return None


class _Opening:
    def __init__(self, coll: CollectiveContext, path: str, amode: int, info: InfoLike) -> None:
        self._path, self._amode = path, amode
        self._members = members = coll.local
        given = usable_hints(info, members)
        self._hints, self._has_hints = default_hints(members) | given, bool(given)
        self._permissions = permissions_of(info)
        is_unique = bool(amode & constants.MODE_UNIQUE_OPEN)
        self._may_cache = is_unique and len({member.node for member in members}) == 1
        self._descriptor: Descriptor | None = None
        self._has_created = False

    async def run(self, voter: Voter) -> OpenFile:
        try:
            opened, size = await self._steps(voter)
        except Exception:
            if self._descriptor is not None:
                await _quietly(self._descriptor.close())
                if self._has_created:
                    await _quietly(descriptor.delete(self._path))
            raise
        file = OpenFile(voter, opened, self._amode, self._hints, size)
        open_files.append(file)
        return file

    async def _steps(self, voter: Voter) -> tuple[Descriptor, int]:
        # No rank touches the file before all have come, with the same in mind.
        amode, is_first, permissions = self._amode, voter.coll.rank == 0, None
        own_hints, same = self._hints, ("access mode", amode)
        hints = await _agree(
            voter, amode, None, lambda _: own_hints, in_full=self._has_hints, same=same
        )
        self._hints = hints or own_hints
        if amode & constants.MODE_CREATE:  # rank 0 alone creates it
            error = await self._try(self._create()) if is_first else None
            own = self._permissions if self._has_created else None
            permissions = await _agree(
                voter, None, None, lambda _: own, in_full=own is not None, error=error
            )
        error = None if self._descriptor else await self._try(self._open())
        if (opened := self._descriptor) is None:
            await _agree(voter, error=error)
        assert opened is not None
        facts = opened.identity, opened.first_size
        size = await _agree(voter, facts, (self._path, *facts), self._size_of_same_file)
        if permissions is not None:  # only now, since they may forbid the others to open the file
            is_set = is_first and await _quietly(opened.set_permissions(permissions))
            if await _agree(voter, None, None, lambda _: is_set, in_full=is_set):
                self._hints["file_perm"] = f"{permissions:04o}"
        return opened, opened.first_size if size is None else size

    async def _try(self, opening: Awaitable[Descriptor]) -> Exception | None:
        try:
            self._descriptor = await opening
        except Exception as error:
            return error
        return None

    def _open(self, creation: int = 0) -> Awaitable[Descriptor]:
        flags = _DIRECTIONS[self._amode & _ANY_DIRECTION] | creation
        permissions = 0o666 if self._permissions is None else self._permissions | 0o600
        return descriptor.open_descriptor(self._path, flags, permissions, self._may_cache)

    async def _create(self) -> Descriptor:
        must_be_new = self._amode & constants.MODE_EXCL
        if must_be_new or self._permissions is not None:  # an old file keeps its permissions
            try:
                opened = await self._open(os.O_CREAT | os.O_EXCL)
            except errors.MPIError as error:
                if must_be_new or error.error_class != errors.ERR_FILE_EXISTS:
                    raise
            else:
                self._has_created = True
                return opened
        return await self._open(os.O_CREAT)

    def _size_of_same_file(self, reports: list[tuple[str, object, int]]) -> int:
        first_on_node: dict[str, int] = {}
        for rank, member in enumerate(self._members):
            first = first_on_node.setdefault(member.node, rank)
            if reports[rank][1] != reports[first][1]:
                detail = (
                    f"rank {first} opened {reports[first][0]!r}, but rank {rank} opened another "
                    f"file, {reports[rank][0]!r}"
                )
                raise errors.MPIError(errors.ERR_NOT_SAME, detail)
        return reports[0][2]


async def _quietly(step: Awaitable[object]) -> bool:
    """For a step whose failure is not the call's. True if it succeeded."""
    with contextlib.suppress(errors.MPIError):
        await step
        return True
    return False


def close(file: OpenFile, blocking: bool, skip_at_exit: bool = False) -> Operation[None]:
    """The file is closed whether or not that succeeds."""
    request = CollectiveRequest(file, CLOSE, saves_data=True)
    request.skip_at_exit = skip_at_exit
    is_broken = is_known_broken(file.coll)  # then the program needs no second error

    async def steps() -> None:
        await file.descriptor.close()
        file.unread.raise_first()
        request.unread = None  # nothing that fails from here on has lost this rank's data
        try:
            await request.agree()
            if file.amode & constants.MODE_DELETE_ON_CLOSE:
                await file.delete_if_temporary()
                await request.agree()
        except (errors.ProcessFailed, errors.Revoked) as error:
            if not is_broken:
                raise
            await clean_up(error)
        else:
            release(all_are_here=True)

    async def clean_up(error: BaseException) -> None:
        await _quietly(file.delete_if_temporary())
        # A peer's end fails the vote at once, without waiting for the ranks that are late.
        has_lost_peer = is_peer_failure(error) or is_peer_failure(error.__cause__)
        release(all_are_here=file.partly_closed is None and not has_lost_peer)

    def release(all_are_here: bool) -> None:
        # A file whose data were lost stays listed, so that the exit checks that the error was read.
        if request.unread is None and file in open_files:
            open_files.remove(file)
        # Ranks that are late, or made another call, have the file open and may still need rank 0.
        if file.rank != 0 or all_are_here:
            file.shared.close()

    with file.calling:
        file.require_ready()
        file.unusable = "was closed"
        return request.start(lambda: steps, blocking, clean_up)


def close_after_exception(file: OpenFile) -> Operation[None]:
    """Done when the file is closed, or a timeout after this rank's own accesses have ended."""
    closing = close(file, False, skip_at_exit=True)

    async def steps() -> None:
        await file.order.running().drained()
        ended: Operation[Any] = Operation()
        closing.then(ended.finish)
        timer = control_thread.call_later(CLOSE_TIMEOUT_SECONDS, ended.finish)
        await ended
        timer.cancel()

    return start(steps())


finalize.install()
