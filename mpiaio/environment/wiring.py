"""Fills the table of upward calls, which `mpiaio.callbacks` declares."""

from mpiaio.callbacks import callbacks
from mpiaio.datatypes import buffers, memory, predefined


def fill_callbacks() -> None:
    callbacks.parse_buffer = buffers.parse
    callbacks.buffer_formats = buffers.buffer_formats
    callbacks.byte_datatype = lambda: predefined.BYTE
    callbacks.wrap_buffer = memory.buffer
