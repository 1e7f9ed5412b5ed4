/* Copies of contiguous bytes, for the cases in which memcpy is slow. */
#pragma once
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define LINE 64
#define LINES_AHEAD 64

/* For a few KiB, glibc uses `rep movsb`. On AMD's Zen 3 that is ten times slower when the target
 * lies just past the source, modulo a page: as a large NumPy array does from an aligned ring. */
static inline int is_slow_copy(uintptr_t to, uintptr_t from) {
#if defined(__x86_64__)
    return (to - from - 1) % 4096 < LINE - 1 && __builtin_cpu_is("amd");
#else
    return 0;
#endif
}

static inline void copy_bytes(char *restrict to, const char *restrict from, int64_t size) {
    if (size >= 2048 && is_slow_copy((uintptr_t)to, (uintptr_t)from))
        for (; size >= LINE; to += LINE, from += LINE, size -= LINE) {
            memcpy(to, from, LINE);
            __asm__ __volatile__(""); /* or the compiler makes one memcpy of the loop */
        }
    memcpy(to, from, size);
}

#if defined(__x86_64__)
/* With 16-byte stores, streaming is slower than an ordinary copy. */
__attribute__((target("avx"))) static inline void stream_lines(__m256i *to, const __m256i_u *from,
                                                               int64_t lines) {
    for (; lines > 0; lines--, to += 2, from += 2) {
        if (lines > LINES_AHEAD) /* the processor's own prefetcher stops at each page */
            _mm_prefetch((const char *)from + LINES_AHEAD * LINE, _MM_HINT_T1);
        __m256i first = _mm256_loadu_si256(from), second = _mm256_loadu_si256(from + 1);
        _mm256_stream_si256(to, first);
        _mm256_stream_si256(to + 1, second);
    }
    _mm_sfence(); /* a release store does not order these */
}
#endif

/* Write past the caches, without fetching the target's lines, where the processor can. */
static inline void stream_bytes(char *restrict to, const char *restrict from, int64_t size) {
#if defined(__x86_64__)
    int64_t head = -(uintptr_t)to % LINE, lines = (size - head) / LINE, done = head + lines * LINE;
    if (lines > 0 && __builtin_cpu_supports("avx")) {
        memcpy(to, from, head);
        stream_lines((__m256i *)(to + head), (const __m256i_u *)(from + head), lines);
        to += done, from += done, size -= done;
    }
#endif
    copy_bytes(to, from, size);
}
