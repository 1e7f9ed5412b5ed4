"""Objects to payloads and back. The rarer forms are left to `serializer`."""

cdef object pickle_settings = serializer.pickle
cdef dict pickle_fields = vars(pickle_settings)  # a look-up here is faster than an attribute
cdef object standard_loads = loads
cdef Py_ssize_t SMALLEST_OUT_OF_BAND = serializer.SMALLEST_OUT_OF_BAND

cdef enum:
    SMALL_PICKLE = 256  # bytes; after more, replace the memo, since a grown one is slow to clear


@cython.final
cdef class Output:
    """A pickler's file, and its buffer callback, which keeps the buffers that go out of band."""

    cdef object first
    cdef list others, large
    cdef bint saw_read_only

    def __call__(self, part):
        view = part.raw()
        self.saw_read_only |= view.readonly
        if view.nbytes < SMALLEST_OUT_OF_BAND:
            return True
        if self.large is None:
            self.large = []
        self.large.append(view)
        return False

    def write(self, piece, /):
        if type(piece) is not bytes:  # a user's bytearray, which the rest of the dump may change
            piece = bytes(piece)
        if self.first is None:
            self.first = piece
        elif self.others is None:
            self.others = [piece]
        else:
            self.others.append(piece)

    cdef bytes take(self):
        data = self.first if self.others is None else b"".join([self.first, *self.others])
        self.first = self.others = None
        return data


@cython.final
cdef class Encoder:
    """A pickler that is used again: to set one up takes as long as to pickle a few values."""

    cdef Output output
    cdef object pickler, dump, clear_memo

    def __init__(self, pickler_class):
        self.output = Output()
        self.pickler = pickler_class(self.output, 5, buffer_callback=self.output)
        self.dump, self.clear_memo = self.pickler.dump, self.pickler.clear_memo

    cpdef BufferDescriptor encode(self, obj, bint snapshot):
        cdef Output output = self.output
        self.dump(obj)
        data = output.take()
        if len(data) <= SMALL_PICKLE:
            self.clear_memo()
        else:
            self.pickler.memo = {}
        if output.saw_read_only:
            output.large = None
            data = serializer.dumps_as_writable(type(self.pickler), obj, output)
            output.saw_read_only = False
        if output.large is None:
            return bytes_desc(data)
        large, output.large = output.large, None
        cdef BufferDescriptor framed = joined_desc(serializer.frame([memoryview(data), *large]))
        if not snapshot:
            return framed
        cdef BufferDescriptor frozen = Block(framed.nbytes)
        copy(framed, frozen)
        return frozen


cdef list idle_encoders = []


cpdef BufferDescriptor encode(obj, bint snapshot):
    if pickle_fields["_is_standard"] is not True:
        return bytes_desc(pickle_settings.dumps(obj))
    # Pickling may run code that sends, here or on another thread, so an encoder is out of the list
    # while it works. One that fails is not put back, since its memo and output are half filled.
    cdef Encoder encoder
    with cython.critical_section(idle_encoders):
        encoder = idle_encoders.pop() if idle_encoders else None
    if encoder is None:
        encoder = Encoder(Pickler)
    payload = encoder.encode(obj, snapshot)
    idle_encoders.append(encoder)
    return payload


cpdef decode(BufferDescriptor payload):
    if payload is None or not payload.nbytes:
        return None
    if payload.nbytes < SMALLEST_OUT_OF_BAND and payload.dense:
        if pickle_fields["_loads"] is standard_loads:
            return standard_loads(payload)
        return pickle_settings._loads(PyBytes_FromStringAndSize(payload.base, payload.nbytes))
    view = memoryview(payload)
    return serializer.unframe(view) if serializer.is_framed(view) else pickle_settings._loads(view)
