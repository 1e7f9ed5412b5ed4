"""A file's size, view, hints and consistency."""

from mpiaio._binding import Request, drive, request_of
from mpiaio.comm.group import Group
from mpiaio.datatypes.datatype import Datatype, another_handle
from mpiaio.datatypes.predefined import BYTE
from mpiaio.file.state import FileBase
from mpiaio.objects.info import INFO_NULL, Info, InfoLike


class ControlCalls(FileBase):
    __slots__ = ()

    def Get_size(self) -> int:
        """Return the file's size in bytes, after this rank's earlier writes."""
        return self._control().size_now()

    def Iget_size(self) -> Request[int]:
        """The nonblocking `Get_size`."""
        return request_of(self._control().size())

    def Set_size(self, size: int) -> None:
        """Cut the file, or extend it with zeros. All ranks call it, with the same size."""
        drive(self._control().resize, size, False)

    def Iset_size(self, size: int) -> Request[None]:
        """The nonblocking `Set_size`."""
        return request_of(self._control().resize(size, preallocate=False))

    def Preallocate(self, size: int) -> None:
        """Reserve storage for the first `size` bytes. The file grows if it is shorter.

        All ranks call it, with the same size.
        """
        drive(self._control().resize, size, True)

    def Ipreallocate(self, size: int) -> Request[None]:
        """The nonblocking `Preallocate`."""
        return request_of(self._control().resize(size, preallocate=True))

    def Sync(self) -> None:
        """Wait until the earlier writes of all ranks are on the disk. All ranks call it.

        Raises:
            Exception: The error of a write whose request nobody has looked at.
        """
        drive(self._control().sync)

    def Isync(self) -> Request[None]:
        """The nonblocking `Sync`."""
        return request_of(self._control().sync())

    def Set_atomicity(self, flag: bool) -> None:
        """Choose whether accesses that overlap take place one after another, each as a whole.

        All ranks call it, with the same flag.
        """
        drive(self._control().set_atomicity, flag)

    def Iset_atomicity(self, flag: bool) -> Request[None]:
        """The nonblocking `Set_atomicity`."""
        return request_of(self._control().set_atomicity(flag))

    def Set_view(
        self,
        disp: int = 0,
        etype: Datatype = BYTE,
        filetype: Datatype | None = None,
        datarep: str = "native",
        info: InfoLike = INFO_NULL,
    ) -> None:
        """Choose the part of the file that this rank sees, and set both pointers to 0.

        All ranks call it, with the same `datarep`.

        Args:
            disp: The byte at which the view begins. With `MODE_SEQUENTIAL`,
                `DISPLACEMENT_CURRENT` is that of the shared pointer.
            etype: The unit in which offsets count.
            filetype: A pattern of etypes and gaps, which repeats from `disp` on. None is `etype`.
            datarep: "native", "internal" (the same), "external32", or a name that was given to
                `Register_datarep`.
            info: Hints to add.

        Raises:
            Exception: `ERR_TYPE` if the filetype is not made of etypes or has a negative
                displacement. `ERR_UNSUPPORTED_DATAREP` for an unknown name.
        """
        drive(self._control().set_view, disp, etype, filetype, datarep, info)

    def Iset_view(
        self,
        disp: int = 0,
        etype: Datatype = BYTE,
        filetype: Datatype | None = None,
        datarep: str = "native",
        info: InfoLike = INFO_NULL,
    ) -> Request[None]:
        """The nonblocking `Set_view`."""
        return request_of(self._control().set_view(disp, etype, filetype, datarep, info))

    def Get_view(self) -> tuple[int, Datatype, Datatype, str]:
        """Return the displacement, etype, filetype and data representation.

        Derived datatypes are new handles, for the caller to free.
        """
        view = self._file().view
        etype, filetype = another_handle(view.etype._state), another_handle(view.filetype._state)
        return view.disp, etype, filetype, view.datarep

    def Get_byte_offset(self, offset: int) -> int:
        """Return the byte of the file at which an offset of the view lies."""
        return self._control().byte_offset(offset)

    def Get_type_extent(self, datatype: Datatype) -> int:
        """Return the extent that a datatype has in the view's data representation."""
        return self._file().view.stored_typerep(datatype).extent

    def Get_atomicity(self) -> bool:
        """Return `atomicity`."""
        return self.atomicity

    def Get_amode(self) -> int:
        """Return `amode`."""
        return self.amode

    def Get_group(self) -> Group:
        """Return `group`."""
        return self.group

    def Get_info(self) -> Info:
        """Return `info`."""
        return self.info

    def Set_info(self, info: InfoLike) -> None:
        """Change the file's hints. It waits for nobody, and collective calls follow rank 0's.

        Hints that are unknown or malformed are ignored.
        """
        self.info = info

    @property
    def size(self) -> int:
        """The file's size in bytes."""
        return self._control().size_now()

    @property
    def atomicity(self) -> bool:
        """Whether the file is in atomic mode. Assigning is `Set_atomicity`."""
        return self._file().atomic

    @atomicity.setter
    def atomicity(self, flag: bool) -> None:
        drive(self._control().set_atomicity, flag)

    @property
    def amode(self) -> int:
        """The access mode that the file was opened with."""
        return self._file().amode

    @property
    def group(self) -> Group:
        """A new group of the processes that opened the file."""
        return Group._of(self._file().members, self._state.session)

    @property
    def group_size(self) -> int:
        """The number of processes that opened the file."""
        return len(self._file().members)

    @property
    def group_rank(self) -> int:
        """This process's rank among those that opened the file."""
        return self._file().rank

    @property
    def info(self) -> Info:
        """A copy of the hints that are in use. Assigning is `Set_info`."""
        return Info._wrap(dict(self._file().hints))

    @info.setter
    def info(self, info: InfoLike) -> None:
        self._control().add_hints(info)
