/* Copies of contiguous bytes, for the cases in which memcpy is slow. */
#pragma once
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#define LINE 64

/* For a few KiB, glibc uses `rep movsb`. On AMD's Zen 3 that is ten times slower when the target
 * lies just past the source, modulo a page: as a large NumPy array does from an aligned ring. */
static inline void copy_bytes(char *restrict to, const char *restrict from, int64_t size) {
    if (size >= 2048 && ((uintptr_t)to - (uintptr_t)from - 1) % 4096 < LINE - 1)
        for (; size >= LINE; to += LINE, from += LINE, size -= LINE) {
            memcpy(to, from, LINE);
            __asm__ __volatile__(""); /* or the compiler makes one memcpy of the loop */
        }
    memcpy(to, from, size);
}

/* Write past the caches, without fetching the target's lines. It ends with a fence. */
static inline void stream_bytes(char *restrict to, const char *restrict from, int64_t size) {
#if defined(__x86_64__)
    int64_t done = -(uintptr_t)to % LINE;
    if (size >= done + LINE) {
        memcpy(to, from, done);
        for (; done + LINE <= size; done += LINE)
            for (int at = 0; at < LINE; at += 16)
                _mm_stream_si128((void *)(to + done + at), _mm_loadu_si128((void *)(from + done + at)));
        _mm_sfence();
        to += done, from += done, size -= done;
    }
#endif
    memcpy(to, from, size);
}
