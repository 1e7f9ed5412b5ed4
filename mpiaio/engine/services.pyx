"""Standing receives, for messages that the library answers without the program.

Compiled, so that a Ctrl-C cannot strike between taking a question and shielding its handler.
"""

from mpiaio.engine.channel cimport Channel
from mpiaio.engine.operation cimport Operation
from mpiaio.engine.shield cimport call_shielded


cdef class Service:
    cdef Channel channel
    cdef int tag
    cdef object handle
    cdef bint stopped
    cdef Operation receive

    def __init__(self, Channel channel not None, int tag, handle):
        self.channel, self.tag, self.handle = channel, tag, handle
        self._serve(None)

    def stop(self):
        self.stopped = True
        if self.receive is not None:
            self.receive.cancel()

    def _serve(self, Operation arrived):
        try:
            while arrived is None or arrived.done:
                # An error means that the sender died half way, which `failures.on_gone` reports.
                if arrived is not None and arrived.error is None and not arrived.cancelled:
                    call_shielded(self.handle, (arrived, arrived.result()))
                if self.stopped:
                    return
                arrived = self.receive = self.channel.recv_for_service(self.tag)
        except BaseException:  # the service goes on
            self._serve(None)
            raise
        arrived.notify(self._serve)
        if self.stopped:
            arrived.cancel()
