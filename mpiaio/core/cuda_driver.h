/* The part of NVIDIA's driver API that mpiaio uses. It is declared here so that the build needs no
 * CUDA toolkit, and libcuda.so.1 is loaded when the first GPU array is seen. */
#pragma once
#include "system.h"

typedef struct CudaContext CudaContext;
typedef struct CudaEvent CudaEvent;
typedef struct CudaStream CudaStream;

enum {
    CUDA_NOT_READY = 600,       /* CUDA_ERROR_NOT_READY */
    CUDA_INVALID_CONTEXT = 201, /* CUDA_ERROR_INVALID_CONTEXT */
    CUDA_MAX_PITCH = 11,        /* CU_DEVICE_ATTRIBUTE_MAX_PITCH */
    CUDA_MEMORY_TYPE = 2,       /* CU_POINTER_ATTRIBUTE_MEMORY_TYPE */
    CUDA_IS_MANAGED = 8,        /* CU_POINTER_ATTRIBUTE_IS_MANAGED */
    CUDA_DEVICE_ORDINAL = 9,    /* CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL */
    CUDA_HOST_MEMORY = 1,       /* CU_MEMORYTYPE_HOST */
    CUDA_UNIFIED_MEMORY = 4,    /* CU_MEMORYTYPE_UNIFIED */
    CUDA_NON_BLOCKING = 1,      /* CU_STREAM_NON_BLOCKING */
    CUDA_NO_TIMING = 2,         /* CU_EVENT_DISABLE_TIMING */
};

/* CUDA_MEMCPY2D. With CUDA_UNIFIED_MEMORY, `address` is that of any kind of memory. */
typedef struct CudaRows {
    struct CudaRowsSide {
        size_t x, y;
        int memory_type;
        const void *host;
        uint64_t address;
        void *array;
        size_t pitch;
    } source, target;
    size_t width, height;
} CudaRows;

/* The names are the library's symbols, which cuda.h hides behind macros without the "_v2". */
#define CUDA_FUNCTIONS(F) \
    F(cuInit, unsigned flags) \
    F(cuGetErrorName, int result, const char **name) \
    F(cuDeviceGet, int *device, int ordinal) \
    F(cuDeviceGetAttribute, int *value, int attribute, int device) \
    F(cuDevicePrimaryCtxRetain, CudaContext **context, int device) \
    F(cuCtxPushCurrent_v2, CudaContext *context) \
    F(cuCtxPopCurrent_v2, CudaContext **context) \
    F(cuPointerGetAttributes, unsigned count, int *attributes, void **values, uint64_t address) \
    F(cuMemHostAlloc, void **memory, size_t size, unsigned flags) \
    F(cuMemcpyAsync, uint64_t target, uint64_t source, size_t size, CudaStream *stream) \
    F(cuMemcpy2DAsync_v2, const CudaRows *rows, CudaStream *stream) \
    F(cuStreamCreate, CudaStream **stream, unsigned flags) \
    F(cuStreamDestroy_v2, CudaStream *stream) \
    F(cuStreamSynchronize, CudaStream *stream) \
    F(cuEventCreate, CudaEvent **event, unsigned flags) \
    F(cuEventDestroy_v2, CudaEvent *event) \
    F(cuEventRecord, CudaEvent *event, CudaStream *stream) \
    F(cuEventQuery, CudaEvent *event) \
    F(cuEventSynchronize, CudaEvent *event)

#define CUDA_DECLARE(name, ...) int (*name)(__VA_ARGS__);
extern struct CudaDriver {
    CUDA_FUNCTIONS(CUDA_DECLARE)
} cuda;

/* The first call that failed. `result` is 0 while none has. */
typedef struct CudaError {
    int result;
    const char *call;
} CudaError;

static inline bool cuda_note(CudaError *error, const char *call, int result) {
    if (result && !error->result) *error = (CudaError){result, call};
    return !result;
}

/* True if it succeeded. */
#define CUDA_CALL(error, name, ...) cuda_note(error, #name, cuda.name(__VA_ARGS__))

enum { CUDA_TEXT_SIZE = 160 };

/* NULL once the driver is loaded and initialised. Otherwise, why it cannot be. */
const char *cuda_load(void);
void cuda_describe(CudaError error, char text[CUDA_TEXT_SIZE]);

/* The ordinal of the device whose memory this is, or -1 if the driver does not know the address. */
int cuda_locate(uint64_t address, bool *host_can_address, CudaError *error);
