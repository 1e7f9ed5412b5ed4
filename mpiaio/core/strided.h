/* The innermost loops of packing: short blocks, a fixed distance apart or at listed places. */
#pragma once
#include "copying.h"
#include "system.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    /* How far to prefetch, since the processor's own prefetcher stops at page boundaries. It goes
     * into L2: at a wide stride the lines share a few sets, and would evict each other in L1. */
    BYTES_AHEAD = 2048,
    BLOCKS_AHEAD = 32,
    COLUMNS_IN_TILE = 8,
};

/* `count` blocks, with their distances in memory and in the packed bytes. */
typedef struct {
    int64_t count, stride, packed_stride;
    bool unpack;
} Blocks;

/* `count` runs. `ends` counts packed bytes, of which `before` precede the first run. */
typedef struct {
    int64_t count;
    const int64_t *displacements, *ends;
    int64_t before;
} Listed;

/* A memcpy of a constant size is a load and a store. So a short block is copied as one piece of a
 * constant `width`, or as two that overlap. A width of 0 stands for a long block. */
ALWAYS_INLINE void copy_block(char *to, const char *from, int64_t size, int width, int pieces) {
    if (!width) copy_bytes(to, from, size);
    else memcpy(to, from, width);
    if (pieces == 2) memcpy(to + size - width, from + size - width, width);
}

/* Call FUNCTION with its arguments, and then the size, width and pieces for `copy_block`. */
#define WITH_WIDTH(size, FUNCTION, ...) \
    (size <= 16    ? (size == 8    ? FUNCTION(__VA_ARGS__, 8, 8, 1) \
                      : size == 4  ? FUNCTION(__VA_ARGS__, 4, 4, 1) \
                      : size == 16 ? FUNCTION(__VA_ARGS__, 16, 16, 1) \
                      : size > 8   ? FUNCTION(__VA_ARGS__, size, 8, 2) \
                      : size > 4   ? FUNCTION(__VA_ARGS__, size, 4, 2) \
                      : size > 1   ? FUNCTION(__VA_ARGS__, size, 2, 2) \
                                   : FUNCTION(__VA_ARGS__, 1, 1, 1)) \
     : size <= 32  ? FUNCTION(__VA_ARGS__, size, 16, 2) \
     : size <= 64  ? FUNCTION(__VA_ARGS__, size, 32, 2) \
     : size <= 128 ? FUNCTION(__VA_ARGS__, size, 64, 2) \
                   : FUNCTION(__VA_ARGS__, size, 0, 1))

/* The size must be positive. */
ALWAYS_INLINE void copy_run(char *to, const char *from, int64_t size) {
    WITH_WIDTH(size, copy_block, to, from);
}

ALWAYS_INLINE void move_block(char *memory, char *packed, bool unpack, int64_t size, int width,
                              int pieces) {
    copy_block(unpack ? memory : packed, unpack ? packed : memory, size, width, pieces);
}

ALWAYS_INLINE void move_blocks(Blocks blocks, char *memory, char *packed, bool unpack, int64_t size,
                               int width, int pieces) {
    int64_t ahead = BLOCKS_AHEAD * blocks.stride;
    if (-BYTES_AHEAD < ahead && ahead < BYTES_AHEAD)
        ahead = blocks.stride < 0 ? -BYTES_AHEAD : BYTES_AHEAD;
#pragma GCC unroll 4
    for (int64_t left = blocks.count; left > 0; left--) {
        __builtin_prefetch(memory + ahead, 0, 2);
        move_block(memory, packed, unpack, size, width, pieces);
        memory += blocks.stride, packed += blocks.packed_stride;
    }
}

static void move_strided(const Blocks *blocks, char *memory, char *packed, int64_t size) {
    if (blocks->unpack) WITH_WIDTH(size, move_blocks, *blocks, memory, packed, true);
    else WITH_WIDTH(size, move_blocks, *blocks, memory, packed, false);
}

/* `rows` are the blocks of the first column. `columns` has the distances to the next column. */
ALWAYS_INLINE void move_rows(Blocks rows, Blocks columns, char *memory, char *packed, bool unpack,
                             int64_t size, int width, int pieces) {
    for (int64_t left = rows.count; left > 0; left--) {
        __builtin_prefetch(memory + BLOCKS_AHEAD * rows.stride, 0, 2);
#pragma GCC unroll 8
        for (int column = 0; column < COLUMNS_IN_TILE; column++)
            move_block(memory + column * columns.stride, packed + column * columns.packed_stride,
                       unpack, size, width, pieces);
        memory += rows.stride, packed += rows.packed_stride;
    }
}

/* Move a tile of neighbouring columns, row by row. */
static void move_columns(const Blocks *rows, const Blocks *columns, char *memory, char *packed,
                         int64_t size) {
    if (rows->unpack) WITH_WIDTH(size, move_rows, *rows, *columns, memory, packed, true);
    else WITH_WIDTH(size, move_rows, *rows, *columns, memory, packed, false);
}

ALWAYS_INLINE void move_equal_runs(Listed runs, char *memory, char *packed, bool unpack,
                                   int64_t size, int width, int pieces) {
#pragma GCC unroll 4
    for (int64_t index = 0; index < runs.count; index++, packed += size)
        move_block(memory + runs.displacements[index], packed, unpack, size, width, pieces);
}

ALWAYS_INLINE void move_unequal_runs(Listed runs, char *memory, char *packed, bool unpack) {
    for (int64_t index = 0; index < runs.count; index++) {
        char *place = memory + runs.displacements[index];
        int64_t size = runs.ends[index] - runs.before;
        /* Four pieces cover any size from 4 to 16, with no branch on the size to mispredict. */
        if (4 <= size && size <= 16) {
            int64_t second = size >= 8 ? 4 : 0, last = size - 4;
            move_block(place, packed, unpack, 4, 4, 1);
            move_block(place + second, packed + second, unpack, 4, 4, 1);
            move_block(place + last - second, packed + last - second, unpack, 4, 4, 1);
            move_block(place + last, packed + last, unpack, 4, 4, 1);
        } else {
            copy_run(unpack ? place : packed, unpack ? packed : place, size);
        }
        packed += size, runs.before += size;
    }
}

/* `size` is that of every run, or 0 if they differ. */
static void move_listed(Listed runs, char *memory, char *packed, int64_t size, bool unpack) {
    if (!size && unpack) move_unequal_runs(runs, memory, packed, true);
    else if (!size) move_unequal_runs(runs, memory, packed, false);
    else if (unpack) WITH_WIDTH(size, move_equal_runs, runs, memory, packed, true);
    else WITH_WIDTH(size, move_equal_runs, runs, memory, packed, false);
}
