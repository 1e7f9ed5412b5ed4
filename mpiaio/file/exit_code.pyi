def watch() -> None:
    """Begin to look out for the `SystemExit` that ends the program. Call it once."""

def tells_of_failure() -> bool:
    """Whether the program has ended by a `SystemExit` that makes its status other than 0."""
