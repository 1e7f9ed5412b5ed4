/* The engine's mutex. It is taken several times for each message, and almost never contended, so
 * it is a futex whose uncontended case is inline. */
#pragma once
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "system.h"

/* Zeroed memory is an unlocked one. */
typedef struct Mutex {
    int is_locked;
    int contenders; /* the threads that wait for it */
} Mutex;

static inline bool mutex_try(Mutex *mutex) {
    return !__atomic_exchange_n(&mutex->is_locked, 1, __ATOMIC_SEQ_CST);
}

static inline bool mutex_is_wanted(Mutex *mutex) { return load_acquire(&mutex->contenders); }

/* For a poller, which would otherwise retake the mutex before a thread that waits for it wakes. */
static inline bool mutex_try_unless_wanted(Mutex *mutex) {
    return !mutex_is_wanted(mutex) && mutex_try(mutex);
}

/* A contender counts itself and then tries; an unlock frees the mutex and then reads the count.
 * Both are sequentially consistent, so one of the two sees the other. */
__attribute__((cold, noinline, unused)) static void mutex_contend(Mutex *mutex) {
    __atomic_add_fetch(&mutex->contenders, 1, __ATOMIC_SEQ_CST);
    while (!mutex_try(mutex)) syscall(SYS_futex, &mutex->is_locked, FUTEX_WAIT_PRIVATE, 1, NULL);
    add_atomically(&mutex->contenders, -1);
}

static inline void mutex_lock(Mutex *mutex) {
    if (!mutex_try(mutex)) mutex_contend(mutex);
}

static inline void mutex_unlock(Mutex *mutex) {
    __atomic_store_n(&mutex->is_locked, 0, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&mutex->contenders, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &mutex->is_locked, FUTEX_WAKE_PRIVATE, 1);
}
