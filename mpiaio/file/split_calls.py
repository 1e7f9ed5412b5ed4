"""Collective accesses in two halves."""

from collections.abc import Callable
from typing import Any

from mpiaio.datatypes.specs import BufSpec
from mpiaio.engine.operation import Operation
from mpiaio.file.constants import Pointer
from mpiaio.file.state import FileBase, complete
from mpiaio.requests.request import Request, request_of
from mpiaio.requests.status import Status


class SplitCalls(FileBase):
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
        complete(self._end("Read_at_all"), status)

    def Iread_at_all_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_at_all_end`."""
        return request_of(self._end("Read_at_all"))

    def Write_at_all_begin(self, offset: int, buf: BufSpec) -> None:
        """Start `Write_at_all`. A file has one split collective under way at most."""
        self._begin("Write_at_all", lambda: self._write(offset, buf, collective=True))

    def Write_at_all_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Write_at_all_begin` started, and raise its error if it failed."""
        complete(self._end("Write_at_all"), status)

    def Iwrite_at_all_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_at_all_end`."""
        return request_of(self._end("Write_at_all"))

    def Read_all_begin(self, buf: BufSpec) -> None:
        """Start `Read_all`. A file has one split collective under way at most."""
        self._begin("Read_all", lambda: self._read(Pointer.INDIVIDUAL, buf, collective=True))

    def Read_all_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Read_all_begin` started, and raise its error if it failed."""
        complete(self._end("Read_all"), status)

    def Iread_all_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_all_end`."""
        return request_of(self._end("Read_all"))

    def Write_all_begin(self, buf: BufSpec) -> None:
        """Start `Write_all`. A file has one split collective under way at most."""
        self._begin("Write_all", lambda: self._write(Pointer.INDIVIDUAL, buf, collective=True))

    def Write_all_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Write_all_begin` started, and raise its error if it failed."""
        complete(self._end("Write_all"), status)

    def Iwrite_all_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_all_end`."""
        return request_of(self._end("Write_all"))

    def Read_ordered_begin(self, buf: BufSpec) -> None:
        """Start `Read_ordered`. A file has one split collective under way at most."""
        self._begin("Read_ordered", lambda: self._read(Pointer.SHARED, buf, collective=True))

    def Read_ordered_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Read_ordered_begin` started, and raise its error if it failed."""
        complete(self._end("Read_ordered"), status)

    def Iread_ordered_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Read_ordered_end`."""
        return request_of(self._end("Read_ordered"))

    def Write_ordered_begin(self, buf: BufSpec) -> None:
        """Start `Write_ordered`. A file has one split collective under way at most."""
        self._begin("Write_ordered", lambda: self._write(Pointer.SHARED, buf, collective=True))

    def Write_ordered_end(self, buf: BufSpec, status: Status | None = None) -> None:
        """Wait for what `Write_ordered_begin` started, and raise its error if it failed."""
        complete(self._end("Write_ordered"), status)

    def Iwrite_ordered_end(self, buf: BufSpec) -> Request[Status]:
        """The nonblocking `Write_ordered_end`."""
        return request_of(self._end("Write_ordered"))
