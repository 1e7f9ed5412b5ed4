"""The type maps of the named datatypes, for 64-bit Linux."""

from typing import Final, NamedTuple

from mpiaio._binding import TypeState, packed_int64s, struct_type
from mpiaio.datatypes import typereps
from mpiaio.datatypes.element_types import signature_of


class Scalar(NamedTuple):
    """The kind of value that an elementary type holds."""

    # As in NumPy: i, u, f, c, b (logical), S or U. Also bf (bfloat), q and cq (real and complex
    # binary128), and x (uninterpreted bytes).
    kind: str
    typechar: str
    typestr: str
    code: str  # what `tocode` gives


NULL_STATE: Final[TypeState] = TypeState(typereps.EMPTY)
NULL_STATE.name = "MPI_DATATYPE_NULL"

# Each row: a kind of value, its size, NumPy's letter for it, the types that `tocode` knows by that
# letter, and those that it knows by their size.
_SCALARS: Final = (
    ("x", 1, "B", "BYTE PACKED", ""),
    ("S", 1, "c", "CHAR CHARACTER", ""),
    ("U", 4, "U", "WCHAR", ""),
    ("b", 1, "?", "C_BOOL CXX_BOOL", "LOGICAL1"),
    ("b", 2, "h", "", "LOGICAL2"),
    ("b", 4, "i", "LOGICAL", "LOGICAL4"),
    ("b", 8, "l", "", "LOGICAL8"),
    ("b", 16, "V", "", "LOGICAL16"),
    ("i", 1, "b", "SIGNED_CHAR", "INT8_T INTEGER1"),
    ("i", 2, "h", "SHORT", "INT16_T INTEGER2"),
    ("i", 4, "i", "INT INTEGER", "INT32_T INTEGER4"),
    ("i", 8, "l", "LONG", "INT64_T INTEGER8"),
    ("i", 8, "q", "LONG_LONG", ""),
    ("i", 8, "p", "AINT OFFSET COUNT", ""),
    ("i", 16, "V", "", "INTEGER16"),
    ("u", 1, "B", "UNSIGNED_CHAR", "UINT8_T"),
    ("u", 2, "H", "UNSIGNED_SHORT", "UINT16_T"),
    ("u", 4, "I", "UNSIGNED", "UINT32_T"),
    ("u", 8, "L", "UNSIGNED_LONG", "UINT64_T"),
    ("u", 8, "Q", "UNSIGNED_LONG_LONG", ""),
    ("f", 2, "e", "", "FLOAT16_T REAL2"),
    ("f", 4, "f", "FLOAT REAL", "REAL4"),
    ("f", 8, "d", "DOUBLE DOUBLE_PRECISION", "REAL8"),
    ("f", 16, "g", "LONG_DOUBLE", "REAL16"),
    ("bf", 2, "V", "BFLOAT16_T", ""),
    ("c", 4, "E", "", "COMPLEX4"),
    ("c", 8, "F", "C_COMPLEX CXX_FLOAT_COMPLEX COMPLEX", "COMPLEX8"),
    ("c", 16, "D", "C_DOUBLE_COMPLEX CXX_DOUBLE_COMPLEX DOUBLE_COMPLEX", "COMPLEX16"),
    ("c", 32, "G", "C_LONG_DOUBLE_COMPLEX CXX_LONG_DOUBLE_COMPLEX", "COMPLEX32"),
)
_NARROWER_IN_EXTERNAL32: Final = {"LONG": 4, "UNSIGNED_LONG": 4, "WCHAR": 2}
_STANDARD_NAMES: Final = {"INT_INT": "MPI_2INT", "LONG_LONG": "MPI_LONG_LONG_INT"}
PAIR_VALUES: Final = ("SHORT", "INT", "LONG", "FLOAT", "DOUBLE", "LONG_DOUBLE")


