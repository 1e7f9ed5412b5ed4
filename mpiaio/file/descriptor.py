"""The system calls on one file, with their errors as MPI's, and the threads that make them.

Calls that give an Operation go through aiofiles. The others block: they are for the workers.
"""

import contextlib
import errno
import fcntl
import mmap
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from pathlib import PurePath
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

import aiofiles
import aiofiles.os

from mpiaio import errors
from mpiaio._binding import Operation, fallocate, is_on_nfs, touch_access_time, transfer_runs
from mpiaio.engine import control_thread
from mpiaio.runtime import private_loop

P = ParamSpec("P")
T = TypeVar("T")

MOST_THREADS = 32
STAGE = 4 << 20  # the most bytes in one system call that does not use the program's buffer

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

_Job = tuple[Callable[[], Any], Callable[[Any], object], Callable[[BaseException], object]]


class Workers(Executor):
    """An executor for aiofiles, which the library's coroutines can use directly too.

    `ThreadPoolExecutor` refuses work once the interpreter begins to shut down, which is before the
    exit handlers that drain the writes. These threads serve until the process ends.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._add((partial(fn, *args, **kwargs), future.set_result, future.set_exception))
        return future

    def run(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Operation[T]:
        outcome: Operation[T] = Operation()
        self._add((partial(fn, *args, **kwargs), outcome.finish, outcome.fail))
        return outcome

    def _add(self, job: _Job) -> None:
        with self._lock:
            self._unfinished += 1
            control_thread.pending_work.add(self)  # a slow disk is no deadlock
            if self._threads < min(self._unfinished, MOST_THREADS):
                self._grow()
        self._jobs.put(job)

    def _grow(self) -> None:
        # If the system has no thread to spare, those that exist share the work.
        with contextlib.suppress(*([RuntimeError] if self._threads else [])):
            control_thread.start_thread(f"file-{self._threads}", self._serve)
            self._threads += 1

    def _serve(self) -> None:
        while True:
            self._do_next()

    def _do_next(self) -> None:
        work, succeed, fail = self._jobs.get()
        try:
            report = partial(succeed, work())
        except BaseException as error:
            report = partial(fail, error)
        del work  # whoever hears of the result may at once resize the buffer that it holds
        report()
        with self._lock:
            self._unfinished -= 1
            if not self._unfinished:
                control_thread.pending_work.discard(self)


workers = Workers()
os.register_at_fork(after_in_child=workers.reset)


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

    return private_loop.submit(run())


def _look_up_afresh(path: str) -> None:
    """On NFS, make a path lead where it does on the server.

    The client trusts its cached names for up to a minute. So it may miss a file that another node
    has created, or open the old file whose name the new one has taken. Opening a directory makes
    it check that directory's names (close-to-open consistency, in nfs(5)).
    """
    directories = PurePath(path).parents
    for directory in directories:
        with contextlib.suppress(OSError):  # it may be missing, or only seem so
            fd = os.open(directory, os.O_PATH)
            try:
                if not is_on_nfs(fd):
                    return
            finally:
                os.close(fd)
            break
    for directory in reversed(directories):
        with contextlib.suppress(OSError):  # the call that needs the path tells what is wrong
            os.close(os.open(directory, os.O_RDONLY | os.O_DIRECTORY))


def delete(path: str) -> Operation[None]:
    def remove() -> None:
        _look_up_afresh(path)
        os.remove(path)

    return _submit("delete", path, lambda: aiofiles.os.wrap(remove)(executor=workers))


def open_descriptor(
    path: str, flags: int, permissions: int, may_cache: bool
) -> "Operation[Descriptor]":
    """`may_cache` promises that no other node uses the file while it is open."""

    def opener(name: str, _: int) -> int:
        _look_up_afresh(name)
        return os.open(name, flags, permissions)

    def describe(file: Any) -> Descriptor:
        direct = not may_cache and is_on_nfs(file.fileno()) and os.path.isfile(file.fileno())
        return (DirectDescriptor if direct else Descriptor)(path, file)

    async def steps() -> Descriptor:
        mode = _MODES[flags & os.O_ACCMODE]
        file = await aiofiles.open(path, mode, buffering=0, opener=opener, executor=workers)
        try:
            opened: Descriptor = await aiofiles.os.wrap(describe)(file, executor=workers)
        except OSError:
            await file.close()
            raise
        return opened

    return _submit("open", path, steps)


class Descriptor:
    """This rank's opening of a file."""

    reads_in_place = True  # the system may be given the program's buffer to fill

    def __init__(self, path: str, file: Any) -> None:
        self.path, self._file = path, file
        self._fd: int = file.fileno()
        status = os.fstat(self._fd)
        self.identity = status.st_dev, status.st_ino
        self.first_size = status.st_size

    def _call(self, action: str, function: Callable[..., T], *arguments: int) -> Operation[T]:
        call = aiofiles.os.wrap(function)
        return _submit(action, self.path, lambda: call(*arguments, executor=workers))

    def close(self) -> Operation[None]:
        return _submit("close", self.path, self._file.close)

    def set_permissions(self, permissions: int) -> Operation[None]:
        return self._call("set the permissions of", os.fchmod, self._fd, permissions)

    def size(self) -> Operation[int]:
        return self._call("measure", self._size)

    def resize(self, size: int) -> Operation[None]:
        return self._call("resize", self._resize, size)

    def preallocate(self, size: int) -> Operation[None]:
        return self._call("preallocate", self._preallocate, size)

    def sync(self) -> Operation[None]:
        return self._call("sync", _sync, self._fd)

    def drop_cache(self) -> Operation[None]:
        """Make the next read see what other nodes have synced."""
        return self._call("refresh", os.posix_fadvise, self._fd, 0, 0, os.POSIX_FADV_DONTNEED)

    def _size(self) -> int:
        return os.fstat(self._fd).st_size

    def _resize(self, size: int) -> None:
        os.ftruncate(self._fd, size)

    def _preallocate(self, size: int) -> None:
        try:
            fallocate(self._fd, size)
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.ENOSYS):
                raise
            # Zeros go past the end alone. Filling a hole below it could undo a write that another
            # opening of the file makes at the same time.
            zeros = memoryview(bytes(min(size, STAGE)))
            for position in range(self._size(), size, STAGE):
                self.write(zeros[: size - position], position)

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
            if run < len(starts) - 1 and (writing or self.reads_in_place):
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


