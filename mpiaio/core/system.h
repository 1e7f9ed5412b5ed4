/* Atomics, the clock, allocation and intrusive lists. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define load_acquire(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
#define store_release(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
#define add_atomically(place, value) __atomic_add_fetch(place, value, __ATOMIC_ACQ_REL)
#define full_fence() __atomic_thread_fence(__ATOMIC_SEQ_CST)

#define container_of(member, Type, name) ((Type *)((char *)(member) - offsetof(Type, name)))

enum { PAGE_BYTES = 4096 };

static inline int64_t smaller(int64_t one, int64_t other) { return one < other ? one : other; }
static inline int64_t larger(int64_t one, int64_t other) { return one > other ? one : other; }

/* Tell the processor that this is a spin loop. */
static inline void cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ __volatile__("yield");
#endif
}

static inline int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* For a known size of a few hundred bytes, GCC emits `rep stos`, which is slow to start. It also
 * turns malloc and memset into calloc, which bypasses malloc's thread cache. So it is told neither
 * the size nor where the memory came from. */
static inline void *zero_record(void *record, size_t size) {
    __asm__("" : "+r"(record), "+r"(size));
    return memset(record, 0, size);
}

/* Zeroed memory for the engine's own records. A protocol step cannot be undone half way, so a
 * process that cannot get a few hundred bytes ends. Payloads use `storage_new`, which can fail. */
static inline void *allocate_record(size_t size) {
    void *record = malloc(size);
    if (!record) {
        fputs("mpiaio: out of memory\n", stderr);
        abort();
    }
    return zero_record(record, size);
}

/* A doubly linked list whose nodes lie inside its members. Zeroed memory is an empty list. */
typedef struct Node {
    struct Node *previous, *next;
    struct List *list; /* NULL while it is in none */
} Node;

typedef struct List {
    Node *first, *last;
} List;

static inline void list_append(List *list, Node *node) {
    *node = (Node){list->last, NULL, list};
    *(list->last ? &list->last->next : &list->first) = node;
    list->last = node;
}

/* For a node that may be in this list already. */
static inline void list_include(List *list, Node *node) {
    if (!node->list) list_append(list, node);
}

/* Take a node out of its list, if it is in one. */
static inline void list_remove(Node *node) {
    if (!node->list) return;
    *(node->previous ? &node->previous->next : &node->list->first) = node->next;
    *(node->next ? &node->next->previous : &node->list->last) = node->previous;
    node->list = NULL;
}

static inline void *member_at(Node *node, size_t offset) {
    return node ? (char *)node - offset : NULL;
}

#define list_first(list, Type, name) ((Type *)member_at((list)->first, offsetof(Type, name)))

/* The body may remove `member`, but no other. */
#define list_each(member, list, Type, name) \
    for (Type *member = list_first(list, Type, name), *following; \
         member && (following = member_at(member->name.next, offsetof(Type, name)), true); \
         member = following)
