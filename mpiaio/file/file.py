"""`File`: opening and closing it, and the families of its other calls."""

import os
import sys
from os import PathLike
from typing import Final, Self

from mpiaio import errors
from mpiaio._binding import Operation, Request, block, drive, request_of
from mpiaio.comm.comm import Intracomm
from mpiaio.constants import MODE_RDONLY
from mpiaio.file.access_calls import (
    IndividualPointerCalls,
    OffsetCalls,
    SharedPointerCalls,
    SplitCalls,
)
from mpiaio.file.control_calls import ControlCalls
from mpiaio.file.state import FileState
from mpiaio.objects.errhandler import first_handler
from mpiaio.objects.info import INFO_NULL, InfoLike
from mpiaio.requests.handle_request import AsyncFreeing, HandleRequest
from mpiaio.runtime import process

Name = PathLike[str] | PathLike[bytes] | str | bytes


class File(
    ControlCalls, OffsetCalls, IndividualPointerCalls, SharedPointerCalls, SplitCalls, AsyncFreeing
):
    """A file that a group of processes has opened. `with` and `async with` close it.

    Args:
        file: Another handle of the same file.
    """

    __slots__ = ()

    def __new__(cls, file: "File | None" = None) -> Self:
        return super().__new__(cls, file)

    @classmethod
    def _open(
        cls, comm: Intracomm, filename: Name, amode: int, info: InfoLike, blocking: bool
    ) -> Operation[Self]:
        from mpiaio.file.opening import open_file

        coll = Intracomm._state_of(comm).coll
        state = FileState(first_handler(cls._null.errhandler), comm._state.session)
        return open_file(coll, filename, amode, info, state, cls._wrap, blocking)

    @classmethod
    def Open(
        cls, comm: Intracomm, filename: Name, amode: int = MODE_RDONLY, info: InfoLike = INFO_NULL
    ) -> Self:
        """Open a file on all ranks of a communicator. If one fails, all do.

        Args:
            comm: The file does not depend on it afterwards.
            filename: It must lead every rank to the same file. A relative name counts from the
                working directory at the call. A prefix of ROMIO's, such as `ufs:`, is dropped.
            amode: `MODE_RDONLY`, `MODE_WRONLY` or `MODE_RDWR`, with any of `MODE_CREATE`,
                `MODE_EXCL`, `MODE_APPEND`, `MODE_DELETE_ON_CLOSE`, `MODE_SEQUENTIAL` and
                `MODE_UNIQUE_OPEN`. No mode empties the file: `Set_size(0)` does.
            info: The hints `cb_nodes` and `cb_buffer_size` steer collective accesses, and
                `file_perm` gives a new file its permissions. Others are ignored.

        Raises:
            Exception: `ERR_NO_SUCH_FILE`, `ERR_FILE_EXISTS`, `ERR_ACCESS`, `ERR_READ_ONLY` or
                `ERR_BAD_FILE`, as the system says. `ERR_AMODE` for modes that conflict.
                `ERR_NOT_SAME` if the ranks differ in the mode or the file.
        """
        return drive(cls._open, comm, filename, amode, info).result()

    @classmethod
    def Iopen(
        cls, comm: Intracomm, filename: Name, amode: int = MODE_RDONLY, info: InfoLike = INFO_NULL
    ) -> HandleRequest[Self]:
        """The nonblocking `Open`."""
        request = HandleRequest._of(cls._open(comm, filename, amode, info, False))
        request._origin = FILE_NULL
        return request

    def _close(self, blocking: bool = False, after_exception: bool = False) -> Operation[None]:
        from mpiaio.file.opening import close, close_after_exception

        file = self._live().file
        closing = close_after_exception(file) if after_exception else close(file, blocking)
        self._release()
        return closing

    def Close(self) -> None:
        """Wait for the accesses in flight, close the file, and make this handle null.

        All ranks call it. It does not wait for the disk: `Sync` does.

        Raises:
            Exception: The error of a write whose request nobody has looked at. The file is closed
                all the same.
        """
        handle = self._wrap(self._state)
        try:
            drive(self._close)
        except errors.MPIError as error:
            error.handled = True  # by the file's handler, which this handle no longer leads to
            handle._run_errhandler(error)
            raise

    def Iclose(self) -> Request[None]:
        """The nonblocking `Close`."""
        handle = self._wrap(self._state)
        request: Request[None] = request_of(self._close())
        request._origin = handle
        return request

    @classmethod
    def _delete(cls, filename: Name, blocking: bool) -> Operation[None]:
        from mpiaio.file.opening import delete

        return delete(filename, blocking)

    @classmethod
    def Delete(cls, filename: Name, info: InfoLike = INFO_NULL) -> None:
        """Delete a file. One process calls it.

        Raises:
            Exception: `ERR_NO_SUCH_FILE` if there is none.
        """
        drive(cls._delete, filename)

    @classmethod
    def Idelete(cls, filename: Name, info: InfoLike = INFO_NULL) -> Request[None]:
        """The nonblocking `Delete`."""
        request: Request[None] = request_of(cls._delete(filename, False))
        request._origin = FILE_NULL
        return request

    def _dispose(self) -> None:
        self.Close()

    def _is_open(self) -> bool:
        return bool(self) and not self._state.file.unusable

    def __exit__(self, *exception: object) -> None:
        if self._is_open() and any(exception[:1]):
            block(self._close(after_exception=True))
        elif self._is_open():
            self.Close()

    def _start_exit(self, after_exception: bool) -> Request[None] | None:
        if not self._is_open():
            return None
        return request_of(self._close(after_exception=True)) if after_exception else self.Iclose()


FILE_NULL: Final = File._predefine(File._null, "FILE_NULL")


def _fail_if_a_destructor_needs_a_file() -> None:
    """From now on, make the exit status 1 if a destructor fails to use a file.

    A global's destructor runs after finalization, and Python would only print its error.
    The hook uses no globals, since the interpreter is clearing the modules by then. For that
    reason too the error can be of any class, so it is known by passing through this package.
    This is not in `finalize`, which a program that has opened no file yet has not loaded.
    """
    from mpiaio._binding import fail_after_shutdown

    previous = sys.unraisablehook
    package = os.path.dirname(__file__) + os.sep

    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        trace = unraisable.exc_traceback
        while trace is not None and not trace.tb_frame.f_code.co_filename.startswith(package):
            trace = trace.tb_next
        if trace is not None:
            fail_after_shutdown()
        previous(unraisable)

    sys.unraisablehook = hook


process.on_finalize(_fail_if_a_destructor_needs_a_file)
