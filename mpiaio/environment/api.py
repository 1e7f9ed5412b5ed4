"""The public names of start and end, inquiry, timers and sessions."""

from mpiaio._binding import Wtick, Wtime
from mpiaio.constants import (
    MAX_LIBRARY_VERSION_STRING,
    MAX_PROCESSOR_NAME,
    MAX_PSET_NAME_LEN,
    SUBVERSION,
    THREAD_FUNNELED,
    THREAD_MULTIPLE,
    THREAD_SERIALIZED,
    THREAD_SINGLE,
    VERSION,
)
from mpiaio.environment.inquiry import (
    Get_abi_fortran_info,
    Get_abi_info,
    Get_abi_version,
    Get_library_version,
    Get_processor_name,
    Get_version,
    Pcontrol,
    get_vendor,
)
from mpiaio.environment.lifecycle import (
    Finalize,
    Init,
    Init_thread,
    Is_finalized,
    Is_initialized,
    Is_thread_main,
    Query_thread,
)
from mpiaio.environment.session import SESSION_NULL, Session

__all__ = [
    "MAX_LIBRARY_VERSION_STRING",
    "MAX_PROCESSOR_NAME",
    "MAX_PSET_NAME_LEN",
    "SESSION_NULL",
    "SUBVERSION",
    "THREAD_FUNNELED",
    "THREAD_MULTIPLE",
    "THREAD_SERIALIZED",
    "THREAD_SINGLE",
    "VERSION",
    "Finalize",
    "Get_abi_fortran_info",
    "Get_abi_info",
    "Get_abi_version",
    "Get_library_version",
    "Get_processor_name",
    "Get_version",
    "Init",
    "Init_thread",
    "Is_finalized",
    "Is_initialized",
    "Is_thread_main",
    "Pcontrol",
    "Query_thread",
    "Session",
    "Wtick",
    "Wtime",
    "get_vendor",
]
