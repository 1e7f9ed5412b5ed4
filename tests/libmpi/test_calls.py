"""C programs, where the direct path and the general one meet."""

import sys
from pathlib import Path

import pytest

from mpiaio import errors


def test_messages_of_every_size_keep_their_order_across_both_paths(run_main):
    run_main(
        """
        enum { ROUNDS = 300, MOST = 1 << 18 };
        static int data[MOST];
        srand(17);
        for (int round = 0; round < ROUNDS; round++) {
            int count = rand() % (2 << rand() % 18), way = rand() % 4, sender = rand() % 2, got;
            MPI_Request request;
            MPI_Status status;
            MPI_Message message;
            if (rand() % 50 == 0 && rank == round % 2) usleep(3000); /* longer than the spin */
            if (rank == sender) {
                for (int at = 0; at < count; at++) data[at] = at + round;
                if (way == 0) MPI_Send(data, count, MPI_INT, !rank, round, WORLD);
                if (way == 1) MPI_Ssend_c(data, count, MPI_INT, !rank, round, WORLD);
                if (way == 2) MPI_Isend(data, count, MPI_INT, !rank, round, WORLD, &request);
                if (way == 3) MPI_Send_init(data, count, MPI_INT, !rank, round, WORLD, &request);
                if (way == 3) MPI_Start(&request);
                if (way >= 2) MPI_Wait(&request, MPI_STATUS_IGNORE);
                if (way == 3) MPI_Request_free(&request);
                continue;
            }
            if (round % 3 == 0) {
                MPI_Recv(data, MOST, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            } else if (round % 3 == 1) {
                MPI_Irecv(data, MOST, MPI_INT, !rank, MPI_ANY_TAG, WORLD, &request);
                for (got = 0; !got;) (way % 2 ? MPI_Test(&request, &got, &status)
                                              : MPI_Testall(1, &request, &got, &status));
                CHECK(request == MPI_REQUEST_NULL);
            } else {
                MPI_Mprobe(!rank, MPI_ANY_TAG, WORLD, &message, &status);
                MPI_Mrecv(data, MOST, MPI_INT, &message, &status);
            }
            MPI_Get_count(&status, MPI_INT, &got);
            CHECK(got == count && status.MPI_TAG == round && status.MPI_SOURCE == sender);
            for (int at = 0; at < count; at++) CHECK(data[at] == at + round);
        }
        """
    ).check()


@pytest.mark.parametrize("transport", ["auto", "tcp"])
@pytest.mark.parametrize("ranks", [2, 3])
def test_reductions_of_every_size_in_place_and_not(run_main, ranks, transport):
    run_main(
        """
        enum { MOST = 1 << 17 };
        static long in[MOST], out[MOST];
        srand(5);
        for (int round = 0; round < 120; round++) {
            int count = rand() % (2 << rand() % 17), in_place = rand() % 2, root = rand() % size;
            for (int at = 0; at < count; at++) in[at] = out[at] = (long)at * (rank + 1) + round;
            if (rand() % 20 == 0 && rank == root) usleep(3000);
            if (round % 3) {
                MPI_Allreduce(in_place ? MPI_IN_PLACE : in, out, count, MPI_LONG, MPI_SUM, WORLD);
            } else {
                void *source = in_place && rank == root ? MPI_IN_PLACE : in;
                MPI_Reduce(source, rank == root ? out : 0, count, MPI_LONG, MPI_SUM, root, WORLD);
                MPI_Bcast(out, count, MPI_LONG, root, WORLD);
            }
            for (int at = 0; at < count; at++)
                CHECK(out[at] == (long)at * size * (size + 1) / 2 + round * size);
        }
        """,
        ranks,
        env={"MPIAIO_TRANSPORT": transport},
    ).check()


def test_a_request_outlives_its_datatype_and_its_communicator(run_main):
    run_main(
        """
        for (int round = 0; round < 50; round++) {
            int stride = 2 + round % 3, in[40] = {0}, out[10];
            MPI_Comm comm;
            MPI_Datatype column;
            MPI_Request both[2];
            MPI_Comm_dup(WORLD, &comm);
            MPI_Type_vector(10, 1, stride, MPI_INT, &column), MPI_Type_commit(&column);
            MPI_Irecv(in, 1, column, !rank, 0, comm, &both[0]);
            MPI_Type_free(&column);
            for (int at = 0; at < 10; at++) out[at] = at + 1;
            if (round % 10 == rank) usleep(3000);
            MPI_Issend(out, 10, MPI_INT, !rank, 0, comm, &both[1]);
            MPI_Comm_free(&comm);
            MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
            for (int at = 0; at < 10 * stride; at++)
                CHECK(in[at] == (at % stride ? 0 : at / stride + 1));
        }
        """
    ).check()


