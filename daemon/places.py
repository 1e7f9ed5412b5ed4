"""Where a daemon lives: the runtime directory, its socket, and its lock.

The daemon called NAME listens at NAME.sock, and holds a lock on the directory NAME, in which its
clients' sockets and its published names are. Only the holder of that lock creates or removes
either, or a link that leads into the directory.
"""

import contextlib
import fcntl
import os
import socket
import stat
from collections.abc import Sequence

from mpiaiod import wire
from mpiaiod.wire import Refusal


def host_name() -> str:
    """What users call this node."""
    return os.environ.get("SLURMD_NODENAME") or os.uname().nodename


def _boot() -> str:
    """Tells one running kernel from another."""
    try:
        with open("/proc/sys/kernel/random/boot_id", "rb") as file:
            return file.read(8).decode()
    except FileNotFoundError:  # gVisor, whose /proc dates from the start of the sandbox
        return f"{os.stat('/proc').st_ctime_ns % 16**8:08x}"


def node_identity() -> str:
    """Equal for processes that can use each other's Unix sockets and shared memory."""
    # Containers share a boot, and several Slurm nodes can share a host name.
    names = {os.uname().nodename.partition(".")[0], host_name().partition(".")[0]}
    return "/".join([*sorted(names), _boot()])


def network_identity() -> int:
    """Equal for the processes of a node that have one network namespace."""
    status = os.stat("/proc/self/ns/net")
    # gVisor numbers each such link anew, so there the number tells nothing.
    is_unique = os.path.samestat(status, os.stat("/proc/thread-self/ns/net"))
    return status.st_ino if is_unique else 0


def directory_identity() -> bytes:
    """Equal for the processes of a node that have one runtime directory, and at one path."""
    status = os.stat(path := runtime_directory())
    return os.fsencode(f"{status.st_dev} {status.st_ino} {path}")


def divide_nodes(processes: Sequence[tuple[str, bytes]]) -> list[str]:
    """A node's identity for each process, from its `node_identity` and `directory_identity`.

    Containers with a private /tmp have the host's name and boot, but cannot use each other's
    sockets. So a node that has several runtime directories counts as one node for each.
    """
    directories: dict[str, set[bytes]] = {}
    for node, directory in processes:
        directories.setdefault(node, set()).add(directory)
    parts = {
        (node, directory): f"{node}-{os.urandom(4).hex()}" if len(found) > 1 else node
        for node, found in directories.items()
        for directory in found
    }
    return [parts[node, directory] for node, directory in processes]


def host_of(node: str) -> str:
    """What users call the node that has this identity."""
    return node.split("/")[-2]


def address_towards(address: str) -> str | None:
    """This node's address on the route to another. Nothing is sent."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((address, 9))
        return str(probe.getsockname()[0])
    return None


def runtime_directory() -> str:
    """This user's private directory, which is made if it is missing."""
    path = os.path.abspath(os.environ.get("MPIAIO_RUNTIME_DIR") or f"/tmp/mpiaio-{os.geteuid()}")
    advice = "set MPIAIO_RUNTIME_DIR to a private directory"
    try:
        os.makedirs(path, 0o700, exist_ok=True)
        entry, target = os.lstat(path), os.stat(path)
        for owner in (entry.st_uid, target.st_uid):
            if owner != os.geteuid():
                raise Refusal(f"the runtime directory {path} is owned by user {owner}: {advice}")
        mode = stat.S_IMODE(target.st_mode)
        if mode & 0o022:
            raise Refusal(
                f"the runtime directory {path} is writable by others (mode {mode:04o}): {advice}"
            )
        if mode != 0o700:
            os.chmod(path, 0o700)
    except OSError as error:
        raise Refusal(
            f"cannot use the runtime directory {path}: {error.strerror}: {advice}"
        ) from None
    return path


def _host_prefix() -> str:
    # The directory can be on a shared file system. Cut short, a name still fits sockaddr_un.
    return f"mpiaiod{wire.VERSION}-{os.uname().nodename.partition('.')[0][:32]}-"


def unmanaged_prefix(pid: int, rank: int) -> str:
    """How the names of an unmanaged process's socket files begin.

    The pid alone is not enough: it is 0 for all ranks in containers that have their own pids.
    """
    return f"pid-{pid}-{rank}-"


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def remove_starting_with(prefix: str) -> None:
    """Remove the files whose paths begin so."""
    directory, start = os.path.split(prefix)
    with contextlib.suppress(FileNotFoundError):
        for name in os.listdir(directory):
            if name.startswith(start):
                remove(os.path.join(directory, name))


class Place:
    """The files of one daemon."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.socket = directory + ".sock"

    @classmethod
    def named(cls, name: str) -> "Place":
        return cls(os.path.join(runtime_directory(), _host_prefix() + name))

    @classmethod
    def of_job(cls, job: str) -> "Place":
        """Where the ranks on this node meet, of a job that mpiaio-launch did not start."""
        node = os.environ.get("SLURMD_NODENAME", "")[-24:]  # several can share a host name
        return cls.named(f"{job}-{node}" if node else job)

    @classmethod
    def claim_new(cls) -> "tuple[Place, int]":
        """A place that nobody else uses, and its lock."""
        while True:
            place = cls.named(os.urandom(6).hex())
            if (lock := place.lock()) is not None:  # else a sweep found the directory first
                return place, lock

    @classmethod
    def all_in(cls, directory: str) -> "list[Place]":
        """This host's places in a runtime directory, whether or not their daemons run."""
        with os.scandir(directory) as entries:
            prefix = _host_prefix()
            return [cls(e.path) for e in entries if e.name.startswith(prefix) and e.is_dir()]

    def lock(self) -> int | None:
        """A descriptor that holds the lock, or None if someone else has it."""
        while True:
            with contextlib.suppress(FileExistsError):
                os.mkdir(self.directory, 0o700)
            try:
                fd = os.open(self.directory, os.O_RDONLY | os.O_DIRECTORY)
            except FileNotFoundError:
                continue
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(fd)
                return None
            if self.is_locked_by(fd):
                return fd
            os.close(fd)  # its last holder removed it meanwhile

    def is_locked_by(self, fd: int) -> bool:
        """False once the directory has been removed or replaced."""
        try:
            return os.path.samestat(os.fstat(fd), os.stat(self.directory))
        except FileNotFoundError:
            return False

    def clear(self) -> None:
        """With the lock: remove all but the sockets of processes that outlived the daemon."""
        remove(self.socket)
        runtime, own = os.path.split(self.directory)
        with os.scandir(runtime) as entries:
            for link in filter(os.DirEntry.is_symlink, entries):
                with contextlib.suppress(FileNotFoundError):  # another daemon's has just gone
                    if os.path.dirname(os.readlink(link)) == own:
                        os.unlink(link)
        for name in os.listdir(self.directory):
            if not (name.startswith("pid-") and os.path.exists(f"/proc/{name.split('-')[1]}")):
                remove(os.path.join(self.directory, name))

    def vacate(self, lock: int) -> None:
        """Remove everything, and give up the lock."""
        with contextlib.suppress(OSError):  # the directory is gone, or still in use
            if self.is_locked_by(lock):
                self.clear()
                os.rmdir(self.directory)
        os.close(lock)

    def sweep(self) -> bool:
        """Remove what a dead daemon left. False if the lock is held."""
        try:
            lock = self.lock()
        except FileNotFoundError:
            return True
        if lock is not None:
            self.vacate(lock)
        return lock is not None
