"""The calls on an open file that move no data."""

from __future__ import annotations  # or each call would evaluate those of its nested functions

import operator
from collections.abc import Awaitable, Callable
from typing import Any

from mpiaio import constants, errors
from mpiaio._binding import Operation, drive, finished, start
from mpiaio.datatypes.datatype import Datatype
from mpiaio.file.accesses import advance_shared
from mpiaio.file.collective_request import CollectiveRequest
from mpiaio.file.constants import LARGEST_OFFSET
from mpiaio.file.hints import usable_hints
from mpiaio.file.open_file import OpenFile, SharedFloor, Steps
from mpiaio.file.order import AccessOrder, FileExtent, PendingRequest
from mpiaio.file.views import WHOLE_FILE, View, checked_offset
from mpiaio.objects.info import InfoLike
from mpiaio.objects.text import text_of


def _checked_whence(whence: int) -> int:
    whence = operator.index(whence)
    if whence not in (constants.SEEK_SET, constants.SEEK_CUR, constants.SEEK_END):
        detail = f"whence is {whence}, not MPI.SEEK_SET, MPI.SEEK_CUR or MPI.SEEK_END"
        raise errors.MPIError(errors.ERR_ARG, detail)
    return whence


async def _sought(
    offset: int, whence: int, view: View, current: Awaitable[int], size: Callable[[], Any]
) -> int:
    if whence == constants.SEEK_CUR:
        offset += await current
    elif whence == constants.SEEK_END:
        offset += view.end(await size())
    return checked_offset(offset, "the new position")


def _extent_of_measuring() -> FileExtent:
    """Any write can change the size, so asking for it counts as a read of every byte."""
    return FileExtent(WHOLE_FILE, finished(0), LARGEST_OFFSET, False)


