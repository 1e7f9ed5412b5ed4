class Endpoint:
    """Another process, or this one. There is one object for each, so compare by identity."""

    job: str
    rank: int  # in its job's COMM_WORLD
    node: str  # equal for processes that can share memory
    gone: bool  # it finished or died, and all that it sent has arrived
    died: bool
