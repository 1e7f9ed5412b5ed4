def is_on_nfs(fd: int) -> bool:
    """Whether a file or directory is reached through the NFS client."""

def touch_access_time(fd: int) -> None:
    """Set a file's access time, if this user owns it, and leave its modification time."""

def fallocate(fd: int, size: int) -> None:
    """Reserve a file's first bytes. Unlike `os.posix_fallocate`, it is never emulated."""

def transfer_runs(
    fd: int, origin: int, starts: memoryview, lengths: memoryview, data: memoryview, writing: bool
) -> tuple[int, int]:
    """Read or write each run, at `origin` plus its start. `data` holds them one after another.

    It stops before the first run that fails or comes out short, and gives the runs and bytes done.
    """
