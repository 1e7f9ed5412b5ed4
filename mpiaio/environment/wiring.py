"""Gives the lower layers their upward calls: those of `mpiaio.callbacks`, and those at exit."""

from mpiaio.callbacks import callbacks
from mpiaio.collectives import signatures
from mpiaio.comm.comm import COMM_SELF
from mpiaio.datatypes import buffers, memory, predefined, reduction, sentinels, type_checks
from mpiaio.datatypes.serializer import pickle
from mpiaio.file.representations import release_datareps
from mpiaio.objects.attributes import release_attributes
from mpiaio.objects.errhandler import release_errhandlers
from mpiaio.objects.handle import release_pinned
from mpiaio.requests import local_quiescence, status
from mpiaio.runtime import process, reported_ends


def fill_callbacks() -> None:
    callbacks.as_datatype = buffers.as_datatype
    callbacks.expose_argument = buffers.expose_argument
    callbacks.type_for = buffers.type_for
    callbacks.check_labels = buffers.check_labels
    callbacks.buffer_formats = buffers.buffer_formats
    callbacks.byte_datatype = lambda: predefined.BYTE
    callbacks.wrap_buffer = memory.buffer
    callbacks.status_class = status.Status
    callbacks.in_place = sentinels.IN_PLACE
    callbacks.bottom = sentinels.BOTTOM
    callbacks.reduction_on = reduction.reduction_on
    callbacks.check_operand = reduction.check_operand
    callbacks.check_copy = type_checks.check_copy
    callbacks.check_fortran_blocks = type_checks.check_fortran_blocks
    callbacks.describe_contents = type_checks.describe
    callbacks.deliver_error = reported_ends.deliver_error
    callbacks.comm_self = COMM_SELF
    callbacks.abort = process.abort
    callbacks.find_peer = lambda job, rank: process.connections().address_vector.find(job, rank)
    callbacks.connect = lambda peer: process.connections().dial(peer)
    callbacks.receives_stranded = local_quiescence.watch_stranded_receives
    callbacks.calls_differ = signatures.calls_differ
    callbacks.contents_differ = type_checks.clash_error
    callbacks.wrong_reduction = type_checks.wrong_reduction
    process.release_at_exit(_release_registrations)


def _release_registrations() -> None:
    release_attributes()
    release_errhandlers()
    release_datareps()
    release_pinned()
    pickle.__init__()  # type: ignore[misc]
