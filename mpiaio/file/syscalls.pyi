def is_on_nfs(fd: int) -> bool:
    """Whether a file or directory is reached through the NFS client."""

def touch_access_time(fd: int) -> None:
    """Set a file's access time, if this user owns it, and leave its modification time."""

def fallocate(fd: int, size: int) -> None:
    """Reserve a file's first bytes. Unlike `os.posix_fallocate`, it is never emulated."""
