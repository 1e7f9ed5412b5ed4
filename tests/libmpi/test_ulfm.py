"""ULFM from C and Fortran."""

CONTINUE = ["--on-failure", "continue"]


def test_c_survivors_recover(run_main):
    body = """
        int flag = 1, count, value = 0, index;
        MPI_Comm smaller, again;
        MPI_Group group;
        MPI_Request request, other;
        MPI_Status status;
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
        CHECK(!MPIX_Comm_agree(WORLD, &flag));
        if (rank == 2) raise(SIGKILL);

        CHECK(MPI_Wait(&request, &status) == MPIX_ERR_PROC_FAILED_PENDING);
        CHECK(MPI_Waitany(1, &request, &index, &status) == MPIX_ERR_PROC_FAILED_PENDING);
        CHECK(index == 0 && request != MPI_REQUEST_NULL);
        CHECK(MPI_Barrier(WORLD) == MPIX_ERR_PROC_FAILED);
        flag = 6 + rank;
        CHECK(MPIX_Comm_agree(WORLD, &flag) == MPIX_ERR_PROC_FAILED && flag == 6);
        CHECK(!MPIX_Comm_get_failed(WORLD, &group) && !MPI_Group_size(group, &count) && count == 1);
        CHECK(!MPIX_Comm_failure_get_acked(WORLD, &group) && group == MPI_GROUP_EMPTY);
        CHECK(!MPIX_Comm_failure_ack(WORLD));
        CHECK(!MPIX_Comm_ack_failed(WORLD, 0, &count) && count == 1);
        MPI_Send(&size, 1, MPI_INT, 1 - rank, 0, WORLD);
        CHECK(!MPI_Wait(&request, &status) && value == 3);
        CHECK(!MPIX_Comm_iagree(WORLD, &flag, &other) && !MPI_Wait(&other, &status));

        if (rank) CHECK(!MPIX_Comm_revoke(WORLD));
        CHECK(MPI_Recv(&value, 1, MPI_INT, 1, 0, WORLD, &status) == MPIX_ERR_REVOKED);
        CHECK(MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD) == MPIX_ERR_REVOKED);
        CHECK(!MPIX_Comm_is_revoked(WORLD, &flag) && flag);
        CHECK(!MPIX_Comm_shrink(WORLD, &smaller));
        CHECK(!MPIX_Comm_ishrink(smaller, &again, &other) && !MPI_Wait(&other, &status));
        CHECK(!MPI_Allreduce(&rank, &value, 1, MPI_INT, MPI_SUM, again) && value == 1);
        CHECK(MPI_Send(&value, 1, MPI_INT, 2, 0, again) == MPI_ERR_RANK);
        puts("survived");
    """
    result = run_main(body, 3, before="#include <signal.h>", options=CONTINUE)
    assert result.check().lines == ["survived"] * 2


def test_fortran_survivors_recover(build, run):
    text = """
        program main
          use mpi
          integer :: rank, error, smaller, flag
          logical :: revoked
          call mpi_init(error)
          call mpi_comm_rank(mpi_comm_world, rank, error)
          call mpi_comm_set_errhandler(mpi_comm_world, mpi_errors_return, error)
          if (rank == 0) call kill(getpid(), 9)
          flag = rank + 1
          call mpix_comm_agree(mpi_comm_world, flag, error)
          if (error /= mpix_err_proc_failed .or. flag /= 2) error stop 1
          call mpix_comm_revoke(mpi_comm_world, error)
          call mpix_comm_is_revoked(mpi_comm_world, revoked, error)
          call mpix_comm_shrink(mpi_comm_world, smaller, error)
          call mpi_comm_rank(smaller, rank, error)
          print '(i0, l2)', rank, revoked
          call mpi_finalize(error)
        end
    """
    result = run(build(text, name="program.f90"), 3, options=CONTINUE)
    assert result.check().lines == ["0 T", "1 T"]
