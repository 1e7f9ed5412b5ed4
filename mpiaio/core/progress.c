/* Who drives the engine: a blocking call, an event loop, or else the progress thread.
 *
 * No wake-up is lost. Whoever is about to sleep publishes its wake flags to the peers, fences, and
 * makes one more pass. A peer publishes its frame, fences, and reads the flags. And whoever returns
 * to the program calls `arm_notification`: after that, either nothing is left to do and the peers
 * have the current flags, or the progress thread is awake. That includes a waiter that only returns
 * to look for signals, since it may then wait long for the GIL. */
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine.h"

enum { /* in nanoseconds */
       POLLING_SLICE = 6000000,
       /* A signal does not end a sleep if another thread took it, or if it came just before. */
       LONGEST_SLEEP = 200000000,
       SLOW_YIELD = 1000000,
       LONGEST_BACKOFF = 100000000,
       YIELD_COST = 2000, /* of this process's own time */
       LINGER = 6000,     /* the spin after a yield, in a job with more ranks than cores */
       /* The progress thread's pauses while the program drives the engine: see `stand_back`. */
       FIRST_PAUSE = 50000,
       LONGEST_PAUSE = 6000000, /* each one's end takes a core from the program for a moment */
       ALL_PAUSES = 200000000,
};

enum {
    MOST_POLLS = 16,     /* times `poll_time`, where waking is slow */
    PASSES_PER_HOLD = 8, /* of the mutex, while a waiter spins */
    WAKE_MEMORY = 64,    /* a slow wake counts for this many times as long as it took */
};

/* A thread that sleeps in a blocking call. */
typedef struct Sleeper {
    Node node;
    const int *flag;
    int descriptor; /* an eventfd, or -1 if the process has none to spare */
} Sleeper;

#define each_transport(transport, engine) \
    for (Transport **at = (engine)->transports, *transport; \
         at < (engine)->transports + (engine)->transport_count && (transport = *at); at++) \
        if (transport->is_active)

void engine_configure(Engine *engine, int64_t poll_time, int64_t spin_time) {
    engine->poll_time = poll_time, engine->spin_time = spin_time;
}

/* ---- Passes ---- */

inline bool run_ready_work(Engine *engine) {
    bool worked = false;
    while (!engine->inherited && (engine->runnable.first || engine->must_flush)) {
        worked |= run_schedules(engine);
        if (engine->must_flush) worked |= flush_backlog(engine);
    }
    return worked;
}

bool run_pass(Engine *engine) {
    if (engine->inherited) return false;
    bool worked = false;
    each_transport(transport, engine)
        if (transport->table->progress) worked |= transport->table->progress(transport);
    if (engine->postponed.first) resume_postponed(engine);
    engine->must_flush = engine->backlog.first;
    worked |= run_ready(engine);
    if (engine->gets.first && answer_one_rendezvous(engine)) {
        run_ready(engine);
        worked = true;
    }
    return worked;
}

bool program_pass(Engine *engine) {
    store_release(&engine->program_passes, engine->program_passes + 1);
    return run_pass(engine);
}

bool engine_poll(Engine *engine) {
    engine_lock(engine);
    bool worked = program_pass(engine);
    engine_unlock(engine);
    return worked;
}

/* ---- Wake flags ---- */

static void notify(int descriptor) { eventfd_write(descriptor, 1); }

static void reset(int descriptor) { eventfd_read(descriptor, &(eventfd_t){0}); }

void publish_wake_flags(Engine *engine) {
    uint32_t flags = load_acquire(&engine->thread_flags);
    if (engine->listeners) flags |= WAKE_PROGRAM;
    if (engine->sleepers.first) flags |= PROGRAM_BLOCKED;
    each_transport(transport, engine)
        if (transport->table->arm) transport->table->arm(transport, flags);
    engine->rearmed = true;
    full_fence();
}

