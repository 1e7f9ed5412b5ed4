/* Usage: cases [NAME [TIMES [FIRST_SEED]]]
 * Runs a case, with TIMES as many seeds as a quick run has. Without a name, it lists the cases. */
#include "harness.h"

#include <malloc.h>
#include <signal.h>
#include <unistd.h>

enum { SECONDS_FOR_A_SEED = 100 };

List cases;
static char place[200]; /* the case and its seed */

void check_failed(const char *file, int line, const char *text) {
    fprintf(stderr, "%s:%d: %s failed in %s", file, line, text, place);
    abort();
}

void check_equal(const char *file, int line, const char *text, int64_t one, int64_t other) {
    if (one == other) return;
    fprintf(stderr, "%lld is not %lld\n", (long long)one, (long long)other);
    check_failed(file, line, text);
}

static _Thread_local uint64_t random_state;

void random_seed(uint64_t seed) { random_state = seed * 0xD1342543DE82EF95u; }

int64_t random_below(int64_t bound) {
    uint64_t mixed = random_state += 0x9E3779B97F4A7C15u;
    mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93u;
    mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93u;
    return (mixed >> 16) % bound;
}

/* ---- The heap. The linker's --wrap sends the calls of the engine and of the tests here. ---- */

void *__real_malloc(size_t size);
void __real_free(void *memory);

static int64_t allocated;
static size_t refused_size;

/* The order is relaxed, or ThreadSanitizer would take each allocation for a synchronisation. */
static int64_t account(int64_t change) {
    return __atomic_add_fetch(&allocated, change, __ATOMIC_RELAXED);
}

int64_t heap_bytes(void) { return account(0); }

void refuse_allocations_from(size_t size) { refused_size = size; }

void *__wrap_malloc(size_t size) {
    void *memory = refused_size && size >= refused_size ? NULL : __real_malloc(size);
    account(malloc_usable_size(memory));
    return memory;
}

void *__wrap_calloc(size_t count, size_t size) {
    void *memory = __wrap_malloc(count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

char *__wrap_strdup(const char *text) { return strcpy(__wrap_malloc(strlen(text) + 1), text); }

void __wrap_free(void *memory) {
    if (!memory) return;
    size_t size = malloc_usable_size(memory);
    account(-(int64_t)size);
    __real_free(memset(memory, 0xDD, size)); /* so that a later use shows without a sanitizer */
}

/* ---- Running ---- */

static void report_signal(int number) {
    const char *what = number == SIGALRM ? "hung in " : "crashed in ";
    if (write(STDERR_FILENO, what, strlen(what)) > 0)
        if (write(STDERR_FILENO, place, strlen(place)) > 0) raise(number);
    _exit(1);
}

static void run_seeds(const Case *chosen, long first, long count) {
    for (long seed = first; seed < first + count; seed++) {
        snprintf(place, sizeof place, "%s, with seed %ld\n", chosen->name, seed);
        alarm(SECONDS_FOR_A_SEED);
        random_seed(seed);
        chosen->run();
        CHECK_EQUAL(heap_bytes(), 0);
    }
}

int main(int count, char **arguments) {
    struct sigaction action = {.sa_handler = report_signal, .sa_flags = SA_RESETHAND | SA_NODEFER};
    sigaction(SIGALRM, &action, NULL);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* which have more to say */
    sigaction(SIGSEGV, &action, NULL);
#endif
    list_each(known, &cases, Case, node) {
        if (count < 2) puts(known->name);
        if (count < 2 || strcmp(known->name, arguments[1]) != 0) continue;
        long times = count > 2 ? atol(arguments[2]) : 1;
        run_seeds(known, count > 3 ? atol(arguments[3]) : 1,
                  known->seeds > 1 ? known->seeds * times : 1);
        return 0;
    }
    if (count > 1) fputs("no such case\n", stderr);
    return count > 1;
}
