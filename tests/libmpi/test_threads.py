"""Threads of a C program. They switch far more often than usual, to bring races out."""

THREADS = """
    #include <dlfcn.h>
    #include <pthread.h>
    #include <semaphore.h>
    #define PYTHON(name) ((int (*)())dlsym(0, #name))
    static pthread_t threads[4];
    static void switch_often(void) {
        int state = PYTHON(PyGILState_Ensure)();
        PYTHON(PyRun_SimpleString)("import sys; sys.setswitchinterval(1e-5)");
        PYTHON(PyGILState_Release)(state);
    }
"""

EACH_ON_A_DUPLICATE = """
    MPI_Comm comms[4];
    switch_often();
    for (int at = 0; at < 4; at++) MPI_Comm_dup(WORLD, &comms[at]);
    for (int at = 0; at < 4; at++) pthread_create(&threads[at], 0, work, &comms[at]);
    for (int at = 0; at < 4; at++) pthread_join(threads[at], 0);
"""


def test_threads_communicate_at_once(run_main):
    work = """
    static void *work(void *given) {
        MPI_Comm comm = *(MPI_Comm *)given, part;
        for (int round = 0; round < 300; round++) {
            int got = -1, total;
            MPI_Request both[2];
            MPI_Irecv(&got, 1, MPI_INT, !rank, 0, comm, &both[0]);
            MPI_Issend(&round, 1, MPI_INT, !rank, 0, comm, &both[1]);
            MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
            MPI_Allreduce(&got, &total, 1, MPI_INT, MPI_SUM, comm);
            CHECK(got == round && total == 2 * round);
            if (round % 30 == 0) MPI_Comm_split(comm, 0, 0, &part), MPI_Comm_free(&part);
        }
        return 0;
    }
    """
    run_main(EACH_ON_A_DUPLICATE, before=THREADS + work).check()


def test_a_handle_that_is_used_again_means_the_new_communicator(run_main):
    work = """
    static void *work(void *given) {
        for (int round = 0, found; round < 10000; round++) {
            MPI_Comm comm;
            MPI_Message message;
            MPI_Comm_dup(*(MPI_Comm *)given, &comm);
            MPI_Send(0, 0, MPI_INT, 0, 0, comm);
            MPI_Improbe(0, 0, comm, &found, &message, MPI_STATUS_IGNORE);
            CHECK(found);
            MPI_Mrecv(0, 0, MPI_INT, &message, MPI_STATUS_IGNORE), MPI_Comm_free(&comm);
        }
        return 0;
    }
    """
    run_main(EACH_ON_A_DUPLICATE, None, before=THREADS + work).check()


def test_one_thread_cancels_what_another_waits_for(run_main):
    work = """
    enum { ROUNDS = 10000 };
    static MPI_Request shared;
    static sem_t posted;
    static void *work(void *unused) {
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Request request;
            MPI_Irecv(0, 0, MPI_INT, 0, 0, WORLD, &request);
            shared = request, sem_post(&posted);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        return 0;
    }
    """
    body = """
        switch_often(), sem_init(&posted, 0, 0), pthread_create(threads, 0, work, 0);
        for (int round = 0; round < ROUNDS; round++) {
            sem_wait(&posted);
            MPI_Request request = shared;
            MPI_Cancel(&request);
            CHECK(request != MPI_REQUEST_NULL);
        }
        pthread_join(*threads, 0);
    """
    run_main(body, None, before=THREADS + work).check()


def test_a_thread_can_be_joined_by_one_that_holds_the_gil(run_main):
    work = """
    static pthread_barrier_t both;
    static void *work(void *unused) {
        MPI_Group group;
        MPI_Comm_group(WORLD, &group);
        pthread_barrier_wait(&both), pthread_barrier_wait(&both);
        return 0;
    }
    """
    body = """
        pthread_barrier_init(&both, 0, 2), pthread_create(threads, 0, work, 0);
        pthread_barrier_wait(&both);
        int state = PYTHON(PyGILState_Ensure)();
        pthread_barrier_wait(&both), pthread_join(*threads, 0);
        PYTHON(PyGILState_Release)(state);
    """
    run_main(body, None, before=THREADS + work).check()