def _scalar(name: str, kind: str, size: int, typechar: str, by_size: bool) -> TypeState:
    typestr = {"x": "u1", "U": "U1", "b": "b1" if size == 1 else f"i{size}"}.get(kind)
    typestr = typestr or f"{kind}{size}"
    state = TypeState(typereps.run(size), alignment=size // 2 if kind[0] == "c" else size)
    state.signature = 0 if kind == "x" else signature_of(typestr)
    if kind in ("bf", "q", "cq"):  # NumPy has no such type
        state.scalar = Scalar(kind, typechar, f"V{size}", "")
    else:
        state.scalar = Scalar(kind, typechar, typestr, typestr if by_size else typechar)
    state.element_count = 1
    state.external_size = _NARROWER_IN_EXTERNAL32.get(name, size)
    return state


def _named_states() -> dict[str, TypeState]:
    states = {
        name: _scalar(name, kind, size, typechar, by_size)
        for kind, size, typechar, lettered, sized in _SCALARS
        for by_size, names in ((False, lettered), (True, sized))
        for name in names.split()
    }
    for name in PAIR_VALUES:
        value, index = states[name], states["INT"]
        offset = max(value.typerep.size, index.alignment)
        states[f"{name}_INT"] = struct_type(1, packed_int64s((0, offset)), value, index)
    for name in ("INTEGER", "REAL", "DOUBLE_PRECISION"):  # Fortran's pairs
        value = states[name]
        states[f"2{name}"] = struct_type(1, packed_int64s((0, value.typerep.size)), value)
    states["LB"], states["UB"] = TypeState(typereps.EMPTY), TypeState(typereps.EMPTY)
    for name, state in states.items():
        state.name, state.element = _STANDARD_NAMES.get(name, f"MPI_{name}"), state
    return states


# By name in the MPI namespace.
NAMED: Final = _named_states()


def _binary128(name: str, kind: str) -> TypeState:
    state = _scalar(name, kind, NAMED[name].typerep.size, "V", False)
    state.name, state.element = NAMED[name].name, state
    return state


# What compiled code means by these two. In Python they are NumPy's long doubles, as in mpi4py.
BINARY128: Final[dict[str, TypeState]] = {
    "REAL16": _binary128("REAL16", "q"),
    "COMPLEX32": _binary128("COMPLEX32", "cq"),
}


def _codes(table: str) -> dict[str, TypeState]:
    entries = (entry.split("=") for entry in table.split())
    return {code: NAMED[name] for codes, name in entries for code in codes.split(",")}


# Type codes of C, of Fortran, and of NumPy and the buffer protocol.
C_CODES: Final[dict[str, TypeState]] = _codes(
    """?,b1=C_BOOL b=SIGNED_CHAR h=SHORT i=INT l=LONG q=LONG_LONG
    B=UNSIGNED_CHAR H=UNSIGNED_SHORT I=UNSIGNED L=UNSIGNED_LONG Q=UNSIGNED_LONG_LONG
    i1=INT8_T i2=INT16_T i4=INT32_T i8=INT64_T u1=UINT8_T u2=UINT16_T u4=UINT32_T u8=UINT64_T
    f2=FLOAT16_T f,f4=FLOAT d,f8=DOUBLE g,f16=LONG_DOUBLE
    F,c8=C_COMPLEX D,c16=C_DOUBLE_COMPLEX G,c32=C_LONG_DOUBLE_COMPLEX"""
)
FORTRAN_CODES: Final[dict[str, TypeState]] = _codes(
    """l=LOGICAL i=INTEGER r,s=REAL d=DOUBLE_PRECISION c=COMPLEX z=DOUBLE_COMPLEX
    l1=LOGICAL1 l2=LOGICAL2 l4=LOGICAL4 l8=LOGICAL8 l16=LOGICAL16
    i1=INTEGER1 i2=INTEGER2 i4=INTEGER4 i8=INTEGER8 i16=INTEGER16
    r2=REAL2 r4=REAL4 r8=REAL8 r16=REAL16 c4=COMPLEX4 c8=COMPLEX8 c16=COMPLEX16 c32=COMPLEX32"""
)
CODES: Final[dict[str, TypeState]] = C_CODES | _codes(
    """e=FLOAT16_T E,Ze,c4=COMPLEX4 Zf=C_COMPLEX Zd=C_DOUBLE_COMPLEX Zg=C_LONG_DOUBLE_COMPLEX
    i16=INTEGER16 n=COUNT p=AINT N,P=UNSIGNED_LONG M,M8,m,m8=INT64_T
    c,a,S,S1,s,1s=CHAR U,U1,w,1w=WCHAR u,1u=UINT16_T"""
)
