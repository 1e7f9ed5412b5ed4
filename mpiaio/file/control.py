"""The calls on an open file that move no data."""

import operator
from collections.abc import Awaitable, Callable
from typing import Any

from mpiaio import constants, errors
from mpiaio.datatypes.datatype import Datatype
from mpiaio.engine.operation import Operation, finished, start
from mpiaio.file.accesses import advance_shared
from mpiaio.file.constants import LARGEST_OFFSET
from mpiaio.file.hints import usable_hints
from mpiaio.file.meeting import Meeting, require_same
from mpiaio.file.open_file import Flight, OpenFile, SharedFloor, Steps
from mpiaio.file.order import Footprint
from mpiaio.file.views import WHOLE_FILE, View, checked_offset
from mpiaio.objects.info import Info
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


def _footprint_of_measuring() -> Footprint:
    """Any write can change the size, so asking for it counts as a read of every byte."""
    return Footprint(WHOLE_FILE, finished(0), LARGEST_OFFSET, False)


class Control:
    def __init__(self, file: OpenFile) -> None:
        self._file = file

    def size(self) -> Operation[int]:
        file = self._file
        with file.calling:
            return file.track(file.order.run(_footprint_of_measuring, file.descriptor.size))

    def resize(self, size: int, preallocate: bool) -> Operation[None]:
        file, flight = self._file, Flight(is_write=True)

        async def steps(meeting: Meeting) -> None:
            await meeting.agree_on("size", size)
            if file.rank == 0 and not preallocate:
                await file.descriptor.resize(size)
            elif file.rank == 0 and size:
                await file.descriptor.preallocate(size)
            await meeting.agree()

        def prepare() -> Steps[None]:
            nonlocal size
            file.require_access(writing=True)
            size = checked_offset(size, "size")
            return steps

        with file.calling:
            call = "Preallocate" if preallocate else "Set_size"
            resizing = file.collective(call, prepare, flight=flight)
            # All later accesses wait for it, since it would cut off a write that overtook it.
            file.order = file.order.after(resizing)
        return resizing

    def sync(self) -> Operation[None]:
        file, flight = self._file, Flight(must_succeed=True)

        async def steps(meeting: Meeting) -> None:
            await file.descriptor.sync()
            file.raise_unseen_failure()
            try:
                await meeting.agree()
                if file.spans_nodes:
                    await file.descriptor.drop_cache()
                    await meeting.agree()
            except errors.MPIError as error:
                flight.excuse(error)
                raise

        return file.collective("Sync", lambda: steps, flight=flight)

    def set_atomicity(self, flag: bool) -> Operation[None]:
        file, before = self._file, self._file.atomic

        def prepare() -> Steps[None]:
            file.atomic = atomic = bool(flag)

            async def steps(meeting: Meeting) -> None:
                try:
                    await meeting.agree_on("atomicity", atomic)
                except errors.MPIError:
                    file.atomic = before
                    raise

            return steps

        return file.collective("Set_atomicity", prepare)

    def add_hints(self, info: Info) -> None:
        self._file.hints = self._file.hints | usable_hints(info, self._file.members)

    def set_view(
        self, disp: int, etype: Datatype, filetype: Datatype | None, datarep: str, info: Info
    ) -> Operation[None]:
        file = self._file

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
            file.view, file.pointer, file.shared_floor = view, finished(0), SharedFloor()

            async def steps(meeting: Meeting) -> None:
                try:
                    position = await meeting.agree(view.datarep, self._rewind_shared)
                except errors.MPIError:
                    if file.view is view:
                        file.view, file.pointer = old_view, old_pointer
                    raise
                if is_current:  # in time, since all accesses in this mode wait for the pointer
                    view.disp = old_view.byte_offset(position)

            return steps

        return file.collective("Set_view", prepare, moves_shared_pointer=True)

    def _rewind_shared(self, datareps: list[str]) -> int:
        require_same("data representation", datareps)
        keeper = self._file.keeper
        assert keeper is not None
        position, keeper.position = keeper.position, 0
        return position

    def byte_offset(self, offset: int) -> int:
        return self._file.view.byte_offset(checked_offset(offset, "offset"))

    def position(self) -> Operation[int]:
        self._file.require_seekable()
        return self._file.pointer

    def seek(self, offset: int, whence: int) -> Operation[None]:
        file, offset, whence = self._file, operator.index(offset), _checked_whence(whence)
        file.require_seekable()

        async def target_or_current() -> int:
            try:
                return await target
            except errors.MPIError:
                return await current

        async def outcome() -> None:
            await target

        with file.calling:
            current = file.pointer
            target = start(_sought(offset, whence, file.view, current, self.size))
            file.pointer = start(target_or_current())
        return start(outcome())

    def shared_position(self) -> Operation[int]:
        file = self._file
        with file.calling:
            return file.track(advance_shared(file, 0))

    def seek_shared(self, offset: int, whence: int) -> Operation[None]:
        file = self._file

        def prepare() -> Steps[None]:
            file.require_seekable()
            move, view = (operator.index(offset), _checked_whence(whence)), file.view
            floor = file.shared_floor = SharedFloor()

            async def steps(meeting: Meeting) -> None:
                await meeting.agree_on("offset and whence", move)
                if keeper := file.keeper:
                    current = finished(keeper.position)
                    keeper.position = await _sought(*move, view, current, file.descriptor.size)
                floor.etypes = await meeting.agree(keeper.position if keeper else 0, max)

            return steps

        with file.calling:
            seeking = file.collective("Seek_shared", prepare, moves_shared_pointer=True)
            if whence == constants.SEEK_END:
                file.order.add(_footprint_of_measuring(), seeking)
        return seeking
