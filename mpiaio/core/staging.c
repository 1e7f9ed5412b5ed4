#include "staging.h"

#include <unistd.h>

#include "mutex.h"

enum {
    PIECE_BYTES = 256 << 10,
    PIECES = 64,
    READ_AHEAD = 3, /* pieces beyond the one that is being read */
    /* So many pieces are never held from one call to the next. A transfer that finds no others
     * copies just the bytes of each call through these, so none ever waits for another's end. */
    RESERVED = 8,
};

/* Pinned memory for some consecutive packed bytes of a buffer. */
typedef struct Piece {
    Node node;
    char *bytes;
    CudaEvent *event; /* follows its last copy */
    int64_t copy;     /* the number of that copy */

    /* While it is held. */
    bool is_upload;
    DeviceArray *array;
    char *base;
    const Typerep *typerep;
    int64_t start, end;
} Piece;

struct Gpu {
    Mutex mutex; /* for the pieces, and the arrays of this device. It is taken after an engine's */
    pid_t process;
    CudaContext *context;
    CudaStream *stream; /* it has only copies, which end in the order of their numbers */
    int64_t copies_started, copies_ended;
    int max_pitch;
    List held, free; /* the first free piece has been free the longest */
    int held_count;
    Piece pieces[PIECES];
};

/* ---- Devices ---- */

bool gpu_enter(Gpu *gpu, CudaError *error) {
    return CUDA_CALL(error, cuCtxPushCurrent_v2, gpu->context);
}

void gpu_leave(void) { cuda.cuCtxPopCurrent_v2(&(CudaContext *){NULL}); }

/* All at once, because pinning memory is slow and may wait for the device. */
static bool allocate_pieces(Gpu *gpu, CudaError *error) {
    void *memory;
    if (!CUDA_CALL(error, cuMemHostAlloc, &memory, (size_t)PIECES * PIECE_BYTES, 0)) return false;
    for (int index = 0; index < PIECES; index++) {
        Piece *piece = &gpu->pieces[index];
        if (!CUDA_CALL(error, cuEventCreate, &piece->event, CUDA_NO_TIMING)) return false;
        piece->bytes = (char *)memory + (size_t)index * PIECE_BYTES;
        list_append(&gpu->free, &piece->node);
    }
    return true;
}

Gpu *gpu_open(int ordinal, CudaError *error) {
    Gpu *gpu = allocate_record(sizeof(Gpu));
    gpu->process = getpid();
    int device;
    if (CUDA_CALL(error, cuDeviceGet, &device, ordinal) &&
        CUDA_CALL(error, cuDeviceGetAttribute, &gpu->max_pitch, CUDA_MAX_PITCH, device) &&
        CUDA_CALL(error, cuDevicePrimaryCtxRetain, &gpu->context, device) &&
        gpu_enter(gpu, error)) {
        /* An ordinary stream would wait for all kernels of the legacy default stream. */
        bool is_open = allocate_pieces(gpu, error) &&
                       CUDA_CALL(error, cuStreamCreate, &gpu->stream, CUDA_NON_BLOCKING);
        gpu_leave();
        if (is_open) return gpu;
    }
    free(gpu);
    return NULL;
}

/* ---- Copies ---- */

/* Runs of one width at one distance, which the driver copies in one call. */
typedef struct Rows {
    int64_t displacement, width, pitch, count;
} Rows;

/* Up to `end`, with the runs that touch it. */
static Run whole_run_at(const Typerep *typerep, int64_t position, int64_t end) {
    Run run = typerep_run_at(typerep, position);
    while (run.size < end - position) {
        Run next = typerep_run_at(typerep, position + run.size);
        if (next.displacement != run.displacement + run.size) return run;
        run.size += smaller(next.size, PIECE_BYTES);
    }
    return (Run){run.displacement, end - position};
}

static Rows rows_at(const Piece *piece, int64_t position) {
    Run run = whole_run_at(piece->typerep, position, piece->end);
    Rows rows = {run.displacement, run.size, 0, 1};
    for (; (position += rows.width) < piece->end; rows.count++) {
        Run next = whole_run_at(piece->typerep, position, piece->end);
        int64_t pitch = next.displacement - run.displacement;
        bool continues = rows.count > 1
                             ? pitch == rows.pitch
                             : rows.width <= pitch && pitch <= piece->array->gpu->max_pitch;
        if (next.size != rows.width || !continues) break;
        rows.pitch = pitch, run = next;
    }
    return rows;
}

