"""Small numbers that name element types, so that a receiver can check what the sender meant.

Types that hold the same values in the same bits, such as LONG and INT64_T, share a signature.
The numbers follow the constants in core/contents.h, which compares them.
"""

from typing import Final

_FIRST_TIME: Final = 32
_COMPLEX: Final = 0x80
# Elements that no datatype describes, such as float8. They compare like bytes, but do not reduce.
OPAQUE: Final = _COMPLEX

# By type string: the name of a datatype, and that of an array's type. They count from 1.
_SCALARS: Final = {
    "u1": ("MPI_UINT8_T", "uint8"),
    "S1": ("MPI_CHAR", "char"),
    "i1": ("MPI_INT8_T", "int8"),
    "i2": ("MPI_SHORT", "int16"),
    "i4": ("MPI_INT", "int32"),
    "i8": ("MPI_LONG", "int64"),
    "u2": ("MPI_UNSIGNED_SHORT", "uint16"),
    "u4": ("MPI_UNSIGNED", "uint32"),
    "u8": ("MPI_UNSIGNED_LONG", "uint64"),
    "i16": ("MPI_INTEGER16", "int128"),
    "bf2": ("MPI_BFLOAT16_T", "bfloat16"),
    "f2": ("MPI_FLOAT16_T", "float16"),
    "f4": ("MPI_FLOAT", "float32"),
    "f8": ("MPI_DOUBLE", "float64"),
    "f16": ("MPI_LONG_DOUBLE", "longdouble"),
    "b1": ("MPI_C_BOOL", "bool"),
    "U1": ("MPI_WCHAR", "str"),
    "q16": ("MPI_REAL16", "binary128"),
}
_COMPLEXES: Final = {
    "c4": ("f2", "MPI_COMPLEX4", "complex32"),
    "c8": ("f4", "MPI_C_FLOAT_COMPLEX", "complex64"),
    "c16": ("f8", "MPI_C_DOUBLE_COMPLEX", "complex128"),
    "c32": ("f16", "MPI_C_LONG_DOUBLE_COMPLEX", "clongdouble"),
    "cq32": ("q16", "MPI_COMPLEX32", "complex binary128"),
}
_OTHER_UNIT: Final = "another unit"
_TIMES: Final = {
    f"{code}[{unit}]": f"{name}[{unit}]"
    for code, name in (("M8", "datetime64"), ("m8", "timedelta64"))
    for unit in ("Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as", _OTHER_UNIT)
}

_SIGNATURES: Final = {typestr: number for number, typestr in enumerate(_SCALARS, 1)}
_SIGNATURES.update({c: _SIGNATURES[real] | _COMPLEX for c, (real, _, _) in _COMPLEXES.items()})
_SIGNATURES.update({typestr: number for number, typestr in enumerate(_TIMES, _FIRST_TIME)})
_TYPESTRS: Final = {number: typestr for typestr, number in _SIGNATURES.items()}

# The signatures of the datatypes with which programs count bytes: BYTE, CHAR and UNSIGNED_CHAR.
BYTE_LABELS: Final = (0, _SIGNATURES["S1"], _SIGNATURES["u1"])


def signature_of(typestr: str) -> int:
    """The units of time that are not listed, such as `10s`, count as one."""
    if typestr[0] in "Mm" and typestr not in _TIMES:
        typestr = f"{typestr[:2]}[{_OTHER_UNIT}]"
    return _SIGNATURES[typestr]


def typestr_of(signature: int) -> str:
    """NumPy's type string, such as `f8`. Empty for `OPAQUE`."""
    return _TYPESTRS.get(signature, "")


def width_of(signature: int) -> int:
    """The bytes in an element. 0 for `OPAQUE`."""
    typestr = typestr_of(signature)
    return 4 if typestr == "U1" else int(typestr.partition("[")[0].lstrip("iufqbcSMm") or 0)


def real_part(signature: int) -> int:
    return signature & ~_COMPLEX


def array_name(signature: int) -> str:
    """What NumPy calls the element type."""
    typestr = typestr_of(signature)
    names = _SCALARS.get(typestr) or _COMPLEXES.get(typestr)
    return names[-1] if names else _TIMES.get(typestr, "a type that MPI lacks")


def signature_name(signature: int) -> str:
    """The element of a datatype, in words for a message."""
    typestr = typestr_of(signature)
    names = _SCALARS.get(typestr) or _COMPLEXES.get(typestr)
    return f"{names[-2]} ({names[-1]})" if names else "untyped or mixed data"
