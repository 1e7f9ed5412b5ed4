from mpiaio.datatypes.region cimport Region


cpdef Region encode(obj, bint snapshot)
cpdef decode(Region payload)
