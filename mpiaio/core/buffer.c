#include "buffer.h"

#include <sys/mman.h>

#include "staging.h"

enum {
    STAGE_SIZE = 8192,      /* of the buffers on the stack through which two typereps meet */
    LONG_RUN = 512,         /* from this size, finding a run costs less than staging it */
    ALIGNED_STORAGE = 1024, /* from this size, storage begins at a cache line */
    HUGE_STORAGE = 4 << 20,
};

Storage *storage_new(int64_t nbytes) {
    uintptr_t slack = (nbytes >= ALIGNED_STORAGE ? LINE : _Alignof(max_align_t)) - 1;
    Storage *storage = nbytes < 0 ? NULL : malloc(sizeof(Storage) + slack + nbytes);
    if (!storage) return NULL;
    *storage = (Storage){1, nbytes, (char *)(((uintptr_t)(storage + 1) + slack) & ~slack)};
    if (nbytes >= HUGE_STORAGE) /* faulting in small pages would cost more than filling them */
        madvise((void *)((uintptr_t)storage->bytes & -PAGE_BYTES), nbytes, MADV_HUGEPAGE);
    return storage;
}

Storage *storage_retain(Storage *storage) {
    if (storage) add_atomically(&storage->references, 1);
    return storage;
}

void storage_release(Storage *storage) {
    /* Nobody can add to the only reference, so dropping that one needs no atomic update. */
    if (storage &&
        (load_acquire(&storage->references) == 1 || add_atomically(&storage->references, -1) == 0))
        free(storage);
}

Buffer buffer_over(char *base, int64_t nbytes) {
    return (Buffer){.base = base, .nbytes = nbytes, .exceeds_cache = nbytes >= BEYOND_CACHE};
}

Buffer buffer_slice(const Buffer *whole, int64_t offset, int64_t nbytes) {
    Buffer slice = *whole;
    slice.nbytes = nbytes;
    if (!buffer_is_dense(whole)) slice.skipped += offset;
    else if (offset) slice.base += offset;
    return slice;
}

/* The part that holds this packed byte. */
static const struct ChainPart *part_at(const Chain *chain, int64_t offset) {
    int64_t first = 0, last = chain->count - 1;
    while (first < last) {
        int64_t middle = (first + last) / 2;
        if (chain->parts[middle].end <= offset) first = middle + 1;
        else last = middle;
    }
    return &chain->parts[first];
}

static char *address_in(const Chain *chain, const struct ChainPart *part, int64_t offset) {
    return part->base + (part == chain->parts ? offset : offset - part[-1].end);
}

static void move_bytes(char *memory, char *packed, int64_t size, bool writing) {
    if (writing) copy_bytes(memory, packed, size);
    else copy_bytes(packed, memory, size);
}

/* `position` includes what the buffer skips. */
static void move_unswapped(const Buffer *buffer, int64_t position, char *packed, int64_t size,
                           bool writing) {
    if (buffer->chain) {
        for (const struct ChainPart *part = part_at(buffer->chain, position); size > 0; part++) {
            int64_t taken = smaller(size, part->end - position);
            if (taken)
                move_bytes(address_in(buffer->chain, part, position), packed, taken, writing);
            position += taken, packed += taken, size -= taken;
        }
    } else if (!buffer->typerep) {
        move_bytes(buffer->base + position, packed, size, writing);
    } else if (buffer->device) {
        if (writing) staging_write(buffer, position, packed, size);
        else staging_read(buffer, position, packed, size);
    } else if (writing) {
        typerep_unpack(buffer->typerep, buffer->base, position, packed, size);
    } else {
        typerep_pack(buffer->typerep, buffer->base, position, packed, size);
    }
}

/* Widths are powers of two, so byte i trades places with byte i ^ (width - 1). */
static void move_swapped(const Buffer *buffer, int64_t position, char *packed, int64_t size,
                         bool writing) {
    char stage[STAGE_SIZE];
    int64_t mask = buffer->swap_width - 1;
    while (size > 0) {
        int64_t taken = smaller(size, STAGE_SIZE) & ~mask;
        if (!taken || position & mask) { /* part of an element */
            taken = 1;
            move_unswapped(buffer, position ^ mask, packed, 1, writing);
        } else if (writing) {
            swap_bytes(stage, packed, taken, buffer->swap_width);
            move_unswapped(buffer, position, stage, taken, true);
        } else {
            move_unswapped(buffer, position, stage, taken, false);
            swap_bytes(packed, stage, taken, buffer->swap_width);
        }
        position += taken, packed += taken, size -= taken;
    }
}

void buffer_move(const Buffer *buffer, int64_t offset, char *packed, int64_t size, bool writing) {
    if (buffer->swap_width) move_swapped(buffer, buffer->skipped + offset, packed, size, writing);
    else move_unswapped(buffer, buffer->skipped + offset, packed, size, writing);
}

/* How many of `size` packed bytes from `offset` lie in memory as they are, at `*address`. */
static int64_t typed_run(const Buffer *buffer, int64_t offset, int64_t size, char **address) {
    if (!buffer->typerep || buffer->swap_width || buffer->device) return 0;
    Run run = typerep_run_at(buffer->typerep, buffer->skipped + offset);
    *address = buffer->base + run.displacement;
    return smaller(run.size, size);
}

