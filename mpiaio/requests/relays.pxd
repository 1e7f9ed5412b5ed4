from mpiaio.requests.state cimport RequestState

# Each `caller` is a frame that `asyncio_caller` gave.
cdef add_relayed_callback(loop, request, RequestState state, callback, context)
cdef bint hold_in_relay(request, RequestState state, caller) except -1
cdef bint needs_callback(RequestState state, caller) except -1
cdef await_through_relay(request, RequestState state, caller)
cdef note_cancelled_child(caller)
