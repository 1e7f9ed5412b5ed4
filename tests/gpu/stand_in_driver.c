/* A stand-in for libcuda.so.1, with two devices. It is as late and as strict as the driver may be:
 *
 * - Device pointers fault on the host.
 * - Nothing that is queued on a stream happens until somebody waits for it. A copy reads its source
 *   only then, so reusing pinned memory too early garbles it.
 * - A misuse ends the process. That includes a copy with pageable memory, which would not be
 *   asynchronous, and a blocking wait for a kernel, since the engine holds its mutex in those.
 *
 * With WITH_CUDA_H, it takes its signatures, constants and structs from NVIDIA's own header. The
 * functions named test_* play the part of an array library. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#ifdef WITH_CUDA_H
#include <cuda.h>
#else
#include "driver_types.h"
#endif

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s needs %s\n", __func__, #condition), abort()))

enum { DEVICES = 2, MAX_PITCH = 1 << 20, DEEPEST = 4 };
enum Kind { DEVICE, MANAGED, PINNED };

typedef struct Allocation {
    struct Allocation *next;
    char *address, *bytes; /* these differ for device memory */
    size_t size;
    enum Kind kind;
    int device;
} Allocation;

struct CUevent_st {
    int device;
    CUstream stream;
    long position;
};

typedef struct Work {
    struct Work *next;
    struct CUevent_st awaited;
    double ends_at; /* of a kernel */
    char *to, *from;
    size_t to_pitch, from_pitch, width, height;
} Work;

struct CUstream_st {
    int device;
    bool is_blocking;
    Work *first, *last;
    long queued, done;
};

static struct CUctx_st {
    int device;
    struct CUstream_st legacy;
} contexts[DEVICES] = {{0, {.device = 0}}, {1, {.device = 1}}};

struct {
    long pinned_bytes, streams, copies, largest_copy, most_queued, uploaded, downloaded;
} test_counts;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Allocation *allocations;
static bool is_initialised;
static __thread CUcontext stack[DEEPEST];
static __thread int depth;
static char failing_call[64];
static int calls_until_failure;

static void unlock(int *unused) { (void)unused, pthread_mutex_unlock(&mutex); }
#define LOCK __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&mutex)

/* The start of each of the driver's functions. */
#define BEGIN \
    LOCK; \
    REQUIRE(is_initialised); \
    if (!strcmp(failing_call, __func__) && --calls_until_failure == 0) \
    return CUDA_ERROR_ILLEGAL_ADDRESS

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static CUcontext current(void) { return REQUIRE(depth > 0), stack[depth - 1]; }

/* ---- Memory ---- */

static Allocation *allocate(size_t size, enum Kind kind, int device) {
    Allocation *made = malloc(sizeof *made);
    char *bytes = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *address =
        kind == DEVICE ? mmap(0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : bytes;
    REQUIRE(bytes != MAP_FAILED && address != MAP_FAILED);
    *made = (Allocation){allocations, address, bytes, size, kind, device};
    return allocations = made;
}

static Allocation *allocation_at(CUdeviceptr address) {
    Allocation *each = allocations;
    while (each && address - (CUdeviceptr)each->address >= each->size) each = each->next;
    return each;
}

static char *bytes_at(CUdeviceptr address, size_t size) {
    Allocation *known = allocation_at(address);
    REQUIRE(known && address + size <= (CUdeviceptr)known->address + known->size);
    REQUIRE(known->device == current()->device);
    return known->bytes + (address - (CUdeviceptr)known->address);
}

/* ---- Streams ---- */

static CUstream own_stream(CUstream stream) {
    if (!stream || stream == CU_STREAM_LEGACY) return &current()->legacy;
    return REQUIRE(stream->device == current()->device), stream;
}

static struct CUevent_st end_of(CUstream stream) {
    return (struct CUevent_st){stream->device, stream, stream->queued};
}

static void enqueue(CUstream stream, Work work) {
    if (stream->is_blocking && !work.awaited.stream) work.awaited = end_of(&current()->legacy);
    Work *added = memcpy(malloc(sizeof work), &work, sizeof work);
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added, stream->queued++;
}

/* False if a kernel ahead of the event is still running. */
static bool reach(struct CUevent_st event) {
    for (CUstream stream = event.stream; stream && stream->done < event.position; stream->done++) {
        Work *work = stream->first;
        if (!reach(work->awaited) || (work->ends_at && now() < work->ends_at)) return false;
        for (size_t row = 0; row < work->height; row++)
            memcpy(work->to + row * work->to_pitch, work->from + row * work->from_pitch,
                   work->width);
        stream->first = work->next;
        free(work);
    }
    return true;
}

static void raise_to(long *most, long value) { *most = value > *most ? value : *most; }

static CUresult copy(CUdeviceptr to, size_t to_pitch, CUdeviceptr from, size_t from_pitch,
                     size_t width, size_t height, CUstream stream) {
    Work work = {.to = bytes_at(to, (height - 1) * to_pitch + width),
                 .from = bytes_at(from, (height - 1) * from_pitch + width),
                 .to_pitch = to_pitch,
                 .from_pitch = from_pitch,
                 .width = width,
                 .height = height};
    enqueue(stream = own_stream(stream), work);
    test_counts.copies++;
    raise_to(&test_counts.largest_copy, width * height);
    raise_to(&test_counts.most_queued, stream->queued - stream->done);
    *(allocation_at(to)->kind == PINNED ? &test_counts.downloaded : &test_counts.uploaded) +=
        width * height;
    return 0;
}

/* ---- The driver API ---- */

CUresult cuInit(unsigned flags) { return REQUIRE(!flags), is_initialised = true, 0; }

CUresult cuGetErrorName(CUresult error, const char **name) {
    *name = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
    return !*name;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    BEGIN;
    *device = 100 + ordinal; /* a handle need not be the ordinal */
    return 0 <= ordinal && ordinal < DEVICES ? 0 : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    BEGIN;
    REQUIRE(attribute == CU_DEVICE_ATTRIBUTE_MAX_PITCH && device >= 100);
    return *value = MAX_PITCH, 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    BEGIN;
    return REQUIRE(device >= 100), *context = &contexts[device - 100], 0;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    BEGIN;
    return REQUIRE(depth < DEEPEST), stack[depth++] = context, 0;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) { return *context = current(), depth--, 0; }

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address) {
    BEGIN;
    Allocation *known = allocation_at(address);
    for (unsigned index = 0; index < count; index++) {
        int *value = values[index];
        if (attributes[index] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
            *value = !known ? 0 : known->kind == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        } else if (attributes[index] == CU_POINTER_ATTRIBUTE_IS_MANAGED) {
            *value = known && known->kind == MANAGED;
        } else {
            REQUIRE(attributes[index] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
            *value = known ? known->device : 0;
        }
    }
    return 0;
}

CUresult cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
    BEGIN;
    REQUIRE(!flags);
    test_counts.pinned_bytes += size;
    return *memory = allocate(size, PINNED, current()->device)->address, 0;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    BEGIN;
    return copy(to, 0, from, 0, size, 1, stream);
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *c, CUstream stream) {
    BEGIN;
    REQUIRE(c->srcMemoryType == CU_MEMORYTYPE_UNIFIED && c->dstMemoryType == CU_MEMORYTYPE_UNIFIED);
    REQUIRE(!c->srcXInBytes && !c->srcY && !c->dstXInBytes && !c->dstY);
    REQUIRE(c->WidthInBytes <= c->srcPitch && c->srcPitch <= MAX_PITCH);
    REQUIRE(c->WidthInBytes <= c->dstPitch && c->dstPitch <= MAX_PITCH);
    return copy(c->dstDevice, c->dstPitch, c->srcDevice, c->srcPitch, c->WidthInBytes, c->Height,
                stream);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    BEGIN;
    *stream = calloc(1, sizeof **stream), test_counts.streams++;
    (*stream)->device = current()->device, (*stream)->is_blocking = flags != CU_STREAM_NON_BLOCKING;
    return 0;
}

