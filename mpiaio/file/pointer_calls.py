"""Accesses at this rank's own pointer, and at the one that all ranks share."""

from mpiaio.constants import SEEK_SET
from mpiaio.datatypes.specs import BufSpec
from mpiaio.engine.progress import block
from mpiaio.file.constants import Pointer
from mpiaio.file.state import FileBase, complete
from mpiaio.requests.request import Request, request_of
from mpiaio.requests.status import Status


class IndividualPointerCalls(FileBase):
    __slots__ = ()

    def Read(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read_at` this rank's pointer, which moves on by the whole buffer at the call."""
        complete(self._read(Pointer.INDIVIDUAL, buf), status)

    def Iread(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read`."""
        return request_of(self._read(Pointer.INDIVIDUAL, buf))

    def Write(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write_at` this rank's pointer, which moves on at the call."""
        complete(self._write(Pointer.INDIVIDUAL, buf), status)

    def Iwrite(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write`."""
        return request_of(self._write(Pointer.INDIVIDUAL, buf))

    def Read_all(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read`, on all ranks together. If one fails, all do."""
        complete(self._read(Pointer.INDIVIDUAL, buf, collective=True), status)

    def Iread_all(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_all`."""
        return request_of(self._read(Pointer.INDIVIDUAL, buf, collective=True))

    def Write_all(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write`, on all ranks together. If one fails, all do."""
        complete(self._write(Pointer.INDIVIDUAL, buf, collective=True), status)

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


class SharedPointerCalls(FileBase):
    __slots__ = ()

    def Read_shared(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read`, at the pointer that all ranks share. They must have the same view.

        Raises:
            Exception: `ERR_PROC_FAILED` if the file's rank 0, which keeps the pointer, has ended.
        """
        complete(self._read(Pointer.SHARED, buf), status)

    def Iread_shared(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_shared`."""
        return request_of(self._read(Pointer.SHARED, buf))

    def Write_shared(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write`, at the pointer that all ranks share. They must have the same view.

        Raises:
            Exception: `ERR_PROC_FAILED` if the file's rank 0, which keeps the pointer, has ended.
        """
        complete(self._write(Pointer.SHARED, buf), status)

    def Iwrite_shared(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_shared`."""
        return request_of(self._write(Pointer.SHARED, buf))

    def Read_ordered(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read_shared`, on all ranks together, in the order of their ranks."""
        complete(self._read(Pointer.SHARED, buf, collective=True), status)

    def Iread_ordered(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_ordered`."""
        return request_of(self._read(Pointer.SHARED, buf, collective=True))

    def Write_ordered(self, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write_shared`, on all ranks together, in the order of their ranks."""
        complete(self._write(Pointer.SHARED, buf, collective=True), status)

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
