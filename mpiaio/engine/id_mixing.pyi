def derive_id(parent: int, *parts: object) -> int:
    """A non-zero 64-bit multiple of 16 that depends on nothing but the arguments.

    Parts are integers, strings, bytes, peers, and tuples of those. Any other counts by its `repr`.
    """
