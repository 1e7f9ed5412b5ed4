"""The named datatypes."""

from mpiaio._binding import TypeState
from mpiaio.datatypes.datatype import Datatype
from mpiaio.datatypes.named import BINARY128, C_CODES, CODES, FORTRAN_CODES, NAMED, NULL_STATE


def _named(name: str) -> Datatype:
    datatype = Datatype._predefine(NAMED[name], name)
    NAMED[name].commit(datatype)
    return datatype


def _constants_of(codes: dict[str, TypeState]) -> dict[str, Datatype]:
    return {code: state.committed_type().datatype for code, state in codes.items()}


DATATYPE_NULL = Datatype._predefine(NULL_STATE, "DATATYPE_NULL")

BYTE: Datatype = _named("BYTE")
PACKED = _named("PACKED")
CHAR = _named("CHAR")
CHARACTER = _named("CHARACTER")
WCHAR = _named("WCHAR")
C_BOOL = _named("C_BOOL")
CXX_BOOL = _named("CXX_BOOL")
LOGICAL1 = _named("LOGICAL1")
LOGICAL2 = _named("LOGICAL2")
LOGICAL = _named("LOGICAL")
LOGICAL4 = _named("LOGICAL4")
LOGICAL8 = _named("LOGICAL8")
LOGICAL16 = _named("LOGICAL16")
SIGNED_CHAR = _named("SIGNED_CHAR")
INT8_T = _named("INT8_T")
INTEGER1 = _named("INTEGER1")
SHORT = _named("SHORT")
INT16_T = _named("INT16_T")
INTEGER2 = _named("INTEGER2")
INT = _named("INT")
INTEGER = _named("INTEGER")
INT32_T = _named("INT32_T")
INTEGER4 = _named("INTEGER4")
LONG = _named("LONG")
INT64_T = _named("INT64_T")
INTEGER8 = _named("INTEGER8")
LONG_LONG = _named("LONG_LONG")
AINT = _named("AINT")
OFFSET = _named("OFFSET")
COUNT = _named("COUNT")
INTEGER16 = _named("INTEGER16")
UNSIGNED_CHAR = _named("UNSIGNED_CHAR")
UINT8_T = _named("UINT8_T")
UNSIGNED_SHORT = _named("UNSIGNED_SHORT")
UINT16_T = _named("UINT16_T")
UNSIGNED = _named("UNSIGNED")
UINT32_T = _named("UINT32_T")
UNSIGNED_LONG = _named("UNSIGNED_LONG")
UINT64_T = _named("UINT64_T")
UNSIGNED_LONG_LONG = _named("UNSIGNED_LONG_LONG")
FLOAT16_T = _named("FLOAT16_T")
REAL2 = _named("REAL2")
FLOAT = _named("FLOAT")
REAL = _named("REAL")
REAL4 = _named("REAL4")
DOUBLE = _named("DOUBLE")
DOUBLE_PRECISION = _named("DOUBLE_PRECISION")
REAL8 = _named("REAL8")
LONG_DOUBLE = _named("LONG_DOUBLE")
REAL16 = _named("REAL16")
BFLOAT16_T = _named("BFLOAT16_T")
COMPLEX4 = _named("COMPLEX4")
C_COMPLEX = _named("C_COMPLEX")
CXX_FLOAT_COMPLEX = _named("CXX_FLOAT_COMPLEX")
COMPLEX = _named("COMPLEX")
COMPLEX8 = _named("COMPLEX8")
C_DOUBLE_COMPLEX = _named("C_DOUBLE_COMPLEX")
CXX_DOUBLE_COMPLEX = _named("CXX_DOUBLE_COMPLEX")
DOUBLE_COMPLEX = _named("DOUBLE_COMPLEX")
COMPLEX16 = _named("COMPLEX16")
C_LONG_DOUBLE_COMPLEX = _named("C_LONG_DOUBLE_COMPLEX")
CXX_LONG_DOUBLE_COMPLEX = _named("CXX_LONG_DOUBLE_COMPLEX")
COMPLEX32 = _named("COMPLEX32")
SHORT_INT = _named("SHORT_INT")
INT_INT = _named("INT_INT")
LONG_INT = _named("LONG_INT")
FLOAT_INT = _named("FLOAT_INT")
DOUBLE_INT = _named("DOUBLE_INT")
LONG_DOUBLE_INT = _named("LONG_DOUBLE_INT")

for _name in ("2INTEGER", "2REAL", "2DOUBLE_PRECISION", "LB", "UB"):  # mpi4py has none of these
    _named(_name)
for _state in BINARY128.values():
    _state.commit(Datatype._wrap(_state))

FLOAT32_T = FLOAT
FLOAT64_T = DOUBLE
C_FLOAT_COMPLEX = C_COMPLEX
TWOINT = INT_INT
UNSIGNED_INT = UNSIGNED
SIGNED_SHORT = SHORT
SIGNED_INT = INT
SIGNED_LONG = LONG
SIGNED_LONG_LONG = LONG_LONG
BOOL = C_BOOL
SINT8_T = INT8_T
SINT16_T = INT16_T
SINT32_T = INT32_T
SINT64_T = INT64_T
F_BOOL = LOGICAL
F_INT = INTEGER
F_FLOAT = REAL
F_DOUBLE = DOUBLE_PRECISION
F_COMPLEX = COMPLEX
F_FLOAT_COMPLEX = COMPLEX
F_DOUBLE_COMPLEX = DOUBLE_COMPLEX

_typedict = _constants_of(CODES)
_typedict_c = _constants_of(C_CODES)
_typedict_f = _constants_of(FORTRAN_CODES)