/* These two leave it in place for the work that is queued, and make any later use a misuse. */
CUresult cuStreamDestroy_v2(CUstream stream) { return stream->device = -1, 0; }
CUresult cuEventDestroy_v2(CUevent event) { return event->device = -1, 0; }

CUresult cuStreamSynchronize(CUstream stream) {
    BEGIN;
    bool waits_for_no_kernel = reach(end_of(own_stream(stream)));
    return REQUIRE(waits_for_no_kernel), 0;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    BEGIN;
    REQUIRE(flags == CU_EVENT_DISABLE_TIMING);
    *event = calloc(1, sizeof **event);
    return (*event)->device = current()->device, 0;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    BEGIN;
    REQUIRE(event->device == current()->device);
    return *event = end_of(own_stream(stream)), 0;
}

CUresult cuEventQuery(CUevent event) {
    BEGIN;
    return current(), reach(*event) ? 0 : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    BEGIN;
    bool waits_for_no_kernel = (current(), reach(*event));
    return REQUIRE(waits_for_no_kernel), 0;
}

/* ---- For the tests ---- */

/* Returns the address. `*bytes` is where a test can see the content as it is, with no wait. */
void *test_allocate(size_t size, enum Kind kind, int device, char **bytes) {
    LOCK;
    Allocation *made = allocate(size, kind, device);
    return *bytes = made->bytes, made->address;
}

CUstream test_new_stream(int device) {
    CUstream stream = calloc(1, sizeof *stream);
    return stream->device = device, stream;
}

int test_current_device(void) { return depth ? current()->device : -1; }

/* Queue a kernel that takes this long, and then copies between two places that `bytes` name. */
void test_launch(int device, CUstream stream, char *to, char *from, size_t size, double seconds) {
    LOCK;
    Work work = {.ends_at = now() + seconds, .to = to, .from = from, .width = size, .height = 1};
    enqueue(stream == CU_STREAM_LEGACY ? &contexts[device].legacy : stream, work);
}

void test_finish_kernels(int device) {
    LOCK;
    while (!reach(end_of(&contexts[device].legacy))) continue;
}

/* What `__dlpack__` does: the consumer's stream waits for the work that is on the producer's. */
void test_order(CUstream consumer, CUstream producer) {
    LOCK;
    enqueue(own_stream(consumer), (Work){.awaited = end_of(own_stream(producer))});
}

/* Make one call of this function fail, after `calls - 1` have worked. True if the last one did. */
bool test_fail(const char *name, int calls) {
    LOCK;
    bool has_failed = calls_until_failure <= 0;
    strcpy(failing_call, name), calls_until_failure = calls;
    return has_failed;
}
