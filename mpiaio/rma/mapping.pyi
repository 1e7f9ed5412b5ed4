class FileMapping:
    """A file, mapped for as long as something refers to this."""

    address: int

    def __init__(self, fd: int, nbytes: int) -> None: ...

class Exporter:
    """A writable buffer. A subclass's `_export()` gives its address and length."""

    def __buffer__(self, flags: int, /) -> memoryview: ...