class DirectDescriptor(Descriptor):
    """A file on NFS, which bypasses the client's cache.

    The cache would widen a write to its whole page, and so overwrite what other nodes have put
    there (`nfs_can_extend_write` in Linux's fs/nfs/write.c). It also serves stale data and sizes.
    With `O_DIRECT` each call goes to the server with exactly its bytes, at any alignment
    (fs/nfs/direct.c). Byte-range locks would do too, but they take two more round trips, need a
    lock service, and would wait for the locks of other libraries, such as HDF5's.
    """

    reads_in_place = False

    def __init__(self, path: str, file: Any) -> None:
        super().__init__(path, file)
        if fcntl.fcntl(self._fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
            # While a client holds an NFSv4 delegation, it trusts its cached size. The server
            # recalls it for other clients' writes, but not for those through another mount of the
            # same kernel, as in a second container. Setting an attribute gives it back.
            touch_access_time(self._fd)
        fcntl.fcntl(self._fd, fcntl.F_SETFL, os.O_DIRECT)
        self.first_size = self._size()

    def _size(self) -> int:
        return os.lseek(self._fd, 0, os.SEEK_END)  # this asks the server, and fstat would not

    def _resize(self, size: int) -> None:
        self._size()  # the client drops a truncation to the size that it has cached
        super()._resize(size)

    def read(self, data: memoryview, position: int) -> int:
        # The bytes pass through shared memory, for two reasons. A reply that is short leaves its
        # padding in the buffer, past the end of the file. And a direct read into private memory
        # can end up in the child's copy of a page, if the program forks meanwhile (open(2)).
        done = 0
        with _reported("read", self.path):
            stage = memoryview(mmap.mmap(-1, min(len(data), STAGE) or 1))
        while room := stage[: len(data) - done]:
            got = super().read(room, position + done)
            data[done : done + got] = room[:got]
            done += got
            if got < len(room):
                break
        return done


def _sync(fd: int) -> None:
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno != errno.EINVAL:  # a device such as /dev/null has nothing to sync
            raise
