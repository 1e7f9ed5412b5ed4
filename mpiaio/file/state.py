"""What the handles of one file share, and the base of the classes that make up `File`."""

from typing import TYPE_CHECKING

from mpiaio import errors
from mpiaio.objects.errhandler import Errhandling, Handler

if TYPE_CHECKING:
    from mpiaio.file.accesses import Accesses
    from mpiaio.file.control import FileControl
    from mpiaio.file.open_file import OpenFile


class FileState:
    __slots__ = ("accesses", "control", "errhandler", "file", "session")
    # The null state has none of these three.
    file: "OpenFile"
    accesses: "Accesses"
    control: "FileControl"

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

    def _control(self) -> "FileControl":
        state = self._live()
        state.file.require_ready()
        return state.control
