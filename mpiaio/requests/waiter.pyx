"""A request's done-callbacks, each of which goes to the loop that added it."""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

from mpiaio.requests.callers cimport asyncio_caller, variable_of

import asyncio

from mpiaio.requests.loop_driver import driver_of


cdef object running_loop = asyncio._get_running_loop


cpdef loop_of(Ticket ticket):
    if (loop := running_loop()) is not None:
        return loop
    # `run_until_complete` names its loop only to `ensure_future`, which asks the request whether it
    # belongs there. The answer is kept for the callback that is added next.
    thread, caller = PyThread_get_thread_ident(), asyncio_caller()
    if caller is not None and caller.f_code.co_name.endswith("ensure_future"):
        loop = variable_of(caller, "loop")
    if loop is not None:
        if ticket.named_loops is None:
            ticket.named_loops = {}
        ticket.named_loops[thread] = loop
        return loop
    if ticket.named_loops is not None:
        loop = ticket.named_loops.get(thread)
    return asyncio.get_event_loop() if loop is None or loop.is_closed() else loop


def forget_named_loop(Ticket ticket):
    if ticket.named_loops is not None:
        ticket.named_loops.pop(PyThread_get_thread_ident(), None)


@cython.final
cdef class Waiter:
    """One done-callback of a request. Whoever takes it off the ticket's list delivers it."""

    def __init__(self, request, Ticket ticket, callback, context):
        self.request, self.ticket, self.callback, self.context = request, ticket, callback, context
        self.operation, self.loop = ticket.operation, loop_of(ticket)
        if ticket.waiters is None:
            ticket.waiters = []
        if self.operation is None or self.operation.done or ticket.retracted:
            self.loop.call_soon(self.deliver, ticket.retracted, context=context)
            return
        self.driver = driver_of(self.loop)
        ticket.waiters.append(self)
        self.driver.hold()
        self.operation.notify(self)
        if ticket.retracted:  # by another thread, before this waiter was on the list
            self()

    def __call__(self, operation=None, bint cancelled=False):
        """Wake the loop, from any thread."""
        if self.claim():
            self.on_loop((self.deliver, cancelled or self.ticket.retracted))

    cdef bint claim(self) except -1:
        try:
            self.ticket.waiters.remove(self)
        except ValueError:
            return False
        self.operation.forget(self)
        return True

    def withdraw(self):
        if not self.claim():
            return False
        self.on_loop((self.driver.release,))
        return True

    cdef on_loop(self, tuple call):
        if running_loop() is self.loop:
            self.loop.call_soon(*call, context=self.context)
            return
        try:
            self.loop.call_soon_threadsafe(*call, context=self.context)
        except RuntimeError:  # the loop is closed
            pass

    def deliver(self, bint cancelled):
        if self.driver is not None:
            self.driver.release()
        # Somebody may have awaited the request again since, but this callback is owed a cancel.
        self.ticket.showing_cancel = cancelled
        try:
            self.callback(self.request)
        finally:
            self.ticket.showing_cancel = False
