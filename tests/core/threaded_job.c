#include "threaded_job.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "transport/transports.h"

enum { JOB_BUDGET = 256 << 10, MOST_THREADS = 4 };

struct Job job;

/* `engine_sleep` wakes now and then to look for signals, which would hide a lost wake-up. */
int __real_ppoll(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *);

int __wrap_ppoll(struct pollfd *watched, nfds_t count, const struct timespec *limit,
                 const sigset_t *mask) {
    bool is_long = limit && (limit->tv_sec || limit->tv_nsec >= 100000000);
    return __real_ppoll(watched, count, is_long ? NULL : limit, mask);
}

/* ---- Links ---- */

static void shared_memory_pair(Link *links[2]) {
    uint32_t capacity = ONE_OF(1 << 16, 1 << 20);
    int memfd = memfd_create("rings", MFD_CLOEXEC), program[2], thread[2];
    int pid = one_in(3) ? 0 : getpid();
    CHECK(memfd >= 0 && ftruncate(memfd, shared_memory_size(capacity)) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, program) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, thread) == 0);
    for (int end = 0; end < 2; end++)
        CHECK(links[end] =
                  shared_memory_link_new(memfd, capacity, end, program[end], thread[end], pid));
    close(memfd);
}

static void connect_over_loopback(int sockets[2]) {
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, &address, length) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, &address, &length) == 0);
    CHECK(connect(sockets[0] = socket(AF_INET, SOCK_STREAM, 0), &address, length) == 0);
    CHECK((sockets[1] = accept(listener, NULL, NULL)) >= 0);
    close(listener);
    for (int end = 0; end < 2; end++)
        setsockopt(sockets[end], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

enum { LACKS_OPENSSL = 77 }; /* an exit status that test_core.py knows */

static void shake_hands(Tls *ends[2]) {
    static char flight[TLS_LARGEST_FLIGHT], answer[TLS_LARGEST_FLIGHT];
    static bool is_loaded;
    if (!is_loaded && tls_load("libssl.so.3") && tls_load("libssl.so.1.1")) _exit(LACKS_OPENSSL);
    is_loaded = true;
    int64_t size;
    for (int end = 0; end < 2; end++) ends[end] = tls_new(end, (unsigned char[TLS_KEY_BYTES]){7});
    for (int step = 0; step < 4; step++) {
        char *out = step % 2 ? answer : flight;
        CHECK(tls_handshake(ends[step % 2], out, &size) == (step >= 2));
        tls_feed(ends[!(step % 2)], out, size);
    }
}

/* A local socket with a small buffer cuts frames at odd places, which loopback seldom does. */
static void tcp_pair(Link *links[2]) {
    int sockets[2];
    if (one_in(2)) {
        connect_over_loopback(sockets);
    } else {
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
        for (int end = 0; end < 2; end++)
            setsockopt(sockets[end], SOL_SOCKET, SO_SNDBUF, &(int){ONE_OF(5003, 50021)},
                       sizeof(int));
    }
    Tls *ends[2] = {NULL, NULL};
    if (one_in(2)) shake_hands(ends);
    for (int end = 0; end < 2; end++) links[end] = tcp_link_new(sockets[end], ends[end]);
}

void link_pair(Medium medium, Link *links[2]) {
    (medium == TCP ? tcp_pair : shared_memory_pair)(links);
}

void job_attach(int rank, int other, Link *link) {
    Peer *peer = job.processes[rank].peers[other];
    CHECK(!peer_attach(peer, link, peer, rank == other));
}

/* ---- The job's life ---- */

void job_begin(int size, Medium medium) {
    const TransportTable *tables[] = {&SELF_TRANSPORT, &SHARED_MEMORY_TRANSPORT, &TCP_TRANSPORT};
    job = (struct Job){size, 1, .polls = one_in(4)};
    for (int rank = 0; rank < size; rank++) {
        Process *self = &job.processes[rank];
        CHECK(self->engine = engine_new(tables, LENGTH(tables)));
        engine_configure(self->engine, job.polls ? 50000 : 0, job.polls ? 5000 : 0);
        CHECK(!engine_start(self->engine));
        for (int other = 0; other < size; other++)
            self->peers[other] = peer_new(self->engine, "job", other, JOB_BUDGET);
        job_attach(rank, rank, self_link_new());
        for (int other = 0; other < rank && medium != NO_LINKS; other++) {
            Link *links[2];
            link_pair(medium, links);
            job_attach(rank, other, links[0]), job_attach(other, rank, links[1]);
        }
    }
}

Context *job_context(int rank, uint64_t id) {
    return context_new(job.processes[rank].engine, id, id, rank, job.size,
                       job.processes[rank].peers);
}

void job_kill(int rank) {
    engine_stop(job.processes[rank].engine);
    take_events(job.processes[rank].engine);
}

void job_end(void) {
    for (int rank = 0; rank < job.size; rank++) job_kill(rank);
    for (Process *self = job.processes; self < job.processes + job.size; self++) {
        for (int other = 0; other < job.size; other++) peer_release(self->peers[other]);
        engine_free(self->engine);
    }
}

typedef struct {
    pthread_t id;
    int rank, thread;
    uint64_t seed;
    void (*program)(int, int);
} Thread;

static void *run_thread(void *argument) {
    Thread *self = argument;
    random_seed(self->seed);
    self->program(self->rank, self->thread);
    take_events(job.processes[self->rank].engine); /* its last call may have ended others' waits */
    return NULL;
}

void job_run(int threads, void (*program)(int rank, int thread)) {
    Thread all[MOST_PROCESSES * MOST_THREADS];
    CHECK(threads <= MOST_THREADS);
    job.threads = threads;
    for (int index = 0; index < job.size * threads; index++) {
        all[index] = (Thread){0, index / threads, index % threads, random_below(1 << 30), program};
        CHECK(!pthread_create(&all[index].id, NULL, run_thread, &all[index]));
    }
    for (int index = 0; index < job.size * threads; index++) pthread_join(all[index].id, NULL);
}

/* ---- Waiting ---- */

void take_events(Engine *engine) {
    for (Event *event; (event = engine_next_event(engine));) {
        if (event->kind == REQUEST_READY) {
            int *flag = event_owner(event);
            store_release(flag, true);
            engine_wake(engine, flag);
        } else if (event->kind == LINK_ENDED) {
            Link *link = container_of(event, Link, ended);
            peer_end(link->owner, true);
            link->table->free_link(link);
        } else {
            CHECK_EQUAL(event->kind, RECEIVES_STRANDED);
        }
    }
}

void block_until(Engine *engine, const int *flag) {
    Polling polling = {0};
    int timed_out = false;
    if (job.polls && one_in(2)) engine_spin(engine, flag, 2000);
    do {
        if (job.polls && !polling.gave_up) engine_poll_while_busy(engine, flag, &polling);
        else engine_sleep(engine, flag, &timed_out);
        CHECK(!timed_out);
        take_events(engine);
    } while (!load_acquire(flag));
    engine_arm_notification(engine);
}

/* As an event loop does. A loop is woken by whichever thread takes its event, so only one that is
 * alone with the progress thread can rely on these descriptors. */
static void listen_until(Engine *engine, const int *flag) {
    int descriptors[MOST_DESCRIPTORS], count = engine_descriptors(engine, descriptors);
    struct pollfd watched[MOST_DESCRIPTORS];
    for (int index = 0; index < count; index++)
        watched[index] = (struct pollfd){descriptors[index], POLLIN, 0};
    engine_listen(engine, true);
    engine_poll(engine);
    while (take_events(engine), !load_acquire(flag)) {
        poll(watched, count, -1);
        engine_acknowledge(engine);
    }
    engine_listen(engine, false);
}

void wait_for(Request *request) {
    if (!request) return;
    Engine *engine = request->engine;
    int has_ended = false;
    if (one_in(2)) block_until(engine, &request->done);
    else if (!request_adopt(request, &has_ended)) take_events(engine);
    else if (job.threads == 1 && one_in(2)) listen_until(engine, &has_ended);
    else block_until(engine, &has_ended);
}

void complete(Request *request) {
    if (!request) return;
    wait_for(request);
    if (request->failure) check_failed(__FILE__, __LINE__, request->failure->text);
    request_release(request);
}
