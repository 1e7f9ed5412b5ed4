"""CUDA devices and their arrays: the wait for an array's producer. core/staging.c does the copies.

A call waits for the producer in the program's own thread, before the engine hears of the buffer.
Only that thread knows which stream is current.
"""


cdef extern from "<stdbool.h>":
    ctypedef bint cbool "bool"

cdef extern from "mpiaio/core/staging.h" nogil:
    ctypedef struct CudaError:
        int result
    ctypedef struct CudaStream
    ctypedef struct CudaEvent
    ctypedef struct CoreGpu "Gpu"

    enum: CUDA_NOT_READY, CUDA_NON_BLOCKING, CUDA_NO_TIMING, CUDA_TEXT_SIZE

    int cuStreamCreate "cuda.cuStreamCreate" (CudaStream**, unsigned flags)
    int cuEventCreate "cuda.cuEventCreate" (CudaEvent**, unsigned flags)
    int cuStreamDestroy "cuda.cuStreamDestroy_v2" (CudaStream*)
    int cuEventDestroy "cuda.cuEventDestroy_v2" (CudaEvent*)
    int cuEventRecord "cuda.cuEventRecord" (CudaEvent*, CudaStream*)
    int cuEventQuery "cuda.cuEventQuery" (CudaEvent*)

    const char* cuda_load()
    bint cuda_note(CudaError*, const char* call, int result)
    void cuda_describe(CudaError, char* text)
    int cuda_locate(uint64_t address, cbool* host_can_address, CudaError*)
    CoreGpu* gpu_open(int ordinal, CudaError*)
    bint gpu_enter(CoreGpu*, CudaError*)
    void gpu_leave()
    bint buffer_settle(const core.Buffer*)
    CudaError staging_error(const core.Buffer*)
    void staging_forget(core.DeviceArray*)

cdef extern from "<unistd.h>" nogil:
    int usleep(unsigned int microseconds)

cdef enum:  # in microseconds
    PRODUCER_SPIN = 100
    LONGEST_PRODUCER_SLEEP = 1000

cdef dict gpus = {}  # by ordinal
cdef object opening_gpu = RLock()


cdef int check_cuda(CudaError error) except -1:
    cdef char[CUDA_TEXT_SIZE] text
    if error.result:
        cuda_describe(error, text)
        raise errors.MPIError(errors.ERR_OTHER, (<char*>text).decode("utf-8", "replace"))
    return 0


cdef int check_cuda_call(const char* call, int result) except -1:
    cdef CudaError error
    error.result = 0
    cuda_note(&error, call, result)
    return check_cuda(error)


cdef inline int check_copies(const core.Buffer* buffer) except -1:
    """Raise if the buffer is on a GPU, and a copy to or from it has failed."""
    return 0 if buffer.device == NULL else check_cuda(staging_error(buffer))


cpdef str cuda_trouble():
    cdef const char* trouble
    with nogil:
        trouble = cuda_load()
    return None if trouble == NULL else trouble.decode("utf-8", "replace")


@cython.final
cdef class Marker:
    """A stream for a producer to order behind its own, and an event that marks a stream's end."""

    cdef CudaStream* stream
    cdef CudaEvent* event

    cdef int create(self) except -1:
        check_cuda_call("cuStreamCreate", cuStreamCreate(&self.stream, CUDA_NON_BLOCKING))
        return check_cuda_call("cuEventCreate", cuEventCreate(&self.event, CUDA_NO_TIMING))

    cdef void destroy(self) noexcept:
        """The driver does not wait in these, but frees each once its work is done."""
        if self.stream != NULL:
            cuStreamDestroy(self.stream)
        if self.event != NULL:
            cuEventDestroy(self.event)

    cdef int wait_for(self, CudaStream* stream) except -1:
        """It polls, because no signal would interrupt the driver's own waits."""
        cdef int64_t begun = core.nanoseconds(), waited = 0
        cdef int result
        with nogil:
            result = cuEventRecord(self.event, stream)
        check_cuda_call("cuEventRecord", result)
        while True:
            with nogil:
                while (result := cuEventQuery(self.event)) == CUDA_NOT_READY:
                    if (waited := (core.nanoseconds() - begun) // 1000) > PRODUCER_SPIN:
                        usleep(min(waited // 8, <int64_t>LONGEST_PRODUCER_SLEEP))
                        break
            if result != CUDA_NOT_READY:
                return check_cuda_call("cuEventQuery", result)
            PyErr_CheckSignals()


@cython.final
cdef class Gpu:
    cdef CoreGpu* core_gpu
    cdef list idle_markers  # each wait has its own, so that no thread waits for another's kernels

    cdef int wait_for_producer(self, array) except -1:
        """Wait for the work that an array's library has queued so far, as its `work_stream` says.

        CuPy and PyTorch take the current stream of the current device, which they read from the
        current context. So the array's context is current while they are asked.
        """
        cdef CudaError error
        cdef Marker marker = None
        error.result = 0
        gpu_enter(self.core_gpu, &error)
        check_cuda(error)
        try:
            with cython.critical_section(self):
                if self.idle_markers:
                    marker = self.idle_markers.pop()
            if marker is None:
                marker = Marker.__new__(Marker)
                marker.create()
            if (stream := array.work_stream(<uintptr_t>marker.stream)) is not None:
                marker.wait_for(<CudaStream*><uintptr_t>stream)
        except BaseException:
            if marker is not None:  # its stream would make the next call wait for these kernels too
                marker.destroy()
            raise
        finally:
            gpu_leave()
        self.idle_markers.append(marker)
        return 0


cdef Gpu gpu_numbered(int ordinal):
    """For a loaded driver."""
    cdef CudaError error
    cdef Gpu gpu
    error.result = 0
    with opening_gpu:
        if (gpu := gpus.get(ordinal)) is None:
            gpu = Gpu.__new__(Gpu)
            with nogil:
                gpu.core_gpu = gpu_open(ordinal, &error)
            check_cuda(error)
            gpu.idle_markers, gpus[ordinal] = [], gpu
    return gpu


@cython.final
@cython.no_gc
cdef class DeviceArray:
    cdef core.DeviceArray record
    cdef Gpu gpu
    cdef object array  # a DLPackArray or a CudaArray
    cdef readonly bint host_can_address

    def __dealloc__(self):
        staging_forget(&self.record)

    cpdef wait_for_producer(self):
        self.gpu.wait_for_producer(self.array)


def device_array(array):
    cdef CudaError error
    cdef cbool host_can_address = False
    error.result = 0
    if cuda_trouble() is not None:
        return None
    cdef int ordinal = cuda_locate(<uint64_t><intptr_t>array.address, &host_can_address, &error)
    check_cuda(error)
    if ordinal < 0:
        return None
    cdef DeviceArray found = DeviceArray.__new__(DeviceArray)
    found.gpu, found.array, found.host_can_address = gpu_numbered(ordinal), array, host_can_address
    found.record.gpu, found.record.owner = found.gpu.core_gpu, <void*>found
    return found


cdef inline DeviceArray device_array_of(const core.Buffer* buffer):
    return None if buffer.device == NULL else <DeviceArray>buffer.device.owner
