"""The calls of `File` that read and write, and those on its pointers."""

from typing import Any, Final

from mpiaio._binding import (
    Operation,
    Request,
    access_briefly,
    block,
    drive,
    fill_status,
    finished,
    request_of,
)
from mpiaio.constants import SEEK_SET
from mpiaio.datatypes.specs import BufSpec
from mpiaio.file.constants import Pointer
from mpiaio.file.state import FileBase
from mpiaio.requests.status import Status

_INDIVIDUAL: Final = Pointer.INDIVIDUAL
_SHARED: Final = Pointer.SHARED


def _complete(access: Operation[Any], status: Status | None) -> None:
    """Wait for the access of a split collective."""
    block(access)
    fill_status(status, access)


class _Accesses(FileBase):
    __slots__ = ()

    def _access(
        self,
        where: int | Pointer,
        buf: object,
        status: Status | None,
        writing: bool,
        collective: bool = False,
    ) -> None:
        accesses = self._live().accesses
        if not access_briefly(accesses, where, buf, writing, collective, status):
            access = drive(accesses.start, where, buf, writing, collective)
            fill_status(status, access)

    def _start(
        self, where: int | Pointer, buf: object, writing: bool, collective: bool = False
    ) -> Request[Status]:
        access: Operation[Any] = self._live().accesses.start(where, buf, writing, collective, False)
        return request_of(access)


