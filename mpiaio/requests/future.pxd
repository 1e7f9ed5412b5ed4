from mpiaio.requests.state cimport RequestState


cdef await_request(request, RequestState state)
cdef loop_for(RequestState state)
cdef bint future_done(RequestState state) except -1
cdef future_result(request, RequestState state)
cdef future_exception(request, RequestState state)
cdef future_add_callback(request, RequestState state, callback, context)
cdef Py_ssize_t future_remove_callback(RequestState state, callback) except -1