def test_a_request_keeps_the_error_handler_of_its_freed_communicator(run_main):
    run_main(
        """
        int in, out[2] = {0};
        MPI_Comm comm;
        MPI_Request request;
        MPI_Comm_dup(WORLD, &comm), MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        MPI_Irecv(&in, 1, MPI_INT, 0, 0, comm, &request), MPI_Send(out, 2, MPI_INT, 0, 0, comm);
        MPI_Comm_free(&comm), MPI_Comm_dup(WORLD, &comm);
        CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_ERR_TRUNCATE);
        """,
        None,
    ).check()


def test_callbacks_can_use_a_freed_datatype_and_do_not_keep_it(run_main):
    before = """
        static int nbytes;
        static void measure(void *in, void *out, int *count, MPI_Datatype *type) {
            MPI_Type_size(*type, &nbytes);
        }
        static int delete(MPI_Datatype type, int key, void *value, void *state) {
            return MPI_Type_size(type, &(int){0});
        }
    """
    body = """
        int in[2], out[2], key;
        MPI_Op op;
        MPI_Request request;
        MPI_Datatype type, first = 0, latest;
        MPI_Op_create(measure, 1, &op);
        MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, delete, &key, 0);
        for (int round = 0; round < 500; round++) {
            MPI_Type_contiguous(2, MPI_INT, &type), MPI_Type_commit(&type);
            MPI_Type_set_attr(type, key, 0), latest = type, first = first ?: type;
            if (round < 5) MPI_Iallreduce(in, out, 1, type, op, WORLD, &request);
            MPI_Type_free(&type);
            if (round < 5) MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        CHECK((rank || nbytes == 8) && latest - first < 20); /* the handles are used again */
    """
    run_main(body, before=before).check()


def test_a_call_that_cannot_give_its_results_keeps_no_handle(run_main):
    before = """
        static int deleted;
        static int delete(MPI_Datatype type, int key, void *value, void *state) {
            return !++deleted;
        }
    """
    body = """
        int key, integers[1];
        MPI_Aint addresses[1];
        MPI_Datatype inner, outer, types[1], untouched = MPI_DATATYPE_NULL;
        MPI_Offset disp;
        MPI_File file;
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, delete, &key, 0);
        MPI_Type_contiguous(2, MPI_INT, &inner), MPI_Type_set_attr(inner, key, 0);
        MPI_Type_contiguous(3, inner, &outer);
        CHECK(MPI_Type_get_contents(outer, 0, 1, 1, integers, addresses, types) == MPI_ERR_ARG);
        CHECK(MPI_Type_get_contents(outer, 1, 1, 0, integers, addresses, types) == MPI_ERR_ARG);
        CHECK(MPI_Type_get_contents(outer, 1, 1, 1, 0, addresses, types) == MPI_ERR_ARG);
        CHECK(MPI_Type_get_contents(outer, 1, 1, 1, integers, addresses, 0) == MPI_ERR_ARG);
        CHECK(MPI_Type_get_contents_c(outer, 0, 0, 0, 1, 0, 0, 0, types) == MPI_ERR_ARG);
        CHECK(MPI_Type_get_contents(MPI_INT, 0, 0, 0, 0, 0, 0) == MPI_ERR_TYPE);
        CHECK(!MPI_Type_get_contents(outer, 1, 1, 1, integers, 0, types) && integers[0] == 3);
        MPI_Type_free(&types[0]), MPI_Type_free(&inner);
        CHECK(deleted == 1);

        MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
        CHECK(MPI_File_get_view(file, &disp, &untouched, &untouched, 0) == MPI_ERR_ARG);
        CHECK(untouched == MPI_DATATYPE_NULL);
        MPI_File_close(&file);
    """
    run_main(body, None, before=before).check()


def test_a_send_that_is_refused_fails_its_sendrecv_at_once(run_main):
    run_main(
        """
        int in, out = 0;
        MPI_Request request;
        MPI_Status status;
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        MPI_Irecv(&in, 1, MPI_INT, !rank, 0, WORLD, &request);
        MPI_Ssend(&out, 1, MPI_INT, !rank, 0, WORLD), MPI_Barrier(WORLD);
        CHECK(MPI_Sendrecv(&in, 1, MPI_INT, !rank, 1, &out, 1, MPI_INT, !rank, 1, WORLD, &status) ==
              MPI_ERR_BUFFER);
        MPI_Wait(&request, &status);
        """
    ).check()