class OffsetCalls(_Accesses):
    __slots__ = ()

    def Read_at(self, offset: int, buf: BufSpec, status: Status | None = None) -> None:
        """Read from an offset, which counts etypes of the view.

        A read that meets the end of the file is short: the status has its true count, and the rest
        of the buffer stays as it was.

        Raises:
            Exception: `ERR_ACCESS` if the file is write-only. `ERR_IO` if the buffer is not a
                whole number of etypes.
        """
        self._access(offset, buf, status, writing=False)

    def Iread_at(self, offset: int, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_at`."""
        return self._start(offset, buf, writing=False)

    def Write_at(self, offset: int, buf: BufSpec, status: Status | None = None) -> None:
        """Write at an offset, which counts etypes of the view.

        Raises:
            Exception: `ERR_READ_ONLY` if the file is read-only. `ERR_NO_SPACE` or `ERR_QUOTA` if
                the data do not fit. `ERR_IO` if the buffer is not a whole number of etypes.
        """
        self._access(offset, buf, status, writing=True)

    def Iwrite_at(self, offset: int, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_at`."""
        return self._start(offset, buf, writing=True)

    def Read_at_all(self, offset: int, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read_at`, on all ranks together. If one fails, all do."""
        self._access(offset, buf, status, writing=False, collective=True)

    def Iread_at_all(self, offset: int, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_at_all`."""
        return self._start(offset, buf, writing=False, collective=True)

    def Write_at_all(self, offset: int, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write_at`, on all ranks together. If one fails, all do.

        Where the ranks' views interleave, this is far faster than `Write_at` on each.
        """
        self._access(offset, buf, status, writing=True, collective=True)

    def Iwrite_at_all(self, offset: int, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_at_all`."""
        return self._start(offset, buf, writing=True, collective=True)


class IndividualPointerCalls(_Accesses):
    __slots__ = ()

    def Read(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read_at` this rank's pointer, which moves on by the whole buffer at the call."""
        self._access(_INDIVIDUAL, buf, status, writing=False)

    def Iread(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read`."""
        return self._start(_INDIVIDUAL, buf, writing=False)

    def Write(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write_at` this rank's pointer, which moves on at the call."""
        self._access(_INDIVIDUAL, buf, status, writing=True)

    def Iwrite(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write`."""
        return self._start(_INDIVIDUAL, buf, writing=True)

    def Read_all(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read`, on all ranks together. If one fails, all do."""
        self._access(_INDIVIDUAL, buf, status, writing=False, collective=True)

    def Iread_all(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_all`."""
        return self._start(_INDIVIDUAL, buf, writing=False, collective=True)

    def Write_all(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write`, on all ranks together. If one fails, all do."""
        self._access(_INDIVIDUAL, buf, status, writing=True, collective=True)

    def Iwrite_all(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_all`."""
        return self._start(_INDIVIDUAL, buf, writing=True, collective=True)

    def Seek(self, offset: int, whence: int = SEEK_SET) -> None:
        """Move this rank's pointer, in etypes of the view.

        Args:
            offset: The distance from `whence`. It may be negative.
            whence: `SEEK_SET`, `SEEK_CUR` or `SEEK_END`.

        Raises:
            Exception: `ERR_ARG` if that is before the view's start. The pointer then stays.
        """
        if seeking := self._control().seek(offset, whence, True):
            block(seeking)

    def Iseek(self, offset: int, whence: int = SEEK_SET) -> Request[None]:
        """The nonblocking `Seek`."""
        return request_of(self._control().seek(offset, whence) or finished(None))

    def _position(self) -> int | Operation[int]:
        file = self._live().file
        if file.unusable or not file.can_seek:
            file.require_usable()
            file.require_seekable()
        return file.pointer

    def Get_position(self) -> int:
        """Return this rank's pointer, in etypes of the view."""
        position = self._position()
        return position if isinstance(position, int) else block(position)

    def Iget_position(self) -> Request[int]:
        """The nonblocking `Get_position`."""
        position = self._position()
        return request_of(finished(position) if isinstance(position, int) else position)


class SharedPointerCalls(_Accesses):
    __slots__ = ()

    def Read_shared(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read`, at the pointer that all ranks share. They must have the same view.

        Raises:
            Exception: `ERR_PROC_FAILED` if the file's rank 0, which keeps the pointer, has ended.
        """
        self._access(_SHARED, buf, status, writing=False)

    def Iread_shared(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_shared`."""
        return self._start(_SHARED, buf, writing=False)

    def Write_shared(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write`, at the pointer that all ranks share. They must have the same view.

        Raises:
            Exception: `ERR_PROC_FAILED` if the file's rank 0, which keeps the pointer, has ended.
        """
        self._access(_SHARED, buf, status, writing=True)

    def Iwrite_shared(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_shared`."""
        return self._start(_SHARED, buf, writing=True)

    def Read_ordered(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read_shared`, on all ranks together, in the order of their ranks."""
        self._access(_SHARED, buf, status, writing=False, collective=True)

    def Iread_ordered(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_ordered`."""
        return self._start(_SHARED, buf, writing=False, collective=True)

    def Write_ordered(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write_shared`, on all ranks together, in the order of their ranks."""
        self._access(_SHARED, buf, status, writing=True, collective=True)

    def Iwrite_ordered(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_ordered`."""
        return self._start(_SHARED, buf, writing=True, collective=True)

    def Seek_shared(self, offset: int, whence: int = SEEK_SET) -> None:
        """Like `Seek`, for the shared pointer. All ranks call it, with the same arguments."""
        drive(self._control().seek_shared, offset, whence)

    def Iseek_shared(self, offset: int, whence: int = SEEK_SET) -> Request[None]:
        """The nonblocking `Seek_shared`."""
        return request_of(self._control().seek_shared(offset, whence))

    def Get_position_shared(self) -> int:
        """Return the shared pointer, in etypes of the view."""
        return drive(self._control().shared_position).result()

    def Iget_position_shared(self) -> Request[int]:
        """The nonblocking `Get_position_shared`."""
        return request_of(self._control().shared_position())


class SplitCalls(_Accesses):
    __slots__ = ()

    def _end(self, call: str) -> Operation[Any]:
        return self._live().accesses.end(call)

    def Read_at_all_begin(self, offset: int, buf: BufSpec) -> None:
        """Start `Read_at_all`. A file has one split collective under way at most."""
        self._live().accesses.begin("Read_at_all", offset, buf, writing=False)

    def Read_at_all_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Read_at_all_begin` started, and raise its error if it failed."""
        _complete(self._end("Read_at_all"), status)

    def Iread_at_all_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_at_all_end`."""
        return request_of(self._end("Read_at_all"))

    def Write_at_all_begin(self, offset: int, buf: BufSpec) -> None:
        """Start `Write_at_all`. A file has one split collective under way at most."""
        self._live().accesses.begin("Write_at_all", offset, buf, writing=True)

    def Write_at_all_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Write_at_all_begin` started, and raise its error if it failed."""
        _complete(self._end("Write_at_all"), status)

    def Iwrite_at_all_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_at_all_end`."""
        return request_of(self._end("Write_at_all"))

    def Read_all_begin(self, buf: BufSpec) -> None:
        """Start `Read_all`. A file has one split collective under way at most."""
        self._live().accesses.begin("Read_all", _INDIVIDUAL, buf, writing=False)

    def Read_all_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Read_all_begin` started, and raise its error if it failed."""
        _complete(self._end("Read_all"), status)

    def Iread_all_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_all_end`."""
        return request_of(self._end("Read_all"))

    def Write_all_begin(self, buf: BufSpec) -> None:
        """Start `Write_all`. A file has one split collective under way at most."""
        self._live().accesses.begin("Write_all", _INDIVIDUAL, buf, writing=True)

    def Write_all_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Write_all_begin` started, and raise its error if it failed."""
        _complete(self._end("Write_all"), status)

    def Iwrite_all_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_all_end`."""
        return request_of(self._end("Write_all"))

    def Read_ordered_begin(self, buf: BufSpec) -> None:
        """Start `Read_ordered`. A file has one split collective under way at most."""
        self._live().accesses.begin("Read_ordered", _SHARED, buf, writing=False)

    def Read_ordered_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Read_ordered_begin` started, and raise its error if it failed."""
        _complete(self._end("Read_ordered"), status)

    def Iread_ordered_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_ordered_end`."""
        return request_of(self._end("Read_ordered"))

    def Write_ordered_begin(self, buf: BufSpec) -> None:
        """Start `Write_ordered`. A file has one split collective under way at most."""
        self._live().accesses.begin("Write_ordered", _SHARED, buf, writing=True)

    def Write_ordered_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Write_ordered_begin` started, and raise its error if it failed."""
        _complete(self._end("Write_ordered"), status)

    def Iwrite_ordered_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_ordered_end`."""
        return request_of(self._end("Write_ordered"))