static bool copy_rows(const Piece *piece, int64_t position, Rows rows) {
    DeviceArray *array = piece->array;
    struct CudaRowsSide pinned = {.memory_type = CUDA_UNIFIED_MEMORY}, device = pinned;
    pinned.address = (uintptr_t)piece->bytes + (position - piece->start), pinned.pitch = rows.width;
    device.address = (uintptr_t)piece->base + rows.displacement, device.pitch = rows.pitch;
    CudaRows copy = {piece->is_upload ? pinned : device, piece->is_upload ? device : pinned,
                     rows.width, rows.count};
    if (rows.count > 1)
        return CUDA_CALL(&array->error, cuMemcpy2DAsync_v2, &copy, array->gpu->stream);
    return CUDA_CALL(&array->error, cuMemcpyAsync, copy.target.address, copy.source.address,
                     rows.width, array->gpu->stream);
}

/* It copies exactly the piece's runs. Kernels may be using the gaps between them. */
static void start_copy(Piece *piece) {
    DeviceArray *array = piece->array;
    Gpu *gpu = array->gpu;
    if (array->error.result || !gpu_enter(gpu, &array->error)) return;
    for (int64_t position = piece->start; position < piece->end;) {
        Rows rows = rows_at(piece, position);
        if (!copy_rows(piece, position, rows)) break;
        position += rows.width * rows.count;
    }
    if (CUDA_CALL(&array->error, cuEventRecord, piece->event, gpu->stream))
        piece->copy = array->last_copy = ++gpu->copies_started;
    else cuda.cuStreamSynchronize(gpu->stream); /* nothing else would tell when the piece is free */
    gpu_leave();
}

/* False if the array has failed, now or before. */
static bool wait_for_piece(DeviceArray *array, const Piece *piece) {
    Gpu *gpu = array->gpu;
    if (piece->copy > gpu->copies_ended && gpu_enter(gpu, &array->error)) {
        if (CUDA_CALL(&array->error, cuEventSynchronize, piece->event))
            gpu->copies_ended = piece->copy;
        gpu_leave();
    }
    return !array->error.result;
}

static void wait_for_array(DeviceArray *array) {
    Gpu *gpu = array->gpu;
    if (array->last_copy > gpu->copies_ended && gpu_enter(gpu, &array->error)) {
        if (CUDA_CALL(&array->error, cuStreamSynchronize, gpu->stream))
            gpu->copies_ended = gpu->copies_started;
        gpu_leave();
    }
}

/* ---- Pieces ---- */

static bool has_spare_piece(const Gpu *gpu) { return gpu->held_count < PIECES - RESERVED; }

/* Its last copy may still be running. */
static Piece *take_piece(const Buffer *buffer, bool is_upload, int64_t start, int64_t end) {
    DeviceArray *array = buffer->device;
    Piece *piece = list_first(&array->gpu->free, Piece, node);
    list_remove(&piece->node);
    list_append(&array->gpu->held, &piece->node);
    array->gpu->held_count++;
    store_release(&array->pieces, array->pieces + 1);
    piece->is_upload = is_upload, piece->array = array;
    piece->base = buffer->base, piece->typerep = buffer->typerep;
    piece->start = start, piece->end = end;
    return piece;
}

static void free_piece(Piece *piece) {
    DeviceArray *array = piece->array;
    list_remove(&piece->node);
    list_append(&array->gpu->free, &piece->node);
    array->gpu->held_count--;
    store_release(&array->pieces, array->pieces - 1);
}

/* Whether their positions count the same packed bytes. */
static bool is_piece_of(const Piece *piece, const Buffer *buffer) {
    return piece->array == buffer->device && piece->base == buffer->base &&
           piece->typerep == buffer->typerep;
}

/* ---- Reading ---- */

static Piece *download_with(const Buffer *buffer, int64_t position) {
    list_each(piece, &buffer->device->gpu->held, Piece, node)
        if (!piece->is_upload && is_piece_of(piece, buffer) && piece->start <= position &&
            position < piece->end)
            return piece;
    return NULL;
}

/* The stream keeps it behind the piece's last copy, so it need not wait for that. */
static Piece *start_download(const Buffer *buffer, int64_t start, int64_t limit) {
    Piece *piece = take_piece(buffer, false, start, smaller(start + PIECE_BYTES, limit));
    start_copy(piece);
    return piece;
}

