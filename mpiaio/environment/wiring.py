"""Fills the table of upward calls, which `mpiaio.callbacks` declares."""

from mpiaio.callbacks import callbacks
from mpiaio.collectives import signatures
from mpiaio.datatypes import buffers, memory, predefined, type_checks
from mpiaio.requests import idleness
from mpiaio.runtime import process


def fill_callbacks() -> None:
    callbacks.parse_buffer = buffers.parse
    callbacks.buffer_formats = buffers.buffer_formats
    callbacks.byte_datatype = lambda: predefined.BYTE
    callbacks.wrap_buffer = memory.buffer
    callbacks.find_peer = lambda job, rank: process.connections().address_vector.find(job, rank)
    callbacks.connect = lambda peer: process.connections().dial(peer)
    callbacks.receives_stranded = idleness.watch_stranded_receives
    callbacks.calls_differ = signatures.calls_differ
    callbacks.contents_differ = type_checks.clash_error
    callbacks.wrong_reduction = type_checks.wrong_reduction
