"""Links of each transport, for the connector to make and to attach to a peer."""


cdef extern from "<sys/syscall.h>":
    enum: SYS_memfd_create

cdef extern from "<linux/memfd.h>":
    enum: MFD_CLOEXEC


cdef core.Engine* new_engine() except NULL:
    cdef const core.TransportTable* tables[4]
    tables[:] = [
        &core.SELF_TRANSPORT, &core.SHARED_MEMORY_TRANSPORT, &core.TCP_TRANSPORT,
        &core.OFI_TRANSPORT,
    ]
    cdef core.Engine* made = core.engine_new(tables, 4)
    if made == NULL:
        PyErr_SetFromErrno(OSError)
    return made


cdef class Link:
    cdef core.Link* link  # NULL once it is closed
    cdef core.Engine* engine  # while it is attached
    cdef core.Engine* prepared_by  # if its transport has it before it is attached
    cdef int attached_in  # the process
    cdef readonly bint was_altered
    cdef public str trouble

    @cython.critical_section
    def in_transit(self):
        return 0 if self.engine == NULL else core.link_unacknowledged(self.engine, self.link)

    @cython.critical_section
    def close(self):
        if self.link != NULL and (self.engine == NULL or self.attached_in != getpid()):
            self.was_altered = self.link.was_altered
            if self.prepared_by != NULL and self.attached_in == getpid():
                core.link_take_back(self.prepared_by, self.link)
            if self.link.trouble != NULL and self.trouble is None:
                self.trouble = self.link.trouble.decode("utf-8", "replace")
            self.link.table.free_link(self.link)
            self.link, self.engine = NULL, NULL

    def __dealloc__(self):
        if self.link != NULL:
            self.link.table.free_link(self.link)


cdef class SelfLink(Link):
    def __cinit__(self):
        self.link = core.self_link_new()


cdef class SharedMemoryLink(Link):
    def __cinit__(
        self, int memfd, uint32_t capacity, bint opener, int program_socket, int thread_socket,
        int pid,
    ):
        self.link = core.shared_memory_link_new(
            memfd, capacity, opener, program_socket, thread_socket, pid
        )
        if self.link == NULL:
            PyErr_SetFromErrno(OSError)


cdef class TcpLink(Link):
    def __cinit__(self, int socket, Tls tls):
        self.link = core.tcp_link_new(socket, NULL if tls is None else tls.take())


def memory_file(bytes name not None):
    cdef long descriptor = syscall(SYS_memfd_create, <const char*>name, MFD_CLOEXEC)
    if descriptor < 0:
        PyErr_SetFromErrno(OSError)
    return descriptor


def memory_size(uint32_t capacity):
    return core.shared_memory_size(capacity)