def test_a_cancelled_receive_takes_no_message(run_main):
    run_main(
        """
        int value = 0, is_cancelled;
        MPI_Request request;
        MPI_Status status;
        MPI_Irecv(&value, 1, MPI_INT, !rank, 0, WORLD, &request);
        MPI_Cancel(&request), MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        CHECK(is_cancelled);
        MPI_Barrier(WORLD);
        MPI_Sendrecv(&rank, 1, MPI_INT, !rank, 0, &value, 1, MPI_INT, !rank, 0, WORLD, &status);
        CHECK(value == !rank);
        """
    ).check()


def test_callbacks_get_their_handles_and_state(run_main):
    before = """
        static int deleted, handled;
        static void keep_later(void *in, void *out, int *count, MPI_Datatype *type) {
            CHECK(*type == MPI_INT);
            for (int at = 0; at < *count; at++) ((int *)out)[at] += 10 * ((int *)in)[at];
        }
        static int copy(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag) {
            *(char **)out = (char *)in + 1, *flag = 1;
            return comm == WORLD && state == &deleted ? MPI_SUCCESS : MPI_ERR_OTHER;
        }
        static int delete(MPI_Comm comm, int key, void *value, void *state) { return !++deleted; }
        static void handle(MPI_Comm *comm, int *code, ...) { MPI_Error_class(*code, &handled); }
    """
    body = """
        int digit = rank + 1, digits, key, flag;
        char *value;
        MPI_Op op;
        MPI_Comm comm;
        MPI_Errhandler handler;
        MPI_Op_create(keep_later, 0, &op);
        MPI_Allreduce(&digit, &digits, 1, MPI_INT, op, WORLD);
        CHECK(digits == 12);
        MPI_Comm_create_keyval(copy, delete, &key, &deleted);
        MPI_Comm_set_attr(WORLD, key, "abc");
        MPI_Comm_create_errhandler(handle, &handler), MPI_Comm_set_errhandler(WORLD, handler);
        MPI_Errhandler_free(&handler);
        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_get_attr(comm, key, &value, &flag);
        CHECK(flag && !strcmp(value, "bc"));
        CHECK(MPI_Send(&key, 1, MPI_INT, 7, 0, comm) && handled == MPI_ERR_RANK);
        MPI_Comm_free(&comm);
        CHECK(deleted == 1);
    """
    run_main(body, before=before).check()


def test_absolute_addresses_windows_and_spawning(run_main):
    result = run_main(
        """
        MPI_Comm parent, children;
        struct { int number; double real; } item = {0, 0};
        MPI_Aint addresses[2];
        MPI_Datatype type, types[] = {MPI_INT, MPI_DOUBLE};
        MPI_Get_address(&item.number, &addresses[0]), MPI_Get_address(&item.real, &addresses[1]);
        MPI_Type_create_struct(2, (int[]){1, 1}, addresses, types, &type), MPI_Type_commit(&type);
        MPI_Comm_get_parent(&parent);
        if (parent == MPI_COMM_NULL) {
            MPI_Comm_spawn(argv[0], (char *[]){"a b", 0}, 2, MPI_INFO_NULL, 0, WORLD, &children,
                           MPI_ERRCODES_IGNORE);
            item.number = 3, item.real = 0.5;
            MPI_Bcast(MPI_BOTTOM, 1, type, MPI_ROOT, children);
            MPI_Comm_disconnect(&children);
        } else {
            int *counter, before;
            MPI_Win window;
            MPI_Bcast(MPI_BOTTOM, 1, type, 0, parent);
            MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, WORLD, &counter, &window);
            *counter = 0;
            MPI_Win_fence(0, window);
            MPI_Fetch_and_op(&item.number, &before, MPI_INT, 0, 0, MPI_SUM, window);
            MPI_Win_fence(0, window);
            if (!rank) printf("%s %d %g\\n", argv[1], *counter, item.real), fflush(stdout);
            MPI_Win_free(&window), MPI_Comm_disconnect(&parent);
        }
        """,
        1,
    )
    assert result.check().lines == ["a b 6 0.5"]


