def is_on_nfs(file: int | bytes) -> bool:
    """Whether a descriptor's file, or a path's, is reached through the NFS client."""

def touch_access_time(fd: int) -> None:
    """Set a file's access time, if this user owns it, and leave its modification time."""

def fallocate(fd: int, size: int) -> None:
    """Reserve a file's first bytes. Unlike `os.posix_fallocate`, it is never emulated."""
