"""The system calls on one file, with their errors as MPI's.

Each coroutine here awaits a `FileJob`, so a blocking call makes the system call in its caller, and
an I-form leaves it to a worker.
"""

import contextlib
import errno
import fcntl
import os
import stat
from collections.abc import Awaitable, Callable
from io import FileIO
from pathlib import PurePath
from typing import TypeVar

from mpiaio import errors
from mpiaio._binding import (
    BufferDescriptor,
    FileJob,
    Transfer,
    ViewBase,
    bytes_desc,
    fallocate,
    is_on_nfs,
    touch_access_time,
)
from mpiaio.file.views import WHOLE_FILE
from mpiaio.file.workers import through_aiofiles, workers

T = TypeVar("T")

MOST_ZEROS = 4 << 20  # in one write

_ERROR_CLASSES = {
    errno.ENOENT: errors.ERR_NO_SUCH_FILE,
    errno.EEXIST: errors.ERR_FILE_EXISTS,
    errno.EACCES: errors.ERR_ACCESS,
    errno.EPERM: errors.ERR_ACCESS,
    errno.EROFS: errors.ERR_READ_ONLY,
    errno.ENOSPC: errors.ERR_NO_SPACE,
    errno.EFBIG: errors.ERR_NO_SPACE,
    errno.EDQUOT: errors.ERR_QUOTA,
    errno.ENAMETOOLONG: errors.ERR_BAD_FILE,
    errno.ENOTDIR: errors.ERR_BAD_FILE,
    errno.EISDIR: errors.ERR_BAD_FILE,
    errno.ELOOP: errors.ERR_BAD_FILE,
    errno.EBUSY: errors.ERR_FILE_IN_USE,
    errno.ETXTBSY: errors.ERR_FILE_IN_USE,
    errno.ENOMEM: errors.ERR_NO_MEM,
}
_MODES = {os.O_RDONLY: "r", os.O_WRONLY: "w", os.O_RDWR: "r+"}


def _error_of(action: str, path: str, error: OSError) -> errors.MPIError:
    error_class = _ERROR_CLASSES.get(error.errno or 0, errors.ERR_IO)
    return errors.MPIError(error_class, f"cannot {action} {path!r}: {error.strerror or error}")


async def _system_call(action: str, path: str, function: Callable[..., T], *arguments: object) -> T:
    try:
        return await FileJob(through_aiofiles, function, *arguments)
    except OSError as error:
        raise _error_of(action, path, error) from None


def _is_below_nfs(path: str) -> bool:
    """Whether the nearest directory that exists is on NFS. One may be missing, or only seem so."""
    while path := path.rpartition("/")[0]:
        with contextlib.suppress(OSError):
            return is_on_nfs(os.fsencode(path))
    return True  # the root may be, and looking up is harmless


def _look_up_afresh(path: str) -> None:
    """On NFS, make a path lead where it does on the server.

    The client trusts its cached names for up to a minute. So it may miss a file that another node
    has created, or open the old file whose name the new one has taken. Opening a directory makes
    it check that directory's names (close-to-open consistency, in nfs(5)).
    """
    for directory in reversed(PurePath(path).parents) if _is_below_nfs(path) else ():
        with contextlib.suppress(OSError):  # the call that needs the path tells what is wrong
            os.close(os.open(directory, os.O_RDONLY | os.O_DIRECTORY))


def _remove(path: str) -> None:
    _look_up_afresh(path)
    os.remove(path)


async def delete(path: str) -> None:
    await _system_call("delete", path, _remove, path)


def _open(path: str, flags: int, permissions: int, may_cache: bool) -> "Descriptor":
    _look_up_afresh(path)
    mode = _MODES[flags & os.O_ACCMODE]
    file = FileIO(path, mode, opener=lambda name, _: os.open(name, flags, permissions))
    try:
        status = os.fstat(file.fileno())
        direct = not may_cache and stat.S_ISREG(status.st_mode) and is_on_nfs(file.fileno())
        return (DirectDescriptor if direct else Descriptor)(path, file, status)
    except (OSError, errors.MPIError):
        file.close()
        raise


def open_descriptor(
    path: str, flags: int, permissions: int, may_cache: bool
) -> Awaitable["Descriptor"]:
    """`may_cache` promises that no other node uses the file while it is open."""
    return _system_call("open", path, _open, path, flags, permissions, may_cache)