class FileControl:
    """Starts the calls of one file on its size, view, pointers and consistency."""

    def __init__(self, file: OpenFile) -> None:
        self.file = file

    def size_now(self) -> int:
        """The blocking `size`."""
        file = self.file
        return drive(self.size).result() if file.pending else file.descriptor.size_here()

    def size(self, blocking: bool = False) -> Operation[int]:
        file, request = self.file, PendingRequest()

        async def steps() -> int:
            if file.order.deferred:
                await file.order.turn(request, _extent_of_measuring())
            else:
                await request.queue_up(file.order.queue)
            return await file.descriptor.size()

        with file.calling:
            return file.start_independent(request, steps, blocking)

    def resize(self, size: int, preallocate: bool, blocking: bool = False) -> Operation[None]:
        file, name = self.file, "Preallocate" if preallocate else "Set_size"
        request = CollectiveRequest(file, name, is_write=True)

        async def steps() -> None:
            await request.agree(same=("size", size))
            if file.rank == 0 and not preallocate:
                await file.descriptor.resize(size)
            elif file.rank == 0 and size:
                await file.descriptor.preallocate(size)
            await request.agree()

        def prepare() -> Steps[None]:
            nonlocal size
            file.require_access(writing=True)
            size = checked_offset(size, "size")
            return steps

        # All later accesses wait for it, since it would cut off a write that overtook it.
        following = AccessOrder(file.descriptor.size)
        request.places.append((following.queue, request))
        with file.calling:
            resizing = request.start(prepare, blocking)
            following.follow(resizing, file.order)
            file.order = following
        return resizing

    def sync(self, blocking: bool = False) -> Operation[None]:
        file, request = self.file, CollectiveRequest(self.file, "Sync", saves_data=True)

        async def steps() -> None:
            await file.descriptor.sync()
            file.unread.raise_first()
            try:
                await request.agree()
                if file.spans_nodes:
                    await file.descriptor.drop_cache()
                    await request.agree()
            except errors.MPIError as error:
                request.excuse(error)
                raise

        return request.start(lambda: steps, blocking)

    def set_atomicity(self, flag: bool, blocking: bool = False) -> Operation[None]:
        file, before = self.file, self.file.atomic
        request = CollectiveRequest(file, "Set_atomicity")

        def prepare() -> Steps[None]:
            file.atomic = atomic = bool(flag)

            async def steps() -> None:
                try:
                    await request.agree(same=("atomicity", atomic))
                except errors.MPIError:
                    file.atomic = before
                    raise

            return steps

        return request.start(prepare, blocking)

    def add_hints(self, info: InfoLike) -> None:
        if added := usable_hints(info, self.file.members):
            self.file.use_hints(self.file.hints | added)

    def set_view(
        self,
        disp: int,
        etype: Datatype,
        filetype: Datatype | None,
        datarep: str,
        info: InfoLike,
        blocking: bool = False,
    ) -> Operation[None]:
        file, request = self.file, CollectiveRequest(self.file, "Set_view")

        def prepare() -> Steps[None]:
            is_current = operator.index(disp) == constants.DISPLACEMENT_CURRENT
            if is_current and not file.amode & constants.MODE_SEQUENTIAL:
                raise errors.MPIError(errors.ERR_ARG, "DISPLACEMENT_CURRENT needs MODE_SEQUENTIAL")
            view = View(
                0 if is_current else checked_offset(disp, "displacement"),
                etype,
                etype if filetype is None else filetype,
                "native" if datarep is None else text_of(datarep, "a data representation"),
            )
            self.add_hints(info)
            old_view, old_pointer = file.view, file.pointer
            file.view, file.pointer, file.shared_floor = view, 0, SharedFloor()

            async def steps() -> None:
                try:
                    same = "data representation", view.datarep
                    must_rewind = file.shared.has_moved or is_current
                    position = await request.agree(
                        None, self._rewind_shared, same=same, wants_decision=must_rewind
                    )
                except errors.MPIError:
                    with file.calling:
                        if file.view is view:
                            file.view, file.pointer = old_view, old_pointer
                    raise
                file.shared.has_moved = False
                # No access has used the view yet: with MODE_SEQUENTIAL each is at the shared
                # pointer, and so waits for this call.
                if is_current:
                    view.move_to(old_view.byte_offset(position))

            return steps

        return request.start(prepare, blocking, moves_shared_pointer=True)

    def _rewind_shared(self, _: list[None]) -> int:
        return self.file.shared.replace(0)

    def byte_offset(self, offset: int) -> int:
        return self.file.view.byte_offset(checked_offset(offset, "offset"))

    def seek(self, offset: int, whence: int, blocking: bool = False) -> Operation[None] | None:
        """Move the individual pointer. Gives None if that took no waiting, and did not fail."""
        file, offset, whence = self.file, operator.index(offset), operator.index(whence)
        if not file.can_seek:
            file.require_seekable()
        with file.calling:
            origin: int | Operation[int]
            if whence == constants.SEEK_SET:
                origin = 0
            elif _checked_whence(whence) == constants.SEEK_CUR:
                origin = file.settled_pointer()
            else:
                if file.pending or not blocking:
                    return self._seek_later(offset, whence)
                origin = file.view.end(file.descriptor.size_here())
            # A bad position is an I-form's outcome, not an error of its call.
            if not (isinstance(origin, int) and 0 <= origin + offset <= LARGEST_OFFSET):
                return self._seek_later(offset, whence)
            file.pointer = origin + offset
        return None

    def _seek_later(self, offset: int, whence: int) -> Operation[None]:
        file, pointer = self.file, self.file.pointer
        current = finished(pointer) if isinstance(pointer, int) else pointer

        async def target_or_current() -> int:
            try:
                return await target
            except errors.MPIError:
                return await current

        async def outcome() -> None:
            await target

        target = start(_sought(offset, whence, file.view, current, self.size))
        file.pointer = start(target_or_current())
        return start(outcome())

    def shared_position(self, blocking: bool = False) -> Operation[int]:
        file = self.file
        with file.calling:
            return file.start_independent(
                PendingRequest(), lambda: advance_shared(file, 0), blocking
            )

    def seek_shared(self, offset: int, whence: int, blocking: bool = False) -> Operation[None]:
        file, request = self.file, CollectiveRequest(self.file, "Seek_shared")

        def prepare() -> Steps[None]:
            file.require_seekable()
            move, view = (operator.index(offset), _checked_whence(whence)), file.view
            floor = file.shared_floor = SharedFloor()
            if whence == constants.SEEK_END:
                request.places.append((file.order.deferred, _extent_of_measuring()))

            async def steps() -> None:
                await request.agree(same=("offset and whence", move))
                position = None
                if file.rank == 0:
                    current = finished(await file.shared.advance(0))
                    position = await _sought(*move, view, current, file.descriptor.size)
                    file.shared.replace(position)
                floor.etypes = await request.agree(position, operator.itemgetter(0))

            return steps

        return request.start(prepare, blocking, moves_shared_pointer=True)
