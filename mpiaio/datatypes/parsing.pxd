from mpiaio.datatypes.region cimport Region

cpdef Region region_of(object spec, bint writable)
cdef Region typed_buffer(object data, object given_count, object datatype, bint writable)
