"""The public names of point-to-point messages."""

from mpiaio.comm.probes import MESSAGE_NO_PROC, MESSAGE_NULL, Message
from mpiaio.comm.send_buffers import (
    Attach_buffer,
    Detach_buffer,
    Flush_buffer,
    Idetach_buffer,
    Iflush_buffer,
)
from mpiaio.constants import BSEND_OVERHEAD
from mpiaio.datatypes.serializer import Pickle, pickle

__all__ = [
    "BSEND_OVERHEAD",
    "MESSAGE_NO_PROC",
    "MESSAGE_NULL",
    "Attach_buffer",
    "Detach_buffer",
    "Flush_buffer",
    "Idetach_buffer",
    "Iflush_buffer",
    "Message",
    "Pickle",
    "pickle",
]
