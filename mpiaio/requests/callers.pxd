cdef asyncio_module()
cdef running_loop()
cdef bint is_asyncio_tasks(module_globals) except -1
cdef asyncio_caller()
cdef frame_variable(frame, str name)