BAD_CALLS = {
    "MPI_Send(&value, 1, MPI_INT, 9, 0, WORLD)": "RANK",
    "MPI_Send(&value, 1, MPI_INT, 0, -5, WORLD)": "TAG",
    "MPI_Send(&value, -1, MPI_INT, 0, 0, WORLD)": "COUNT",
    "MPI_Send(0, 1, MPI_INT, 0, 0, WORLD)": "BUFFER",
    "MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD)": "BUFFER",
    "MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD)": "TYPE",
    "MPI_Send(&value, 1, 12345, 0, 0, WORLD)": "TYPE",
    "MPI_Send(&value, 1, uncommitted, 0, 0, WORLD)": "TYPE",
    "MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL)": "COMM",
    "MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_INT)": "COMM",
    "MPI_Send(&value, 1, MPI_INT, 0, 0, freed)": "COMM",
    "MPI_Send_c(&value, 1L << 62, MPI_INT, 0, 0, WORLD)": "COUNT",
    "MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, 0)": "ARG",
    "MPI_Wait(0, MPI_STATUS_IGNORE)": "ARG",
    "MPI_Wait((MPI_Request[]){0xEC001234}, MPI_STATUS_IGNORE)": "REQUEST",
    "MPI_Waitall(-1, &value, MPI_STATUSES_IGNORE)": "COUNT",
    "MPI_Comm_rank(WORLD, 0)": "ARG",
    "MPI_Comm_free((MPI_Comm[]){WORLD})": "COMM",
    "MPI_Bcast(&value, 1, MPI_INT, 9, WORLD)": "ROOT",
    "MPI_Allreduce(&value, &other, 1, MPI_INT, MPI_OP_NULL, WORLD)": "OP",
    "MPI_Allreduce(&value, &other, 1, MPI_FLOAT, MPI_BAND, WORLD)": "OP",
    "MPI_Allreduce(&value, 0, 1, MPI_INT, MPI_SUM, WORLD)": "BUFFER",
    "MPI_Allgatherv(&value, 1, MPI_INT, &other, 0, 0, MPI_INT, WORLD)": "ARG",
    "MPI_Group_size(WORLD, &value)": "GROUP",
    "MPI_Cart_coords(WORLD, 0, 1, &value)": "TOPOLOGY",
    "MPI_Type_indexed(2, 0, 0, MPI_INT, &value)": "ARG",
    "MPI_Comm_set_name(WORLD, 0)": "ARG",
    "MPI_Comm_get_attr(WORLD, 777, &pointer, &value)": "KEYVAL",
    "MPI_Info_get_nkeys(MPI_INFO_NULL, &value)": "INFO",
    "MPI_Win_fence(0, MPI_WIN_NULL)": "WIN",
    "MPI_File_sync((MPI_File)&value)": "FILE",
    'MPI_File_open(WORLD, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file)': "NO_SUCH_FILE",
    "MPI_Sendrecv(&pointer, 2, MPI_INT, 0, 0, &value, 1, MPI_INT, 0, 0, WORLD, &got)": "TRUNCATE",
}


def test_a_bad_argument_returns_its_class(run_main):
    body = """
        int value, other, class;
        void *pointer;
        MPI_Status got;
        MPI_File file;
        MPI_Comm comm, freed;
        MPI_Datatype uncommitted;
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        MPI_Type_contiguous(1, MPI_INT, &uncommitted);
        MPI_Comm_dup(WORLD, &comm), MPI_Barrier(freed = comm), MPI_Comm_free(&comm);
    """
    for index, (call, name) in enumerate(BAD_CALLS.items()):
        body += f"""MPI_Error_class({call}, &class);
            if (class != MPI_ERR_{name}) printf("{index} %d\\n", class);"""
    wrong = [line.split() for line in run_main(body, None).check().lines]
    assert {[*BAD_CALLS][int(index)]: error_class for index, error_class in wrong} == {}


def test_no_bad_argument_of_any_call_crashes_or_has_an_unknown_cause(start):
    result = start(sys.executable, Path(__file__).with_name("bad_arguments.py")).finish()
    assert result.status == 0, result.stdout[-200:] + result.stderr
    assert len(result.lines) > 6000
    unexplained = [line for line in result.lines if line.endswith(f" {errors.ERR_OTHER}")]
    assert {line.split()[0] for line in unexplained} == {"MPI_Init", "MPI_Init_thread"}  # twice


def test_by_default_an_error_ends_the_job_and_names_its_line(run_main, tmp_path):
    result = run_main("if (rank) MPI_Send(&rank, 1, MPI_INT, 9, 0, WORLD);\nMPI_Barrier(WORLD);")
    lines = (tmp_path / "program.c").read_text().splitlines()
    [line] = [number for number, text in enumerate(lines, 1) if "MPI_Send" in text]
    assert result.status != 0
    assert f"program.c:{line} failed on rank 1" in result.stderr and "9" in result.stderr
