/* Times C calls on all ranks, and prints the microseconds for each as JSON. See compiled.py. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST = 4 << 20, WINDOW = 16, BATCHES = 9 };

static int rank, ranks, peer; /* the last of an odd number of ranks has no peer */
static double seconds;
static char *out, *in;
static MPI_Datatype strided;
static MPI_Win window;

static void latency(int bytes) { /* two messages */
    if (rank % 2 == 0) MPI_Send(out, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    MPI_Recv(in, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank % 2 == 1) MPI_Send(out, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
}

static void allreduce(int bytes) {
    MPI_Allreduce(out, in, bytes / sizeof(double), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void exchange_items(int messages, int count, MPI_Datatype datatype, int step) {
    MPI_Request requests[2 * WINDOW];
    for (int at = 0; at < messages; at++)
        MPI_Irecv(in + at * step, count, datatype, peer, at, MPI_COMM_WORLD, &requests[at]);
    for (int at = 0; at < messages; at++)
        MPI_Isend(out, count, datatype, peer, at, MPI_COMM_WORLD, &requests[messages + at]);
    MPI_Waitall(2 * messages, requests, MPI_STATUSES_IGNORE);
}

static void exchange(int bytes) { exchange_items(WINDOW, bytes, MPI_BYTE, bytes); }

static void strided_exchange(int bytes) { exchange_items(1, bytes / 64, strided, 0); }

static void sendrecv(int bytes) {
    MPI_Sendrecv(out, bytes, MPI_BYTE, peer, 0, in, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static void barrier(int bytes) { (void)bytes, MPI_Barrier(MPI_COMM_WORLD); }

static void bcast(int bytes) {
    static int calls;
    MPI_Bcast(in, bytes, MPI_BYTE, calls++ % ranks, MPI_COMM_WORLD);
}

static void allgather(int bytes) {
    MPI_Allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static void alltoall(int bytes) {
    MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static void put(int bytes) {
    MPI_Put(out, bytes, MPI_BYTE, (rank + 1) % ranks, 0, bytes, MPI_BYTE, window);
    MPI_Win_flush((rank + 1) % ranks, window);
}

static void dup(int bytes) {
    MPI_Comm comm;
    (void)bytes, MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_free(&comm);
}

static void comm_rank(int bytes) { (void)bytes, MPI_Comm_rank(MPI_COMM_WORLD, &rank); }

static double time_batch(void (*call)(int), int bytes, long repeats) {
    MPI_Barrier(MPI_COMM_WORLD);
    double elapsed = -MPI_Wtime();
    for (long repeat = 0; repeat < repeats; repeat++) call(bytes);
    elapsed += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return elapsed;
}

static int rising(const void *one, const void *other) {
    return (*(double *)one > *(double *)other) - (*(double *)one < *(double *)other);
}

/* The median batch, after those that found how many calls fill one. */
static void measure(const char *name, void (*call)(int), int bytes) {
    static const char *separator = "";
    double times[BATCHES];
    long repeats = 1;
    time_batch(call, bytes, 1);
    while (time_batch(call, bytes, repeats) < seconds / BATCHES / 2) repeats *= 2;
    for (int batch = 0; batch < BATCHES; batch++) times[batch] = time_batch(call, bytes, repeats);
    qsort(times, BATCHES, sizeof *times, rising);
    double each = times[BATCHES / 2] / repeats / (call == latency ? 2 : 1);
    if (rank == 0) printf("%s\"%s %d\": %g", separator, name, bytes, each * 1e6);
    separator = ", ";
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    peer = (rank ^ 1) < ranks ? rank ^ 1 : MPI_PROC_NULL;
    seconds = atof(argv[1]);
    out = memset(aligned_alloc(4096, LARGEST), 0, LARGEST);
    in = memset(aligned_alloc(4096, LARGEST), 0, LARGEST);
    MPI_Type_vector(8, 1, 2, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
    void *base;
    MPI_Win_allocate(4096, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);

    static const int SIZES[] = {8, 512, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, LARGEST};
    if (rank == 0) printf("{");
    for (int at = 0; at < 8; at++) measure("latency", latency, SIZES[at]);
    for (int at = 0; at < 8; at++) measure("allreduce", allreduce, SIZES[at]);
    for (int at = 0; at < 6; at += 2) measure("exchange", exchange, SIZES[at]);
    for (int at = 0; at < 6; at += 2) measure("bcast", bcast, SIZES[at]);
    measure("sendrecv", sendrecv, 8);
    measure("barrier", barrier, 0);
    measure("comm_rank", comm_rank, 0);
    measure("strided", strided_exchange, 4096);
    measure("allgather", allgather, 8);
    measure("alltoall", alltoall, 8);
    MPI_Win_lock_all(0, window);
    measure("put", put, 8);
    MPI_Win_unlock_all(window);
    measure("dup", dup, 0);
    if (rank == 0) printf("}\n");

    MPI_Win_free(&window);
    MPI_Type_free(&strided);
    MPI_Finalize();
}
