/* Buffers in GPU memory, whose bytes pass through pinned host memory. docs/design/gpu.md has more.
 *
 * Reads fetch ahead of the reader, and writes land after the call has returned. So whoever has read
 * or written such a buffer must call `staging_settle` before its outcome counts, and before anyone
 * else uses those bytes. Any thread may call these functions. They wait for copies, never for the
 * program's kernels: its work on the array must have ended before the first read or write. */
#pragma once
#include "buffer.h"
#include "cuda_driver.h"

typedef struct Gpu Gpu;

/* One array, as an argument of one call. It must outlive the buffers that name it. */
typedef struct DeviceArray {
    Gpu *gpu;
    void *owner;
    CudaError error;   /* once it is set, reads give zeros and writes are dropped */
    int pieces;        /* that it holds */
    int64_t last_copy; /* the number of the last one that was started for it */
} DeviceArray;

/* For a loaded driver. Call it once for each device: what it allocates is never freed. */
Gpu *gpu_open(int ordinal, CudaError *error);
/* Make its primary context the thread's current one, and restore the one before. */
bool gpu_enter(Gpu *gpu, CudaError *error);
void gpu_leave(void);

/* `position` counts packed bytes, and includes what the buffer skips. */
void staging_read(const Buffer *buffer, int64_t position, char *out, int64_t size);
void staging_write(const Buffer *buffer, int64_t position, const char *in, int64_t size);
/* Let all that was written land, and drop what was read ahead. False if a copy has failed. */
bool staging_settle(const Buffer *buffer);
CudaError staging_error(const Buffer *buffer);
/* The array is about to go, and an operation on it may have been abandoned. */
void staging_forget(DeviceArray *array);

static inline bool buffer_settle(const Buffer *buffer) {
    return !buffer->device || staging_settle(buffer);
}

static inline bool buffer_has_failed(const Buffer *buffer) {
    return buffer->device && staging_error(buffer).result;
}
