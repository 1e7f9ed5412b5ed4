/* Cases, checks, seeded choices, and an account of the heap. */
#pragma once
#include "core/system.h"

typedef struct Case {
    const char *name;
    void (*run)(void);
    int seeds; /* in a quick run; a case with 1 never gets more */
    Node node;
} Case;

extern List cases;

/* Defines a case. It runs once for each seed, and must free all that it has allocated. */
#define CASE(name, seeds) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) { \
        static Case added = {#name, name, seeds, {0}}; \
        list_append(&cases, &added.node); \
    } \
    static void name(void)

_Noreturn void check_failed(const char *file, int line, const char *text);
void check_equal(const char *file, int line, const char *text, int64_t one, int64_t other);

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
#define CHECK_EQUAL(one, other) check_equal(__FILE__, __LINE__, #one " == " #other, one, other)

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

/* Each thread has its own generator. The main thread's starts from the case's seed. */
void random_seed(uint64_t seed);
int64_t random_below(int64_t bound);
static inline bool one_in(int64_t times) { return random_below(times) == 0; }
#define ONE_OF(...) \
    ((int64_t[]){__VA_ARGS__}[random_below(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))])

int64_t heap_bytes(void);
/* From now on, malloc fails for this size and above. With 0, it stops failing. */
void refuse_allocations_from(size_t size);
