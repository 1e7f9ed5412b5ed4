class Awaitable:
    """Gives `Request` its `__await__`, and the flag by which asyncio knows a future."""
