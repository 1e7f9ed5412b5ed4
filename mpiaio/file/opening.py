"""Opening, closing and deleting files."""

import contextlib
import operator
import os
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from mpiaio import constants, errors
from mpiaio._binding import Operation, start
from mpiaio.collectives.agreement import ErrorRecord, agree, start_collective
from mpiaio.collectives.context import CollectiveContext
from mpiaio.engine import control_thread
from mpiaio.file import descriptor, finalize
from mpiaio.file.descriptor import Descriptor
from mpiaio.file.hints import default_hints, permissions_of, usable_hints
from mpiaio.file.open_file import CLOSE, CollectiveRequest, OpenFile, leave_running, open_files
from mpiaio.file.order import is_peer_failure
from mpiaio.objects.info import Info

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


def delete(filename: object) -> Operation[None]:
    return descriptor.delete(_path_of(filename))


def open_file(
    coll: CollectiveContext, filename: object, amode: int, info: Info, wrap: Callable[[OpenFile], T]
) -> Operation[T]:
    """Start `Open`. Its result is what `wrap` makes of the file."""
    if coll.remote is not None:
        raise errors.MPIError(errors.ERR_COMM, "a file needs an intracommunicator: use Merge")
    try:
        opening = _Opening(coll, _path_of(filename), _checked_amode(amode), info)
    except Exception as error:
        copy = ErrorRecord.of(error).exception()  # another thread raises it, and adds to its trace
        leave_running(start_collective(coll, partial(agree, error=copy)))
        raise

    async def steps(private: CollectiveContext) -> T:
        return wrap(await opening.run(private))

    return start_collective(coll, steps)


class _Opening:
    def __init__(self, coll: CollectiveContext, path: str, amode: int, info: Info) -> None:
        self._path, self._amode = path, amode
        self._members = members = coll.local
        self._hints = default_hints(members) | usable_hints(info, members)
        self._permissions = permissions_of(info)
        on_one_node = len({member.node for member in members}) == 1
        self._may_cache = on_one_node and bool(amode & constants.MODE_UNIQUE_OPEN)
        self._descriptor: Descriptor | None = None
        self._has_created = False

    async def run(self, coll: CollectiveContext) -> OpenFile:
        try:
            try:
                opened, size = await self._steps(coll)
            except Exception as error:
                await agree(coll, error=error)
                raise
        except Exception:
            if self._descriptor is not None:
                await _quietly(self._descriptor.close())
                if self._has_created:
                    await _quietly(descriptor.delete(self._path))
            raise
        file = OpenFile(coll, opened, self._amode, self._hints, size)
        open_files.append(file)
        return file

    async def _steps(self, coll: CollectiveContext) -> tuple[Descriptor, int]:
        # Rank 0 alone creates the file, and only if all ranks have the same in mind.
        await agree(coll, same=("access mode", self._amode))
        if coll.rank == 0:
            creates = self._amode & constants.MODE_CREATE
            self._descriptor = await (self._create() if creates else self._open())
        own = self._hints, self._permissions if self._has_created else None
        self._hints, permissions = await agree(coll, None, lambda _: own)
        opened = self._descriptor = self._descriptor or await self._open()
        report = self._path, opened.identity, opened.first_size
        size = await agree(coll, report, self._size_of_same_file)
        if permissions is not None:  # only now, since they may forbid the others to open the file
            is_set = coll.rank == 0 and await _quietly(opened.set_permissions(permissions))
            if await agree(coll, None, lambda _: is_set):
                self._hints["file_perm"] = f"{permissions:04o}"
        return opened, size

    def _open(self, creation: int = 0) -> Operation[Descriptor]:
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


def close(file: OpenFile, skip_at_exit: bool = False) -> Operation[None]:
    """The file is closed whether or not that succeeds."""
    request = CollectiveRequest(file, CLOSE, saves_data=True)
    request.skip_at_exit = skip_at_exit

    async def steps() -> None:
        await file.descriptor.close()
        file.unread.raise_first()
        request.unread = None  # nothing that fails from here on has lost this rank's data
        await request.agree()
        if file.amode & constants.MODE_DELETE_ON_CLOSE:
            await file.delete_if_temporary()
            await request.agree()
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
        file.require_usable()
        file.unusable = "was closed"
        return request.start(lambda: steps, clean_up)


def close_after_exception(file: OpenFile) -> Operation[None]:
    """Done when the file is closed, or a timeout after this rank's own accesses have ended."""
    closing = close(file, skip_at_exit=True)

    async def steps() -> None:
        await file.order.running().drained()
        ended: Operation[Any] = Operation()
        closing.then(ended.finish)
        timer = control_thread.call_later(CLOSE_TIMEOUT_SECONDS, ended.finish)
        await ended
        timer.cancel()

    return start(steps())


finalize.install()
