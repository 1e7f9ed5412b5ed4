from mpiaio.transport.link import Link

def memory_file(name: bytes) -> int: ...
def memory_size(capacity: int) -> int: ...

class SharedMemoryLink(Link):
    def __init__(
        self,
        memfd: int,
        capacity: int,
        opener: bool,
        foreground_bell: int,
        background_bell: int,
        pid: int,
    ) -> None: ...
