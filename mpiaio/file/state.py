"""What the handles of one file share, and the base of the classes that make up `File`."""

from typing import TYPE_CHECKING, Any

from mpiaio import errors
from mpiaio.engine.operation import Operation
from mpiaio.engine.progress import block
from mpiaio.file.constants import Pointer
from mpiaio.objects.errhandler import Errhandling, Handler
from mpiaio.requests.status import Status, fill_status

if TYPE_CHECKING:
    from mpiaio.file.control import Control
    from mpiaio.file.open_file import OpenFile


class FileState:
    __slots__ = ("errhandler", "file", "session")
    file: "OpenFile"  # the null state has none

    def __init__(self, errhandler: Handler | None = None, session: object = None) -> None:
        self.errhandler = errhandler
        self.session = session


class FileBase(Errhandling[FileState], null=FileState(), error=errors.ERR_FILE):
    __slots__ = ()
    _null_has_errhandler = True

    def _file(self) -> "OpenFile":
        file = self._live().file
        file.require_usable()
        return file

    def _control(self) -> "Control":
        from mpiaio.file.control import Control

        return Control(self._file())

    def _read(self, where: int | Pointer, buf: object, collective: bool = False) -> Operation[Any]:
        return self._access(where, buf, False, collective)

    def _write(self, where: int | Pointer, buf: object, collective: bool = False) -> Operation[Any]:
        return self._access(where, buf, True, collective)

    def _access(
        self, where: int | Pointer, buf: object, writing: bool, collective: bool
    ) -> Operation[Any]:
        from mpiaio.file.accesses import access

        return access(self._live().file, where, buf, writing, collective)


def complete(access: Operation[Any], status: Status | None) -> None:
    """The blocking form of an access."""
    block(access)
    fill_status(status, access)
