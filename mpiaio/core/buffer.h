/* Buffer descriptors: any buffer argument as a stream of packed bytes. */
#pragma once
#include "contents.h"
#include "copying.h"
#include "typerep.h"

enum { BEYOND_CACHE = 8 << 20 }; /* such a buffer's start is evicted before its end is written */

/* A descriptor is a plain value. It owns nothing: its maker keeps the memory and typerep alive. */
typedef struct Buffer {
    char *base; /* the first byte; or with a typerep, the address that displacements count from */
    int64_t nbytes;
    uint64_t contents;         /* see contents.h */
    const Typerep *typerep;    /* NULL if the bytes lie one after another */
    const struct Chain *chain; /* if set, the bytes are those of other buffers */
    /* If set, the memory is a GPU's: see staging.h. It then has a typerep, and so is not dense. */
    struct DeviceArray *device;
    int64_t skipped;    /* packed bytes before the first one, unless it is dense */
    uint8_t swap_width; /* the size of an element that is in the other byte order, or 0 */
    bool exceeds_cache; /* it is, or is part of, a buffer too large for the caches */
    bool reinterprets;  /* it takes bytes of any contents: the program has switched the check off */
} Buffer;

/* Dense buffers, one after another, as for a pickle and its arrays. */
typedef struct Chain {
    int64_t count;
    struct ChainPart {
        char *base;
        int64_t end; /* the packed size up to and including this part */
    } *parts;
} Chain;

/* Memory of the library's own. Its count of references is atomic, so it needs no lock. */
typedef struct Storage {
    int references;
    int64_t nbytes;
    char *bytes;
} Storage;

/* A predefined reduction on packed bytes of any alignment. `out` may be either input. */
typedef void (*Kernel)(const char *left, const char *right, char *out, int64_t nbytes);

/* The number of the kernel with a name such as "SUM f8" or "PROD complex f4", or -1. It is the same
 * in every process. */
int find_kernel(const char *name);
Kernel numbered_kernel(int number);
/* Copy, reversing the bytes of each number. The width is a power of two that divides the size. */
void swap_bytes(char *to, const char *from, int64_t size, int width);

Storage *storage_new(int64_t nbytes); /* NULL if there is no memory */
Storage *storage_retain(Storage *storage);
void storage_release(Storage *storage); /* these two take NULL too */

Buffer buffer_over(char *base, int64_t nbytes);
Buffer buffer_slice(const Buffer *whole, int64_t offset, int64_t nbytes);

/* Whether the packed bytes are the memory at `base`. */
static inline bool buffer_is_dense(const Buffer *buffer) {
    return !buffer->typerep && !buffer->chain && !buffer->swap_width;
}

/* Whether writing bytes with these contents to it would garble their values. */
static inline bool buffer_refuses(const Buffer *buffer, uint64_t contents) {
    return clash(contents, buffer->contents) && !buffer->reinterprets;
}

void buffer_move(const Buffer *buffer, int64_t offset, char *packed, int64_t size, bool writing);

static inline void buffer_read(const Buffer *buffer, int64_t offset, char *out, int64_t size) {
    if (size <= 0) return;
    if (buffer_is_dense(buffer)) copy_bytes(out, buffer->base + offset, size);
    else buffer_move(buffer, offset, out, size, false);
}

static inline void buffer_write(const Buffer *buffer, int64_t offset, const char *in,
                                int64_t size) {
    if (size <= 0) return;
    if (!buffer_is_dense(buffer)) buffer_move(buffer, offset, (char *)in, size, true);
    else if (buffer->exceeds_cache && size >= PAGE_BYTES)
        stream_bytes(buffer->base + offset, in, size);
    else copy_bytes(buffer->base + offset, in, size);
}

/* Where the host can address these packed bytes as they are, or NULL. */
const char *buffer_contiguous(const Buffer *buffer, int64_t offset, int64_t size);

/* The next three settle the buffers that are on a GPU, and fail if a copy to or from one has. */

/* A packed copy, or NULL if there is no memory. */
Storage *buffer_snapshot(const Buffer *buffer);
/* The two may overlap, and the target must be large enough. False if there is no memory. */
bool buffer_copy(const Buffer *source, const Buffer *target);
/* `out` may be either input. `unit` is the size of an element. */
bool buffer_reduce(Kernel kernel, int64_t unit, const Buffer *left, const Buffer *right,
                   const Buffer *out);

Bounds typed_buffer_bounds(const Buffer *buffer);

static inline Bounds buffer_bounds(const Buffer *buffer) {
    if (!buffer->nbytes || buffer->chain) return (Bounds){0, 0};
    if (buffer->typerep) return typed_buffer_bounds(buffer);
    int64_t low = (int64_t)buffer->base + buffer->skipped;
    return (Bounds){low, low + buffer->nbytes};
}

/* False only if they share no byte. */
bool buffers_may_overlap(const Buffer *one, const Buffer *other);
/* True only if they share a byte. */
bool buffers_surely_overlap(const Buffer *one, const Buffer *other);