const char *buffer_contiguous(const Buffer *buffer, int64_t offset, int64_t size) {
    if (buffer_is_dense(buffer)) return buffer->base + offset;
    char *address = NULL;
    if (!buffer->chain)
        return size && typed_run(buffer, offset, size, &address) == size ? address : NULL;
    offset += buffer->skipped;
    const struct ChainPart *part = part_at(buffer->chain, offset);
    return offset + size <= part->end ? address_in(buffer->chain, part, offset) : NULL;
}

Storage *buffer_snapshot(const Buffer *buffer) {
    Storage *copy = storage_new(buffer->nbytes);
    if (copy) buffer_read(buffer, 0, copy->bytes, buffer->nbytes);
    if (buffer_settle(buffer)) return copy;
    storage_release(copy);
    return NULL;
}

/* A long run on either side serves as the packed bytes of the other. */
static void copy_between_layouts(const Buffer *source, const Buffer *target) {
    char stage[STAGE_SIZE], *run = NULL;
    for (int64_t offset = 0, size; offset < source->nbytes; offset += size) {
        int64_t left = source->nbytes - offset;
        if ((size = typed_run(source, offset, left, &run)) >= LONG_RUN) {
            buffer_write(target, offset, run, size);
        } else if ((size = typed_run(target, offset, left, &run)) >= LONG_RUN) {
            buffer_read(source, offset, run, size);
        } else {
            size = smaller(left, STAGE_SIZE);
            buffer_read(source, offset, stage, size);
            buffer_write(target, offset, stage, size);
        }
    }
}

bool buffer_copy(const Buffer *source, const Buffer *target) {
    int64_t nbytes = source->nbytes;
    bool from_dense = buffer_is_dense(source), to_dense = buffer_is_dense(target);
    if (buffers_may_overlap(source, target)) {
        if (from_dense && to_dense) {
            memmove(target->base, source->base, nbytes);
            return true;
        }
        Storage *copy = buffer_snapshot(source);
        if (!copy) return false;
        buffer_write(target, 0, copy->bytes, nbytes);
        storage_release(copy);
    } else if (from_dense) {
        buffer_write(target, 0, source->base, nbytes);
    } else if (to_dense) {
        buffer_read(source, 0, target->base, nbytes);
    } else {
        copy_between_layouts(source, target);
    }
    return buffer_settle(source) & buffer_settle(target);
}

static const char *staged(const Buffer *buffer, int64_t offset, char *stage, int64_t size) {
    if (buffer_is_dense(buffer)) return buffer->base + offset;
    buffer_read(buffer, offset, stage, size);
    return stage;
}

bool buffer_reduce(Kernel kernel, int64_t unit, const Buffer *left, const Buffer *right,
                   const Buffer *out) {
    bool to_dense = buffer_is_dense(out);
    if (buffer_is_dense(left) && buffer_is_dense(right) && to_dense) {
        kernel(left->base, right->base, out->base, left->nbytes);
        return true;
    }
    char left_stage[STAGE_SIZE], right_stage[STAGE_SIZE];
    for (int64_t offset = 0, size; offset < left->nbytes; offset += size) {
        size = smaller(left->nbytes - offset, STAGE_SIZE - STAGE_SIZE % unit);
        kernel(staged(left, offset, left_stage, size), staged(right, offset, right_stage, size),
               to_dense ? out->base + offset : left_stage, size);
        if (buffer_has_failed(left) || buffer_has_failed(right)) break;
        if (!to_dense) buffer_write(out, offset, left_stage, size);
    }
    return buffer_settle(left) & buffer_settle(right) & buffer_settle(out);
}

/* The items that hold a buffer's bytes, which must be some. */
static Items items_of(const Buffer *buffer) {
    const Typerep *typerep = buffer->typerep ? buffer->typerep : &BYTE_TYPEREP;
    int64_t first = buffer->skipped / typerep->size;
    int64_t last = (buffer->skipped + buffer->nbytes - 1) / typerep->size;
    return (Items){typerep, (int64_t)buffer->base + first * typerep->extent, last - first + 1};
}

/* A chain is only sent, by a blocking call, so its memory is left out of the overlap checks. */
Bounds typed_buffer_bounds(const Buffer *buffer) { return items_bounds(items_of(buffer)); }

static bool bounds_meet(const Buffer *one, const Buffer *other) {
    Bounds first = buffer_bounds(one), second = buffer_bounds(other);
    return larger(first.low, second.low) < smaller(first.high, second.high);
}

bool buffers_may_overlap(const Buffer *one, const Buffer *other) {
    if (!bounds_meet(one, other)) return false;
    Items ours = items_of(one), theirs = items_of(other);
    return !items_interleave(ours, theirs) && !items_interleave(theirs, ours);
}

static int64_t first_address(const Buffer *buffer) {
    const Typerep *typerep = buffer->typerep ? buffer->typerep : &BYTE_TYPEREP;
    return (int64_t)buffer->base + typerep_displacement(typerep, buffer->skipped);
}

bool buffers_surely_overlap(const Buffer *one, const Buffer *other) {
    if (!bounds_meet(one, other)) return false;
    return (!one->typerep && !other->typerep) || first_address(one) == first_address(other);
}
