/* The innermost loop of packing: equal blocks, a fixed distance apart. */
#pragma once
#include <stdint.h>
#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* How far to prefetch, since the processor's own prefetcher stops at page boundaries.
 * It goes into L2: at a wide stride the lines share a few sets, and would evict each other in L1.
 */
#define BYTES_AHEAD 2048
#define BLOCKS_AHEAD 32

ALWAYS_INLINE void move_block(char *memory, char *packed, size_t size, int unpack) {
    if (unpack) memcpy(memory, packed, size);
    else memcpy(packed, memory, size);
}

ALWAYS_INLINE void move_blocks(char *memory, int64_t stride, char *packed, size_t size,
                               int64_t count, int unpack) {
    int64_t ahead = BLOCKS_AHEAD * stride;
    if (-BYTES_AHEAD < ahead && ahead < BYTES_AHEAD)
        ahead = stride < 0 ? -BYTES_AHEAD : BYTES_AHEAD;
#pragma GCC unroll 4
    for (; count > 0; count--, memory += stride, packed += size) {
        __builtin_prefetch(memory + ahead, 0, 2);
        move_block(memory, packed, size, unpack);
    }
}

/* With a constant size, the compiler turns memcpy into one load and one store. */
#define WITH_CONSTANT_SIZE(size, STATEMENT) \
    switch (size) { \
    case 1: { \
        const size_t width = 1; \
        STATEMENT; \
        break; \
    } \
    case 2: { \
        const size_t width = 2; \
        STATEMENT; \
        break; \
    } \
    case 4: { \
        const size_t width = 4; \
        STATEMENT; \
        break; \
    } \
    case 8: { \
        const size_t width = 8; \
        STATEMENT; \
        break; \
    } \
    case 12: { \
        const size_t width = 12; \
        STATEMENT; \
        break; \
    } \
    case 16: { \
        const size_t width = 16; \
        STATEMENT; \
        break; \
    } \
    case 24: { \
        const size_t width = 24; \
        STATEMENT; \
        break; \
    } \
    case 32: { \
        const size_t width = 32; \
        STATEMENT; \
        break; \
    } \
    default: { \
        const size_t width = size; \
        STATEMENT; \
    } \
    }

static void move_strided(char *memory, int64_t stride, char *packed, int64_t size, int64_t count,
                         int unpack) {
    if (unpack) WITH_CONSTANT_SIZE(size, move_blocks(memory, stride, packed, width, count, 1))
    else WITH_CONSTANT_SIZE(size, move_blocks(memory, stride, packed, width, count, 0))
}

ALWAYS_INLINE void move_run(char *memory, char *packed, int64_t size, int unpack) {
    WITH_CONSTANT_SIZE(size, move_block(memory, packed, width, unpack))
}
