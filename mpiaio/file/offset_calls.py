"""Accesses at explicit offsets."""

from mpiaio.datatypes.specs import BufSpec
from mpiaio.file.state import FileBase, complete
from mpiaio.requests.request import Request, request_of
from mpiaio.requests.status import Status


class OffsetCalls(FileBase):
    __slots__ = ()

    def Read_at(self, offset: int, buf: BufSpec, status: Status | None = None) -> None:
        """Read from an offset, which counts etypes of the view.

        A read that meets the end of the file is short: the status has its true count, and the rest
        of the buffer stays as it was.

        Raises:
            Exception: `ERR_ACCESS` if the file is write-only. `ERR_IO` if the buffer is not a
                whole number of etypes.
        """
        complete(self._read(offset, buf), status)

    def Iread_at(self, offset: int, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_at`."""
        return request_of(self._read(offset, buf))

    def Write_at(self, offset: int, buf: BufSpec, status: Status | None = None) -> None:
        """Write at an offset, which counts etypes of the view.

        Raises:
            Exception: `ERR_READ_ONLY` if the file is read-only. `ERR_NO_SPACE` or `ERR_QUOTA` if
                the data do not fit. `ERR_IO` if the buffer is not a whole number of etypes.
        """
        complete(self._write(offset, buf), status)

    def Iwrite_at(self, offset: int, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_at`."""
        return request_of(self._write(offset, buf))

    def Read_at_all(self, offset: int, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Read_at`, on all ranks together. If one fails, all do."""
        complete(self._read(offset, buf, collective=True), status)

    def Iread_at_all(self, offset: int, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_at_all`."""
        return request_of(self._read(offset, buf, collective=True))

    def Write_at_all(self, offset: int, buf: BufSpec, status: Status | None = None) -> None:
        """Like `Write_at`, on all ranks together. If one fails, all do.

        Where the ranks' views interleave, this is far faster than `Write_at` on each.
        """
        complete(self._write(offset, buf, collective=True), status)

    def Iwrite_at_all(self, offset: int, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_at_all`."""
        return request_of(self._write(offset, buf, collective=True))