/* A peer that wakes this process takes the flags down, so they are published again. */
static int64_t acknowledge(Engine *engine, Side side) {
    int64_t woken_at = 0;
    reset(engine->kicks[side]);
    each_transport(transport, engine)
        if (transport->table->drain)
            woken_at = larger(woken_at, transport->table->drain(transport, side));
    publish_wake_flags(engine);
    return woken_at;
}

static bool has_unannounced_work(Engine *engine) {
    bool found = has_queued_work(engine);
    if (engine->rearmed) {
        engine->rearmed = false;
        each_transport(transport, engine)
            found = found || (transport->table->has_work && transport->table->has_work(transport));
    }
    return found;
}

void alert_progress_thread(Engine *engine) {
    uint32_t flags = load_acquire(&engine->thread_flags);
    if (!flags) return; /* the thread is awake, and makes a pass before it sleeps */
    if (engine->async_requests && !(flags & WAKE_THREAD)) {
        store_release(&engine->thread_flags, flags | WAKE_THREAD);
        publish_wake_flags(engine);
    }
    if (has_unannounced_work(engine)) {
        store_release(&engine->thread_flags, 0);
        notify(engine->kicks[THREAD_SIDE]);
    }
}

void engine_arm_notification(Engine *engine) {
    store_release(&engine->program_is_waiting, false);
    engine_lock(engine);
    engine_unlock(engine);
}

static int descriptors_of(Engine *engine, Side side, int *descriptors) {
    int count = 0;
    descriptors[count++] = engine->kicks[side];
    for (int index = 0; index < engine->transport_count; index++)
        if (engine->transports[index]->descriptors[side] >= 0)
            descriptors[count++] = engine->transports[index]->descriptors[side];
    return count;
}

/* A bit for each descriptor that is readable, or -1 for a signal. A negative duration is for ever.
 */
static int sleep_on(const int *descriptors, int count, int64_t duration) {
    struct pollfd watched[MOST_DESCRIPTORS + 1];
    struct timespec timeout = {duration / 1000000000, duration % 1000000000};
    for (int index = 0; index < count; index++)
        watched[index] = (struct pollfd){descriptors[index], POLLIN, 0};
    if (ppoll(watched, count, duration < 0 ? NULL : &timeout, NULL) < 0) return -1;
    int readable = 0;
    for (int index = 0; index < count; index++) readable |= (watched[index].revents != 0) << index;
    return readable;
}

/* ---- Event loops ---- */

int engine_descriptors(Engine *engine, int descriptors[MOST_DESCRIPTORS]) {
    return descriptors_of(engine, PROGRAM_SIDE, descriptors);
}

void engine_listen(Engine *engine, bool listening) {
    engine_lock(engine);
    engine->listeners += listening ? 1 : -1;
    publish_wake_flags(engine);
    engine_unlock(engine);
}

bool engine_acknowledge(Engine *engine) {
    engine_lock(engine);
    acknowledge(engine, PROGRAM_SIDE);
    bool worked = program_pass(engine);
    engine_unlock(engine);
    return worked;
}

/* ---- How long to poll. Any thread may update these estimates, so they are approximate. ---- */

static int64_t recent_wake_time(Engine *engine, int64_t now) {
    return now < load_acquire(&engine->wake_time_expires) ? load_acquire(&engine->wake_time) : 0;
}

static bool waking_is_slow(Engine *engine, int64_t now) {
    return recent_wake_time(engine, now) >= SLOW_YIELD / 2;
}

static void note_wake_time(Engine *engine, int64_t duration, int64_t now) {
    if (!engine->spin_time) return; /* among more ranks than cores, the delay is the others' turn */
    duration = larger(duration, recent_wake_time(engine, now) * 7 / 8);
    duration = smaller(duration, MOST_POLLS * engine->poll_time / 2);
    store_release(&engine->wake_time, duration);
    /* It expires, because a waiter whose polls succeed never measures another wake. */
    store_release(&engine->wake_time_expires, now + WAKE_MEMORY * duration);
}

