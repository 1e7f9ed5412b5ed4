"""TLS for a stream, which a TCP link can take over."""


cdef extern from "mpiaio/transport/tls.h":
    enum: TLS_KEY_BYTES, TLS_LARGEST_FLIGHT
    int64_t TLS_ROOM(int64_t size)

    const char* tls_load(const char* library)
    core.Tls* tls_new(bint is_server, const unsigned char* key)
    void tls_free(core.Tls*)
    void tls_feed(core.Tls*, const char* ciphertext, int64_t size)
    int64_t tls_wanted(const core.Tls*)
    int tls_handshake(core.Tls*, char* out, int64_t* out_size)
    int64_t tls_decrypt(core.Tls*, char* into, int64_t size)
    int64_t tls_encrypt(core.Tls*, const char* data, int64_t size, char* out)

cdef extern from "<errno.h>":
    enum: EBADMSG


def load_openssl(bytes library not None):
    cdef const char* error = tls_load(library)
    return None if error == NULL else os.fsdecode(error)


cdef int64_t verified(int64_t result) except -1:
    if result < 0:
        raise OSError(EBADMSG, "TLS has found bytes that the other end did not send")
    return result


@cython.final
cdef class Tls:
    cdef core.Tls* tls  # NULL once a link has it
    cdef bytes fed  # which `tls` reads

    def __cinit__(self, bint is_server, bytes key not None):
        assert len(key) == TLS_KEY_BYTES
        self.tls = tls_new(is_server, key)
        if self.tls == NULL:
            raise MemoryError()

    def __dealloc__(self):
        tls_free(self.tls)

    cdef core.Tls* take(self) noexcept:
        cdef core.Tls* taken = self.tls
        self.tls = NULL
        return taken

    @property
    def wanted(self):
        return tls_wanted(self.tls)

    def feed(self, bytes ciphertext not None):
        self.fed = ciphertext
        tls_feed(self.tls, ciphertext, len(ciphertext))

    def handshake(self):
        cdef char[TLS_LARGEST_FLIGHT] flight
        cdef int64_t size
        cdef int outcome = tls_handshake(self.tls, flight, &size)
        if outcome < 0:
            cause = "its bytes were changed on the way, or OpenSSL's configuration forbids it"
            raise OSError(EBADMSG, f"TLS's handshake has failed: {cause}")
        return outcome > 0, flight[:size]

    def decrypt(self, int64_t size):
        cdef bytes into = PyBytes_FromStringAndSize(NULL, size)
        return into[:verified(tls_decrypt(self.tls, into, size))]

    def encrypt(self, bytes data not None):
        cdef bytes out = PyBytes_FromStringAndSize(NULL, TLS_ROOM(len(data)))
        return out[:verified(tls_encrypt(self.tls, data, len(data), out))]
