"""The calls of `File` that read and write, and those on its pointers."""

from collections.abc import Callable
from typing import Any

from mpiaio._binding import Operation, Request, block, fill_status, request_of
from mpiaio.constants import SEEK_SET
from mpiaio.datatypes.specs import BufSpec
from mpiaio.file.constants import Pointer
from mpiaio.file.state import FileBase
from mpiaio.requests.status import Status


def _complete(access: Operation[Any], status: Status | None) -> None:
    """The blocking form of an access."""
    block(access)
    fill_status(status, access)


class _Accesses(FileBase):
    __slots__ = ()

    def _read(self, where: int | Pointer, buf: object, collective: bool = False) -> Operation[Any]:
        return self._access(where, buf, False, collective)

    def _write(self, where: int | Pointer, buf: object, collective: bool = False) -> Operation[Any]:
        return self._access(where, buf, True, collective)

    def _access(
        self, where: int | Pointer, buf: object, writing: bool, collective: bool
    ) -> Operation[Any]:
        from mpiaio.file.accesses import access

        return access(self._live().file, where, buf, writing, collective)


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
        _complete(self._read(offset, buf), status)

    def Iread_at(self, offset: int, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_at`."""
        return request_of(self._read(offset, buf))

    def Write_at(self, offset: int, buf: BufSpec, status: Status | None = None) -> None:
        """Write at an offset, which counts etypes of the view.

        Raises:
            Exception: `ERR_READ_ONLY` if the file is read-only. `ERR_NO_SPACE` or `ERR_QUOTA` if
                the data do not fit. `ERR_IO` if the buffer is not a whole number of etypes.
        """
        _complete(self._write(offset, buf), status)

    def Iwrite_at(self, offset: int, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_at`."""
        return request_of(self._write(offset, buf))

    def Read_at_all(self, offset: int, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read_at`, on all ranks together. If one fails, all do."""
        _complete(self._read(offset, buf, collective=True), status)

    def Iread_at_all(self, offset: int, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_at_all`."""
        return request_of(self._read(offset, buf, collective=True))

    def Write_at_all(self, offset: int, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write_at`, on all ranks together. If one fails, all do.

        Where the ranks' views interleave, this is far faster than `Write_at` on each.
        """
        _complete(self._write(offset, buf, collective=True), status)

    def Iwrite_at_all(self, offset: int, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_at_all`."""
        return request_of(self._write(offset, buf, collective=True))


class IndividualPointerCalls(_Accesses):
    __slots__ = ()

    def Read(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read_at` this rank's pointer, which moves on by the whole buffer at the call."""
        _complete(self._read(Pointer.INDIVIDUAL, buf), status)

    def Iread(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read`."""
        return request_of(self._read(Pointer.INDIVIDUAL, buf))

    def Write(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write_at` this rank's pointer, which moves on at the call."""
        _complete(self._write(Pointer.INDIVIDUAL, buf), status)

    def Iwrite(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write`."""
        return request_of(self._write(Pointer.INDIVIDUAL, buf))

    def Read_all(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read`, on all ranks together. If one fails, all do."""
        _complete(self._read(Pointer.INDIVIDUAL, buf, collective=True), status)

    def Iread_all(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_all`."""
        return request_of(self._read(Pointer.INDIVIDUAL, buf, collective=True))

    def Write_all(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write`, on all ranks together. If one fails, all do."""
        _complete(self._write(Pointer.INDIVIDUAL, buf, collective=True), status)

    def Iwrite_all(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_all`."""
        return request_of(self._write(Pointer.INDIVIDUAL, buf, collective=True))

    def Seek(self, offset: int, whence: int = SEEK_SET) -> None:
        """Move this rank's pointer, in etypes of the view.

        Args:
            offset: The distance from `whence`. It may be negative.
            whence: `SEEK_SET`, `SEEK_CUR` or `SEEK_END`.

        Raises:
            Exception: `ERR_ARG` if that is before the view's start. The pointer then stays.
        """
        block(self._control().seek(offset, whence))

    def Iseek(self, offset: int, whence: int = SEEK_SET) -> Request[None]:
        """The nonblocking `Seek`."""
        return request_of(self._control().seek(offset, whence))

    def Get_position(self) -> int:
        """Return this rank's pointer, in etypes of the view."""
        return block(self._control().position())

    def Iget_position(self) -> Request[int]:
        """The nonblocking `Get_position`."""
        return request_of(self._control().position())


class SharedPointerCalls(_Accesses):
    __slots__ = ()

    def Read_shared(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read`, at the pointer that all ranks share. They must have the same view.

        Raises:
            Exception: `ERR_PROC_FAILED` if the file's rank 0, which keeps the pointer, has ended.
        """
        _complete(self._read(Pointer.SHARED, buf), status)

    def Iread_shared(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_shared`."""
        return request_of(self._read(Pointer.SHARED, buf))

    def Write_shared(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write`, at the pointer that all ranks share. They must have the same view.

        Raises:
            Exception: `ERR_PROC_FAILED` if the file's rank 0, which keeps the pointer, has ended.
        """
        _complete(self._write(Pointer.SHARED, buf), status)

    def Iwrite_shared(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_shared`."""
        return request_of(self._write(Pointer.SHARED, buf))

    def Read_ordered(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read_shared`, on all ranks together, in the order of their ranks."""
        _complete(self._read(Pointer.SHARED, buf, collective=True), status)

    def Iread_ordered(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_ordered`."""
        return request_of(self._read(Pointer.SHARED, buf, collective=True))

    def Write_ordered(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write_shared`, on all ranks together, in the order of their ranks."""
        _complete(self._write(Pointer.SHARED, buf, collective=True), status)

    def Iwrite_ordered(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_ordered`."""
        return request_of(self._write(Pointer.SHARED, buf, collective=True))

    def Seek_shared(self, offset: int, whence: int = SEEK_SET) -> None:
        """Like `Seek`, for the shared pointer. All ranks call it, with the same arguments."""
        block(self._control().seek_shared(offset, whence))

    def Iseek_shared(self, offset: int, whence: int = SEEK_SET) -> Request[None]:
        """The nonblocking `Seek_shared`."""
        return request_of(self._control().seek_shared(offset, whence))

    def Get_position_shared(self) -> int:
        """Return the shared pointer, in etypes of the view."""
        return block(self._control().shared_position())

    def Iget_position_shared(self) -> Request[int]:
        """The nonblocking `Get_position_shared`."""
        return request_of(self._control().shared_position())


class SplitCalls(_Accesses):
    __slots__ = ()

    def _begin(self, call: str, start_access: Callable[[], Operation[None]]) -> None:
        from mpiaio.file.accesses import begin

        begin(self._file(), call, start_access)

    def _end(self, call: str) -> Operation[Any]:
        from mpiaio.file.accesses import end

        return end(self._file(), call)

    def Read_at_all_begin(self, offset: int, buf: BufSpec) -> None:
        """Start `Read_at_all`. A file has one split collective under way at most."""
        self._begin("Read_at_all", lambda: self._read(offset, buf, collective=True))

    def Read_at_all_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Read_at_all_begin` started, and raise its error if it failed."""
        _complete(self._end("Read_at_all"), status)

    def Iread_at_all_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_at_all_end`."""
        return request_of(self._end("Read_at_all"))

    def Write_at_all_begin(self, offset: int, buf: BufSpec) -> None:
        """Start `Write_at_all`. A file has one split collective under way at most."""
        self._begin("Write_at_all", lambda: self._write(offset, buf, collective=True))

    def Write_at_all_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Write_at_all_begin` started, and raise its error if it failed."""
        _complete(self._end("Write_at_all"), status)

    def Iwrite_at_all_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_at_all_end`."""
        return request_of(self._end("Write_at_all"))

    def Read_all_begin(self, buf: BufSpec) -> None:
        """Start `Read_all`. A file has one split collective under way at most."""
        self._begin("Read_all", lambda: self._read(Pointer.INDIVIDUAL, buf, collective=True))

    def Read_all_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Read_all_begin` started, and raise its error if it failed."""
        _complete(self._end("Read_all"), status)

    def Iread_all_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_all_end`."""
        return request_of(self._end("Read_all"))

    def Write_all_begin(self, buf: BufSpec) -> None:
        """Start `Write_all`. A file has one split collective under way at most."""
        self._begin("Write_all", lambda: self._write(Pointer.INDIVIDUAL, buf, collective=True))

    def Write_all_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Write_all_begin` started, and raise its error if it failed."""
        _complete(self._end("Write_all"), status)

    def Iwrite_all_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_all_end`."""
        return request_of(self._end("Write_all"))

    def Read_ordered_begin(self, buf: BufSpec) -> None:
        """Start `Read_ordered`. A file has one split collective under way at most."""
        self._begin("Read_ordered", lambda: self._read(Pointer.SHARED, buf, collective=True))

    def Read_ordered_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Read_ordered_begin` started, and raise its error if it failed."""
        _complete(self._end("Read_ordered"), status)

    def Iread_ordered_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_ordered_end`."""
        return request_of(self._end("Read_ordered"))

    def Write_ordered_begin(self, buf: BufSpec) -> None:
        """Start `Write_ordered`. A file has one split collective under way at most."""
        self._begin("Write_ordered", lambda: self._write(Pointer.SHARED, buf, collective=True))

    def Write_ordered_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Write_ordered_begin` started, and raise its error if it failed."""
        _complete(self._end("Write_ordered"), status)

    def Iwrite_ordered_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_ordered_end`."""
        return request_of(self._end("Write_ordered"))