/* On a busy host, a virtual processor takes milliseconds to wake. Two ranks that each stopped
 * polling sooner than the other wakes would sleep at every step. */
static int64_t polling_limit(Engine *engine, int64_t now) {
    return larger(engine->poll_time, 2 * recent_wake_time(engine, now));
}

/* Yielding to a process that computes costs that process's whole time slice, whereas the scheduler
 * lets a thread that wakes from sleep go ahead of it. So after a slow yield, waiters sleep instead
 * of yielding for a while, and for twice as long if it happens again; unless waking is slow too. */
bool engine_yield(Engine *engine) {
    int64_t before = nanoseconds();
    if (before < load_acquire(&engine->no_yield_until) && !waking_is_slow(engine, before))
        return false;
    sched_yield();
    int64_t after = nanoseconds(), backoff = load_acquire(&engine->yield_backoff);
    if (after - before > SLOW_YIELD) {
        backoff = smaller(2 * backoff + SLOW_YIELD / 4, LONGEST_BACKOFF);
        store_release(&engine->no_yield_until, after + backoff);
    } else {
        backoff -= backoff / 8;
    }
    store_release(&engine->yield_backoff, backoff);
    return true;
}

/* ---- Blocking calls ---- */

static inline bool is_over(Engine *engine, const int *flag) {
    return load_acquire(flag) || engine_has_events(engine);
}

/* Unlock, for a waiter that returns to its caller. */
static void stop_waiting(Engine *engine) {
    store_release(&engine->program_is_waiting, false);
    arm_notification(engine);
    mutex_unlock(&engine->mutex);
}

/* Up to `passes`, while they find nothing. Locking and reading the clock take longer than such a
 * pass, so a spinner that did both each time would see a frame later. */
static bool poll_for(Engine *engine, const int *flag, int passes, bool *worked) {
    if (!mutex_try_unless_wanted(&engine->mutex)) {
        *worked = false;
        if (!is_over(engine, flag)) return false;
        engine_lock(engine);
    }
    engine->in_wait = true;
    while (!(*worked = program_pass(engine)) && --passes && !is_over(engine, flag) &&
           !mutex_is_wanted(&engine->mutex))
        cpu_relax();
    engine->in_wait = false;
    if (is_over(engine, flag)) {
        stop_waiting(engine);
        return true;
    }
    store_release(&engine->program_is_waiting, true);
    mutex_unlock(&engine->mutex);
    return false;
}

bool engine_spin(Engine *engine, const int *flag, int64_t duration) {
    bool worked;
    int passes = duration ? PASSES_PER_HOLD : 1;
    for (int64_t deadline = 0; !poll_for(engine, flag, passes, &worked); cpu_relax()) {
        int64_t now = nanoseconds();
        if (!deadline) deadline = now + duration;
        if (now < deadline) continue;
        store_release(&engine->program_is_waiting, false);
        return false;
    }
    return true;
}

bool engine_poll_while_busy(Engine *engine, const int *flag, Polling *polling) {
    int64_t begun = nanoseconds(), spin = 0;
    bool worked, has_yielded = false;
    if (!polling->active_at) polling->active_at = begun;
    while (!poll_for(engine, flag, 1, &worked)) {
        int64_t now = nanoseconds(), idle = now - polling->active_at;
        if (worked) {
            polling->active_at = now;
            /* In a crowded job, a yield has given all on this core their turn. What is still to
             * come is from other cores, and may be only a moment away. */
            spin = has_yielded && !engine->spin_time ? LINGER : engine->spin_time;
        } else if (idle < spin) {
            cpu_relax();
        } else if (idle < polling_limit(engine, now) && engine_yield(engine)) {
            has_yielded = true, spin = 0;
            /* Time that other processes got does not count as polling. Where waking is slow it
             * must, since there is no back-off then to end a run of slow yields. */
            if (!waking_is_slow(engine, now))
                polling->active_at += larger(nanoseconds() - now - YIELD_COST, 0);
        } else {
            polling->gave_up = true;
        }
        if (polling->gave_up || now - begun > POLLING_SLICE) {
            engine_arm_notification(engine);
            return false;
        }
    }
    return true;
}

