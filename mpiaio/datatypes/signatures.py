"""Small numbers that name element types, so that a receiver can check what the sender meant.

Types that hold the same values in the same bits, such as LONG and INT64_T, share a signature.
"""

from typing import Final

# By type string. A signature is a position in this table, counted from 1, so only append.
_NAMES: Final = {
    "i1": "MPI_INT8_T (int8)",
    "i2": "MPI_SHORT (int16)",
    "i4": "MPI_INT (int32)",
    "i8": "MPI_LONG (int64)",
    "i16": "MPI_INTEGER16",
    "u1": "MPI_UINT8_T (uint8)",
    "u2": "MPI_UNSIGNED_SHORT (uint16)",
    "u4": "MPI_UNSIGNED (uint32)",
    "u8": "MPI_UNSIGNED_LONG (uint64)",
    "f2": "MPI_FLOAT16_T (float16)",
    "f4": "MPI_FLOAT (float32)",
    "f8": "MPI_DOUBLE (float64)",
    "f16": "MPI_LONG_DOUBLE (longdouble)",
    "bf2": "MPI_BFLOAT16_T",
    "c4": "MPI_COMPLEX4",
    "c8": "MPI_C_FLOAT_COMPLEX (complex64)",
    "c16": "MPI_C_DOUBLE_COMPLEX (complex128)",
    "c32": "MPI_C_LONG_DOUBLE_COMPLEX (clongdouble)",
    "b1": "MPI_C_BOOL (bool)",
    "S1": "MPI_CHAR",
    "U1": "MPI_WCHAR",
}
_SIGNATURES: Final = {typestr: number for number, typestr in enumerate(_NAMES, 1)}


def signature_of(typestr: str) -> int:
    return _SIGNATURES[typestr]


def signature_name(signature: int) -> str:
    """The element type that a Region's signature stands for, in words for a message."""
    if 0 < signature <= len(_NAMES):
        return list(_NAMES.values())[signature - 1]
    return "untyped or mixed data"
