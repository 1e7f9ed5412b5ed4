"""The encoding of a control link that passes through ssh or srun."""

import binascii


class Armor:
    """Carries bytes as marked lines of base64.

    srun holds output back until a newline, and login scripts print among what ssh carries.
    """

    _MARK = b"@mpiaio@"

    def __init__(self) -> None:
        self._partial = bytearray()

    @classmethod
    def wrap(cls, data: bytes) -> bytes:
        return cls._MARK + binascii.b2a_base64(data)

    def unwrap(self, data: bytes) -> bytes:
        self._partial += data
        if b"\n" not in data:
            return b""
        *lines, self._partial = self._partial.split(b"\n")
        return b"".join(binascii.a2b_base64(line.partition(self._MARK)[2]) for line in lines)