static Sleeper *new_sleeper(Engine *engine, const int *flag) {
    Sleeper *sleeper = list_first(&engine->idle_sleepers, Sleeper, node);
    if (sleeper) list_remove(&sleeper->node);
    else (sleeper = allocate_record(sizeof(Sleeper)))->descriptor = -1;
    if (sleeper->descriptor < 0) sleeper->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sleeper->flag = flag;
    list_append(&engine->sleepers, &sleeper->node);
    return sleeper;
}

void close_sleepers(Engine *engine) {
    for (Node *node; (node = engine->sleepers.first) || (node = engine->idle_sleepers.first);) {
        Sleeper *sleeper = container_of(node, Sleeper, node);
        list_remove(node);
        if (sleeper->descriptor >= 0) close(sleeper->descriptor);
        free(sleeper);
    }
}

void wake_sleepers(Engine *engine, const int *flag) {
    list_each(sleeper, &engine->sleepers, Sleeper, node)
        if (sleeper->flag == flag) notify(sleeper->descriptor);
}

void engine_wake(Engine *engine, const int *flag) {
    engine_lock(engine);
    wake_sleepers(engine, flag);
    mutex_unlock(&engine->mutex);
}

bool engine_sleep(Engine *engine, const int *flag, int *timed_out) {
    int descriptors[MOST_DESCRIPTORS + 1], readable = -1;
    int64_t begun = nanoseconds(), woke_at = 0;
    engine_lock(engine);
    Sleeper *sleeper = new_sleeper(engine, flag);
    engine->listeners++;
    publish_wake_flags(engine);
    if (!program_pass(engine) && !is_over(engine, flag)) {
        descriptors[0] = sleeper->descriptor;
        int count = 1 + descriptors_of(engine, PROGRAM_SIDE, descriptors + 1);
        mutex_unlock(&engine->mutex);
        readable = sleep_on(descriptors, count, descriptors[0] < 0 ? SLOW_YIELD : LONGEST_SLEEP);
        woke_at = nanoseconds();
        if (readable > 0 && readable & 1) reset(descriptors[0]);
        engine_lock(engine);
    }
    *timed_out = readable == 0;
    engine->listeners--;
    list_remove(&sleeper->node);
    list_append(&engine->idle_sleepers, &sleeper->node);
    if (readable > 1) {
        int64_t woken_at = acknowledge(engine, PROGRAM_SIDE);
        if (begun < woken_at && woken_at < woke_at)
            note_wake_time(engine, woke_at - woken_at, woke_at);
        program_pass(engine);
    } else {
        publish_wake_flags(engine);
    }
    bool over = is_over(engine, flag);
    stop_waiting(engine);
    return over;
}

/* ---- The progress thread ---- */

/* It acts on no event itself, so it wakes those who will. */
static bool thread_pass(Engine *engine) {
    Event *last = engine->last_event;
    bool worked = run_pass(engine);
    if (engine->events_need_wakeup) notify(engine->event_descriptor);
    if (engine->last_event != last && engine->listeners) notify(engine->kicks[PROGRAM_SIDE]);
    engine->events_need_wakeup = false;
    return worked;
}

static bool program_is_driving(Engine *engine, uint32_t *passes) {
    uint32_t before = *passes;
    *passes = load_acquire(&engine->program_passes);
    return *passes != before || load_acquire(&engine->program_is_waiting);
}

/* While the program drives the engine itself, this thread would only take its core and its mutex.
 * So it pauses, with its wake flags down, which also spares the peers from waking it again. */
