"""The system calls on one file, with their errors as MPI's.

Calls that give an Operation go through aiofiles. The others block: they are for the workers.
"""

import contextlib
import errno
import os
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

import aiofiles
import aiofiles.os

from mpiaio import errors
from mpiaio.engine.operation import Operation
from mpiaio.file.runs import transfer_runs
from mpiaio.file.workers import workers
from mpiaio.runtime import service_loop

T = TypeVar("T")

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
_MODES: dict[int, Any] = {os.O_RDONLY: "rb", os.O_WRONLY: "wb", os.O_RDWR: "r+b"}


@contextlib.contextmanager
def _reported(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        error_class = _ERROR_CLASSES.get(error.errno or 0, errors.ERR_IO)
        detail = f"cannot {action} {path!r}: {error.strerror or error}"
        raise errors.MPIError(error_class, detail) from None


def _submit(action: str, path: str, call: Callable[[], Awaitable[T]]) -> Operation[T]:
    async def run() -> T:
        with _reported(action, path):
            return await call()

    return service_loop.submit(run())


def delete(path: str) -> Operation[None]:
    return _submit("delete", path, lambda: aiofiles.os.remove(path, executor=workers))


def open_descriptor(path: str, flags: int) -> "Operation[Descriptor]":
    def opener(name: str, _: int) -> int:
        return os.open(name, flags, 0o666)

    async def steps() -> Descriptor:
        mode = _MODES[flags & os.O_ACCMODE]
        file = await aiofiles.open(path, mode, buffering=0, opener=opener, executor=workers)
        return Descriptor(
            path, file, await aiofiles.os.wrap(os.fstat)(file.fileno(), executor=workers)
        )

    return _submit("open", path, steps)


class Descriptor:
    """This rank's opening of a file."""

    def __init__(self, path: str, file: Any, status: os.stat_result) -> None:
        self.path, self._file = path, file
        self._fd: int = file.fileno()
        self.identity = status.st_dev, status.st_ino
        self.first_size = status.st_size

    def _call(self, action: str, function: Callable[..., T], *arguments: int) -> Operation[T]:
        call = aiofiles.os.wrap(function)
        return _submit(action, self.path, lambda: call(self._fd, *arguments, executor=workers))

    def close(self) -> Operation[None]:
        return _submit("close", self.path, self._file.close)

    def size(self) -> Operation[int]:
        return self._call("measure", lambda fd: os.fstat(fd).st_size)

    def resize(self, size: int) -> Operation[None]:
        return _submit("resize", self.path, lambda: self._file.truncate(size))

    def preallocate(self, size: int) -> Operation[None]:
        return self._call("preallocate", os.posix_fallocate, 0, size)

    def sync(self) -> Operation[None]:
        return self._call("sync", _sync)

    def drop_cache(self) -> Operation[None]:
        """Make the next read see what other nodes have synced."""
        return self._call("refresh", os.posix_fadvise, 0, 0, os.POSIX_FADV_DONTNEED)

    def write(self, data: memoryview, position: int) -> None:
        done = 0
        with _reported("write", self.path):
            while done < len(data):
                written = os.pwrite(self._fd, data[done:], position + done)
                if not written:
                    raise OSError(errno.EIO, "the device takes no more bytes")
                done += written

    def read(self, data: memoryview, position: int) -> int:
        """Returns the number of bytes, which is short only at the end of the file."""
        done = 0
        with _reported("read", self.path):
            while done < len(data) and (got := os.preadv(self._fd, [data[done:]], position + done)):
                done += got
        return done

    def transfer(
        self, origin: int, starts: memoryview, lengths: memoryview, data: memoryview, writing: bool
    ) -> int:
        """Write or read runs, whose bytes follow one another in `data`. Returns their number."""
        run = done = 0
        while run < len(starts):
            if run < len(starts) - 1:
                rest = starts[run:-1], lengths[run:-1], data[done:]
                runs, nbytes = transfer_runs(self._fd, origin, *rest, writing)
                run, done = run + runs, done + nbytes
            # The last run, or one that needs care: it is continued, or its error is raised.
            piece, position = data[done : done + lengths[run]], origin + starts[run]
            if writing:
                self.write(piece, position)
            elif (got := self.read(piece, position)) < len(piece):
                return done + got
            run, done = run + 1, done + len(piece)
        return done


def _sync(fd: int) -> None:
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno != errno.EINVAL:  # a device such as /dev/null has nothing to sync
            raise
