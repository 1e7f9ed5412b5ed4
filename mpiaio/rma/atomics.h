/* Read-modify-write on memory that other processes change too. */
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

typedef void (*mpiaio_kernel)(const char *left, const char *right, char *out, int64_t nbytes);

#define WORD_OPERATIONS(BITS) \
    static inline void update##BITS(mpiaio_kernel kernel, char *at, const char *operand, char *old) { \
        _Atomic uint##BITS##_t *word = (_Atomic uint##BITS##_t *)at; \
        uint##BITS##_t seen = atomic_load(word), next; \
        while (kernel) { \
            kernel((const char *)&seen, operand, (char *)&next, sizeof next); \
            if (atomic_compare_exchange_weak(word, &seen, next)) break; \
        } \
        memcpy(old, &seen, sizeof seen); \
    } \
    static inline void swap##BITS(char *at, const char *operand, char *expected) { \
        uint##BITS##_t seen, next; \
        memcpy(&seen, expected, sizeof seen); \
        memcpy(&next, operand, sizeof next); \
        atomic_compare_exchange_strong((_Atomic uint##BITS##_t *)at, &seen, next); \
        memcpy(expected, &seen, sizeof seen); \
    }

WORD_OPERATIONS(8) WORD_OPERATIONS(16) WORD_OPERATIONS(32) WORD_OPERATIONS(64)

/* Whether the processor can change such an element in one step. */
static inline int is_word(const char *at, int64_t unit) {
    return unit <= 8 && !(unit & (unit - 1)) && !((uintptr_t)at & (unit - 1));
}

/* Combine elements for which is_word holds with `operand`, and leave what they were in `old`.
   Without a kernel, only read them. Small elements go eight bytes at a time where they can. */
static inline void update_words(
    mpiaio_kernel kernel, char *at, const char *operand, char *old, int64_t size, int64_t unit
) {
    for (int64_t i = 0, width; i < size; i += width) {
        width = size - i >= 8 && is_word(at + i, 8) ? 8 : unit;
        if (width == 8) update64(kernel, at + i, operand + i, old + i);
        else if (width == 4) update32(kernel, at + i, operand + i, old + i);
        else if (width == 2) update16(kernel, at + i, operand + i, old + i);
        else update8(kernel, at + i, operand + i, old + i);
    }
}

/* Store `operand` if the element equals `expected`, which becomes what the element was. */
static inline void swap_word(char *at, const char *operand, char *expected, int64_t width) {
    if (width == 8) swap64(at, operand, expected);
    else if (width == 4) swap32(at, operand, expected);
    else if (width == 2) swap16(at, operand, expected);
    else swap8(at, operand, expected);
}
