"""The site's libpmix: finding it, and the few of its types and constants that mpiaio uses.

They are the same in versions 3 to 6, and tests/clusters checks them against pmix_common.h.
"""

import ctypes as c
import os

from mpiaiod.wire import Refusal

SETTING = "MPIAIO_LIBPMIX"
_NAME = "libpmix.so.2"

SUCCESS, ERR_NOT_FOUND = 0, -46
BOOL, UINT32, BYTE_OBJECT = 1, 14, 27  # of pmix_data_type_t
GLOBAL = 3  # of pmix_scope_t
RANK_WILDCARD = 2**32 - 2


class Proc(c.Structure):
    """pmix_proc_t."""

    _fields_ = (("nspace", c.c_char * 256), ("rank", c.c_uint32))


class ByteObject(c.Structure):
    """pmix_byte_object_t."""

    _fields_ = (("bytes", c.POINTER(c.c_char)), ("size", c.c_size_t))


class Data(c.Union):
    """The union in pmix_value_t, whose largest member has three pointers."""

    _fields_ = (
        ("flag", c.c_bool),
        ("uint32", c.c_uint32),
        ("bo", ByteObject),
        ("largest", c.c_void_p * 3),
    )


class Value(c.Structure):
    """pmix_value_t."""

    _fields_ = (("type", c.c_uint16), ("data", Data))


class Info(c.Structure):
    """pmix_info_t."""

    _fields_ = (("key", c.c_char * 512), ("flags", c.c_uint32), ("value", Value))


class PublishedData(c.Structure):
    """pmix_pdata_t."""

    _fields_ = (("proc", Proc), ("key", c.c_char * 512), ("value", Value))


_PROC, _VALUE, _INFOS = c.POINTER(Proc), c.POINTER(Value), (c.POINTER(Info), c.c_size_t)
_PARAMETERS = {
    "PMIx_Init": (_PROC, *_INFOS),
    "PMIx_Finalize": _INFOS,
    "PMIx_Abort": (c.c_int, c.c_char_p, _PROC, c.c_size_t),
    "PMIx_Put": (c.c_uint8, c.c_char_p, _VALUE),
    "PMIx_Commit": (),
    "PMIx_Fence": (_PROC, c.c_size_t, *_INFOS),
    "PMIx_Get": (_PROC, c.c_char_p, *_INFOS, c.POINTER(_VALUE)),
    "PMIx_Publish": _INFOS,
    "PMIx_Lookup": (c.POINTER(PublishedData), c.c_size_t, *_INFOS),
    "PMIx_Unpublish": (c.POINTER(c.c_char_p), *_INFOS),
    "PMIx_Error_string": (c.c_int,),
    "free": (c.c_void_p,),
}


def _path() -> str:
    """The user's choice, or else the launcher's own copy, or else the system's."""
    if path := os.environ.get(SETTING):
        return path
    if prefix := os.environ.get("PMIX_PREFIX"):
        for folder in ("lib/openmpi", "lib", "lib64"):
            if os.path.exists(path := os.path.join(prefix, folder, _NAME)):
                return path
    return _NAME


def load() -> c.CDLL:
    try:
        library = c.CDLL(_path())
        for name, parameters in _PARAMETERS.items():
            getattr(library, name).argtypes = parameters
    except (OSError, AttributeError) as error:
        raise Refusal(f"libpmix does not load ({error}): set {SETTING} to its path") from None
    library.PMIx_Error_string.restype = c.c_char_p
    return library


def flag(key: str) -> Info:
    """A directive that is true."""
    return Info(key.encode(), 0, Value(BOOL, Data(flag=True)))


def byte_object(content: bytes) -> Value:
    """It keeps a copy of the content alive."""
    copy = c.create_string_buffer(content, len(content))
    return Value(BYTE_OBJECT, Data(bo=ByteObject(copy, len(content))))
