def fail_after_shutdown() -> None:
    """Exit with status 1, once the other handlers have run and the program's files are flushed."""

def take_status_from(fd: int) -> None: ...
