class Awaitable:
    """Gives `Request` its `__await__`."""