class Descriptor:
    """This rank's opening of a file."""

    is_direct = False

    def __init__(self, path: str, file: FileIO, status: os.stat_result) -> None:
        self.path, self._file, self.fd = path, file, file.fileno()
        self.identity = status.st_dev, status.st_ino
        self.first_size = status.st_size

    async def close(self) -> None:
        await _system_call("close", self.path, self._file.close)

    def set_permissions(self, permissions: int) -> Awaitable[None]:
        return _system_call("set the permissions of", self.path, os.fchmod, self.fd, permissions)

    async def size(self) -> int:
        return await FileJob(workers.add, self.size_here)

    def size_here(self) -> int:
        """Ask for the size on this thread."""
        try:
            return os.lseek(self.fd, 0, os.SEEK_END)  # on NFS this asks the server, unlike fstat
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.ESPIPE):  # a device, or a file of /proc
                return self.first_size
            raise _error_of("measure", self.path, error) from None

    async def resize(self, size: int) -> None:
        if self.is_direct:
            await self.size()  # the NFS client drops a truncation to the size that it has cached
        await _system_call("resize", self.path, os.ftruncate, self.fd, size)

    async def preallocate(self, size: int) -> None:
        try:
            await FileJob(through_aiofiles, fallocate, self.fd, size)
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.ENOSYS):
                raise _error_of("preallocate", self.path, error) from None
        else:
            return
        # Zeros go past the end alone. Filling a hole below it could undo a write that another
        # opening of the file makes at the same time.
        zeros = bytes_desc(bytes(min(size, MOST_ZEROS)))
        for position in range(await self.size(), size, MOST_ZEROS):
            part = zeros.part(0, min(zeros.nbytes, size - position))
            await self.transfer(WHOLE_FILE, position, part, True)

    async def sync(self) -> None:
        try:
            await FileJob(through_aiofiles, os.fsync, self.fd)
        except OSError as error:
            if error.errno != errno.EINVAL:  # a device such as /dev/null has nothing to sync
                raise _error_of("sync", self.path, error) from None

    def drop_cache(self) -> Awaitable[None]:
        """Make the next read see what other nodes have synced."""
        advice = os.POSIX_FADV_DONTNEED
        return _system_call("refresh", self.path, os.posix_fadvise, self.fd, 0, 0, advice)

    async def transfer(
        self, view: ViewBase, offset: int, desc: BufferDescriptor, writing: bool
    ) -> int:
        """Write or read a buffer. Gives the bytes, which are short only at the end of the file."""
        try:
            return await Transfer(workers.add, self, view, offset, desc, writing)
        except OSError as error:
            raise self.error_of(writing, error) from None

    def transfer_here(
        self, view: ViewBase, offset: int, desc: BufferDescriptor, writing: bool
    ) -> int:
        """Like `transfer`, on this thread."""
        transfer = Transfer(workers.add, self, view, offset, desc, writing)
        transfer.perform()
        try:
            return transfer.result()
        except OSError as error:
            raise self.error_of(writing, error) from None

    def is_brief(self, view: ViewBase, offset: int, desc: BufferDescriptor, writing: bool) -> bool:
        return Transfer(workers.add, self, view, offset, desc, writing).is_brief()

    def error_of(self, writing: bool, error: OSError) -> errors.MPIError:
        return _error_of("write" if writing else "read", self.path, error)


class DirectDescriptor(Descriptor):
    """A file on NFS, which bypasses the client's cache.

    The cache would widen a write to its whole page, and so overwrite what other nodes have put
    there (`nfs_can_extend_write` in Linux's fs/nfs/write.c). It also serves stale data and sizes.
    With `O_DIRECT` each call goes to the server with exactly its bytes, at any alignment
    (fs/nfs/direct.c). Byte-range locks would do too, but they take two more round trips, need a
    lock service, and would wait for the locks of other libraries, such as HDF5's.
    """

    is_direct = True

    def __init__(self, path: str, file: FileIO, status: os.stat_result) -> None:
        super().__init__(path, file, status)
        if fcntl.fcntl(self.fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
            # While a client holds an NFSv4 delegation, it trusts its cached size. The server
            # recalls it for other clients' writes, but not for those through another mount of the
            # same kernel, as in a second container. Setting an attribute gives it back.
            touch_access_time(self.fd)
        fcntl.fcntl(self.fd, fcntl.F_SETFL, os.O_DIRECT)
        self.first_size = self.size_here()
