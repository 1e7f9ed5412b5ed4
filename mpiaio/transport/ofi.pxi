"""libfabric's endpoint, and the links over it."""


@cython.final
cdef class FabricEndpoint:
    cdef core.Endpoint* endpoint  # NULL once it is closed
    cdef int opened_in  # the process

    def __cinit__(self):
        self.endpoint, self.opened_in = core.endpoint_new(), getpid()

    cdef core.Endpoint* checked(self) except NULL:
        if self.endpoint == NULL:
            raise OSError("the fabric's endpoint is closed")
        return self.endpoint

    cdef int check(self, bint has_succeeded) except -1:
        if not has_succeeded:
            raise OSError(os.fsdecode(self.endpoint.error))
        return 0

    def load(self, bytes library not None):
        self.check(core.endpoint_load(self.checked(), library))

    def find(self, str provider):
        cdef const char* name = NULL
        if provider is not None:
            name = PyUnicode_AsUTF8(provider)
        cdef core.Endpoint* endpoint = self.checked()
        cdef bint has_succeeded
        with nogil:  # it may take a second
            has_succeeded = core.endpoint_find(endpoint, name)
        self.check(has_succeeded)
        cdef core.FiInfo* device = endpoint.devices
        found = []
        while device != NULL:
            names = map(os.fsdecode, (device.fabric_attr.prov_name, device.domain_attr.name))
            found.append((*names, device.addr_format))
            device = device.next
        return found

    def open(self, int index):
        cdef core.FiInfo* device = self.checked().devices
        while device != NULL and index:
            device, index = device.next, index - 1
        if device == NULL:
            raise IndexError("there is no such device")
        self.check(core.endpoint_open(self.endpoint, device))
        return PyBytes_FromStringAndSize(self.endpoint.address, self.endpoint.address_size)

    @cython.critical_section
    def close(self):
        if self.endpoint != NULL:
            core.endpoint_free(self.endpoint, self.opened_in != getpid())
            self.endpoint = NULL


cdef class FabricLink(Link):
    def __cinit__(
        self, FabricEndpoint endpoint not None, int socket, bytes address not None, uint64_t token,
        bint opener,
    ):
        self.link = core.ofi_link_new(
            endpoint.checked(), socket, address, len(address), token, opener
        )
        self.attached_in = getpid()

    def prepare(self):
        self.prepared_by = engine
        if error := core.link_prepare(engine, self.link):
            raise OSError(error, os.strerror(error))
        dispatch(False)

    @cython.critical_section
    def is_reached(self):
        return self.link != NULL and core.ofi_link_is_reached(self.link)