static void read_ahead(const Buffer *buffer, const Piece *piece, int64_t limit) {
    for (int ahead = 0; ahead < READ_AHEAD && piece->end < limit; ahead++) {
        const Piece *next = download_with(buffer, piece->end);
        if (!next && !has_spare_piece(buffer->device->gpu)) return;
        piece = next ? next : start_download(buffer, piece->end, limit);
    }
}

void staging_read(const Buffer *buffer, int64_t position, char *out, int64_t size) {
    DeviceArray *array = buffer->device;
    Gpu *gpu = array->gpu;
    /* A byte that is swapped into a slice may lie beyond it. */
    int64_t end = position + size, limit = larger(buffer->skipped + buffer->nbytes, end);
    for (int64_t taken; position < end; position += taken, out += taken) {
        mutex_lock(&gpu->mutex);
        Piece *piece = download_with(buffer, position);
        if (!piece) piece = start_download(buffer, position, has_spare_piece(gpu) ? limit : end);
        read_ahead(buffer, piece, limit);
        taken = smaller(end, piece->end) - position;
        if (wait_for_piece(array, piece))
            memcpy(out, piece->bytes + (position - piece->start), taken);
        else memset(out, 0, taken);
        if (position + taken == piece->end) free_piece(piece);
        mutex_unlock(&gpu->mutex);
    }
}

/* ---- Writing ---- */

static Piece *upload_ending_at(const Buffer *buffer, int64_t position) {
    list_each(piece, &buffer->device->gpu->held, Piece, node)
        if (piece->is_upload && is_piece_of(piece, buffer) && piece->end == position) return piece;
    return NULL;
}

static void upload(Piece *piece) {
    start_copy(piece);
    free_piece(piece);
}

void staging_write(const Buffer *buffer, int64_t position, const char *in, int64_t size) {
    DeviceArray *array = buffer->device;
    Gpu *gpu = array->gpu;
    for (int64_t taken, end = position + size; position < end; position += taken, in += taken) {
        mutex_lock(&gpu->mutex);
        Piece *piece = upload_ending_at(buffer, position);
        bool may_be_held = piece || has_spare_piece(gpu);
        if (!piece) piece = take_piece(buffer, true, position, position);
        taken = smaller(end, piece->start + PIECE_BYTES) - position;
        if (wait_for_piece(array, piece))
            memcpy(piece->bytes + (position - piece->start), in, taken);
        piece->end += taken;
        if (!may_be_held || piece->end - piece->start == PIECE_BYTES) upload(piece);
        mutex_unlock(&gpu->mutex);
    }
}

/* ---- The end of a transfer ---- */

/* A forked child may cancel or free what it has inherited. It cannot use the driver, and a thread
 * that it lacks may have held the mutex. */
static bool is_inherited(const DeviceArray *array) { return array->gpu->process != getpid(); }

/* Other transfers may be using other parts of the array, as in an all-to-all, and keep their
 * pieces.
 */
bool staging_settle(const Buffer *buffer) {
    DeviceArray *array = buffer->device;
    if (is_inherited(array)) return true;
    int64_t low = buffer->skipped - buffer->swap_width;
    int64_t high = buffer->skipped + buffer->nbytes + buffer->swap_width;
    mutex_lock(&array->gpu->mutex);
    list_each(piece, &array->gpu->held, Piece, node) {
        if (!is_piece_of(piece, buffer) || piece->end <= low || high <= piece->start) continue;
        if (piece->is_upload) upload(piece);
        else free_piece(piece);
    }
    wait_for_array(array);
    bool succeeded = !array->error.result;
    mutex_unlock(&array->gpu->mutex);
    return succeeded;
}

CudaError staging_error(const Buffer *buffer) {
    if (is_inherited(buffer->device)) return buffer->device->error;
    mutex_lock(&buffer->device->gpu->mutex);
    CudaError error = buffer->device->error;
    mutex_unlock(&buffer->device->gpu->mutex);
    return error;
}

void staging_forget(DeviceArray *array) {
    if (!load_acquire(&array->pieces) || is_inherited(array)) return;
    mutex_lock(&array->gpu->mutex);
    list_each(piece, &array->gpu->held, Piece, node)
        if (piece->array == array) free_piece(piece);
    wait_for_array(array);
    mutex_unlock(&array->gpu->mutex);
}