static void stand_back(Engine *engine, uint32_t *passes) {
    int wanted[] = {engine->kicks[THREAD_SIDE], engine->timer};
    int64_t pause = FIRST_PAUSE, deadline = nanoseconds() + ALL_PAUSES;
    while (program_is_driving(engine, passes) && nanoseconds() < deadline &&
           !load_acquire(&engine->thread_must_stop)) {
        int readable = sleep_on(wanted, 2, pause);
        if (readable & 2) return;
        if (readable & 1) reset(wanted[0]);
        pause = smaller(2 * pause, LONGEST_PAUSE);
    }
}

/* It never yields: the program's own thread would then keep the core for a whole time slice. It
 * returns now and then even while frames keep coming, since `serve` makes the periodic check. */
static void work_while_busy(Engine *engine, uint32_t passes) {
    int64_t active_at = nanoseconds(), deadline = active_at + POLLING_SLICE;
    for (; active_at < deadline && !program_is_driving(engine, &passes); cpu_relax()) {
        if (load_acquire(&engine->thread_must_stop) || !mutex_try_unless_wanted(&engine->mutex))
            return;
        bool worked = thread_pass(engine);
        mutex_unlock(&engine->mutex);
        if (worked) active_at = nanoseconds();
        else if (nanoseconds() - active_at >= 2 * engine->spin_time) return;
    }
}

static bool serve(Engine *engine) {
    uint64_t expirations;
    engine_lock(engine);
    store_release(&engine->thread_flags, 0);
    acknowledge(engine, THREAD_SIDE);
    bool worked = thread_pass(engine); /* first, since it may end the waits that the check is for */
    if (read(engine->timer, &expirations, sizeof expirations) > 0) {
        periodic_check(engine);
        if (engine->first_event && engine->listeners) notify(engine->kicks[PROGRAM_SIDE]);
        worked |= thread_pass(engine);
    }
    mutex_unlock(&engine->mutex);
    return worked;
}

static void sleep_unless_busy(Engine *engine) {
    int descriptors[MOST_DESCRIPTORS + 1] = {engine->timer};
    int count = 1 + descriptors_of(engine, THREAD_SIDE, descriptors + 1);
    engine_lock(engine);
    store_release(&engine->thread_flags,
                  WAKE_THREAD_IF_SOLICITED | (engine->async_requests ? WAKE_THREAD : 0));
    publish_wake_flags(engine);
    bool is_busy = thread_pass(engine) || engine->thread_must_stop;
    mutex_unlock(&engine->mutex);
    if (!is_busy) sleep_on(descriptors, count, -1);
    store_release(&engine->thread_flags, 0);
}

static void *run_progress_thread(void *argument) {
    Engine *engine = argument;
    store_release(&engine->thread_id, (int)syscall(SYS_gettid));
    for (uint32_t passes = 0; !load_acquire(&engine->thread_must_stop);
         stand_back(engine, &passes)) {
        if (serve(engine)) work_while_busy(engine, passes);
        sleep_unless_busy(engine);
    }
    return NULL;
}

int engine_start(Engine *engine) {
    /* A first sleep in a shortage would take the descriptor that a listener has just set free. */
    Sleeper *first = new_sleeper(engine, NULL);
    list_remove(&first->node);
    list_append(&engine->idle_sleepers, &first->node);
    /* The thread inherits this mask. Signals must go to the program, to interrupt its waits. */
    sigset_t blocked, before;
    sigfillset(&blocked);
    int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (size_t index = 0; index < sizeof faults / sizeof *faults; index++)
        sigdelset(&blocked, faults[index]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int error = pthread_create(&engine->thread, NULL, run_progress_thread, engine);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    engine->thread_runs = !error;
    return error;
}

int engine_thread_id(Engine *engine) { return load_acquire(&engine->thread_id); }

void stop_progress_thread(Engine *engine) {
    if (!engine->thread_runs) return;
    engine->thread_runs = false;
    engine_lock(engine);
    store_release(&engine->thread_must_stop, true);
    notify(engine->kicks[THREAD_SIDE]);
    mutex_unlock(&engine->mutex);
    pthread_join(engine->thread, NULL);
}
