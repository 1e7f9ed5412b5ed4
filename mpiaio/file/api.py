"""The public names of MPI-IO."""

from mpiaio.constants import (
    DISP_CUR,
    DISPLACEMENT_CURRENT,
    MAX_DATAREP_STRING,
    MODE_APPEND,
    MODE_CREATE,
    MODE_DELETE_ON_CLOSE,
    MODE_EXCL,
    MODE_RDONLY,
    MODE_RDWR,
    MODE_SEQUENTIAL,
    MODE_UNIQUE_OPEN,
    MODE_WRONLY,
    SEEK_CUR,
    SEEK_END,
    SEEK_SET,
)
from mpiaio.file.file import FILE_NULL, File
from mpiaio.file.representations import Register_datarep

__all__ = [
    "DISPLACEMENT_CURRENT",
    "DISP_CUR",
    "FILE_NULL",
    "MAX_DATAREP_STRING",
    "MODE_APPEND",
    "MODE_CREATE",
    "MODE_DELETE_ON_CLOSE",
    "MODE_EXCL",
    "MODE_RDONLY",
    "MODE_RDWR",
    "MODE_SEQUENTIAL",
    "MODE_UNIQUE_OPEN",
    "MODE_WRONLY",
    "SEEK_CUR",
    "SEEK_END",
    "SEEK_SET",
    "File",
    "Register_datarep",
]
