class Exporter:
    """A writable buffer. A subclass's `_export()` gives its address and length."""

    def __buffer__(self, flags: int, /) -> memoryview: ...
