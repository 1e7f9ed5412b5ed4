"""Arrays that offer their memory through DLPack, such as PyTorch's and JAX's."""

# The structs of DLPack's ABI, as far as they are read.
cdef struct DLTensor:
    char* data
    int32_t device_type, device_id, ndim
    unsigned char code, bits
    unsigned short lanes
    int64_t* shape
    int64_t* strides  # in elements; NULL for C order
    uint64_t byte_offset

cdef struct DLManagedTensorVersioned:
    uint32_t major, minor
    void* manager_ctx
    void* deleter
    uint64_t flags
    DLTensor tensor

cdef enum:
    DLPACK_CPU = 1
    DLPACK_CUDA = 2
    DLPACK_CUDA_PINNED = 3
    DLPACK_ROCM = 10
    DLPACK_ROCM_PINNED = 11
    DLPACK_CUDA_MANAGED = 13
    DLPACK_ONE_API = 14

cdef enum:
    DLPACK_READ_ONLY = 1
    DLPACK_IS_COPIED = 2  # what is written to it never reaches the program's array

cdef extern from "Python.h":
    bint PyObject_HasAttr(object, object)  # unlike Cython's hasattr, it makes no exception

NARROW_FLOAT = "narrow float"  # the kind of float8, float6 and float4, in all variants
cdef dict DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 4: "bf", 5: "c", 6: "b"}
DLPACK_KINDS.update(dict.fromkeys(range(7, 18), NARROW_FLOAT))


cdef inline bint is_host_device(int device) noexcept:
    return device in (DLPACK_CPU, DLPACK_CUDA_PINNED, DLPACK_ROCM_PINNED)


cdef inline bint has_dlpack(data) noexcept:
    return PyObject_HasAttr(data, "__dlpack__") and PyObject_HasAttr(data, "__dlpack_device__")


@cython.final
@cython.no_gc
cdef class DLPackArray:
    cdef readonly object array, kind
    cdef readonly intptr_t address
    cdef readonly tuple shape, strides
    cdef readonly int64_t itemsize, nbytes
    cdef readonly bint readonly, on_device, in_autograd_graph
    cdef readonly bint is_cuda, is_produced
    cdef object exporter
    cdef object capsule  # left unconsumed, it keeps the memory alive

    def __dealloc__(self):
        # The array may be dropped while an exception propagates, which a capsule's destructor that
        # runs Python would clear. Cython saves the exception around this method.
        self.capsule = None

    @property
    def base(self):
        return getattr(self.array, "_base", getattr(self.array, "base", None))

    cpdef work_stream(self, stream):
        try:
            capsule = self.exporter.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
        except TypeError:  # an exporter from before DLPack 1.0
            capsule = self.exporter.__dlpack__(stream=stream)
        if self.capsule is None:
            self.capsule = capsule
        return stream

    cdef object detached(self, tensor):
        """A PyTorch tensor's values, as a tensor that PyTorch agrees to export.

        The new tensor also keeps the memory when the program assigns to `tensor.data`.
        """
        if tensor.is_conj() or tensor.is_neg():
            raise BufferError(
                "the tensor is a conjugated or negated view, so its memory does not hold its "
                "values: pass tensor.resolve_conj().resolve_neg()"
            )
        self.in_autograd_graph = self.readonly = tensor.grad_fn is not None
        return tensor.detach()

    cdef DLTensor* export(self, array) except NULL:
        cdef DLManagedTensorVersioned* managed
        cdef int device, index
        device, index = array.__dlpack_device__()
        self.exporter, self.on_device = array, not is_host_device(device)
        self.is_cuda = device in (DLPACK_CUDA, DLPACK_CUDA_MANAGED)
        if device == DLPACK_CUDA and cuda_trouble() is None:
            gpu_numbered(index).wait_for_producer(self)
            self.is_produced = True
        elif self.is_cuda:  # of managed memory, only the address will tell which device uses it
            self.work_stream(-1)  # which asks for no synchronisation
        elif device in (DLPACK_ROCM, DLPACK_ONE_API) or not self.on_device:
            self.work_stream(None)  # JAX would take -1 for a stream's address
        else:  # its capsule may hold a handle in place of an address
            raise BufferError(
                f"the {type(self.array).__name__} is on a device of DLPack type {device}, and only "
                "CUDA devices are supported: copy it to the host"
            )
        cdef void* unversioned = capsule_pointer(self.capsule, "dltensor")
        if unversioned != NULL:
            self.readonly |= refuses_writing(array)  # such a capsule, as JAX gives, has no flags
            return <DLTensor*>unversioned
        managed = <DLManagedTensorVersioned*>capsule_pointer(self.capsule, "dltensor_versioned")
        if managed == NULL:
            raise BufferError(
                f"__dlpack__ returned {self.capsule!r}, which is not an unused DLPack capsule"
            )
        if managed.major != 1:
            raise BufferError(f"the array uses DLPack version {managed.major}, and only 1 is known")
        self.readonly |= managed.flags & (DLPACK_READ_ONLY | DLPACK_IS_COPIED) != 0
        return &managed.tensor

    cdef int describe(self, DLTensor* tensor) except -1:
        cdef int axis
        if tensor.ndim < 0 or (tensor.ndim and tensor.shape == NULL):
            raise BufferError(f"the DLPack array has {tensor.ndim} axes, and no shape to match")
        self.itemsize = (tensor.bits * tensor.lanes + 7) // 8
        self.kind = DLPACK_KINDS.get(tensor.code)
        if tensor.lanes != 1 and self.kind is not NARROW_FLOAT:
            self.kind = "c" if self.kind == "f" and tensor.lanes == 2 else None
        self.shape = tuple([tensor.shape[axis] for axis in range(tensor.ndim)])
        cdef list strides = [0] * tensor.ndim
        self.nbytes = self.itemsize
        for axis in reversed(range(tensor.ndim)):
            if tensor.shape[axis] < 0:
                raise BufferError(f"the array's shape {self.shape} has a negative length")
            if tensor.strides == NULL:
                strides[axis] = self.nbytes
            elif tensor.shape[axis] > 1:  # any other stride is unused, and may be anything
                strides[axis] = checked_product(tensor.strides[axis], self.itemsize)
            self.nbytes = checked_product(self.nbytes, tensor.shape[axis])
        self.strides, self.address = tuple(strides), <intptr_t>tensor.data + tensor.byte_offset
        if tensor.data == NULL and self.nbytes:
            raise BufferError(f"the {type(self.array).__name__} has a shape, but no memory")
        return 0


cpdef DLPackArray dlpack_array(data):
    if type(data) is DLPackArray:
        return <DLPackArray>data
    if not has_dlpack(data):
        return None
    cdef DLPackArray found = DLPackArray.__new__(DLPackArray)
    found.array = data
    is_pytorch = PyObject_HasAttr(data, "is_neg")
    found.describe(found.export(found.detached(data) if is_pytorch else data))
    return found


cdef inline object exported_once(data):
    """What to parse in place of an object that has only DLPack, whose export is slow."""
    return data if PyObject_CheckBuffer(data) else dlpack_array(data) or data
