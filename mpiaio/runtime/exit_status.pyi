def fail_after_shutdown() -> None:
    """Exit with status 1, once the other handlers have run and the program's files are flushed."""

def take_status_from(fd: int) -> None: ...
def watch_system_exit() -> None:
    """Begin to look out for the `SystemExit` that ends the program. Call it once."""

def is_exiting_with_failure() -> bool:
    """Whether the program has ended by a `SystemExit` that makes its status other than 0."""
