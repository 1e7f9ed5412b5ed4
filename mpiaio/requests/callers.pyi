from types import FrameType

def asyncio_caller() -> FrameType | None:
    """The frame that called into the library, if it is one of `asyncio.tasks`."""
