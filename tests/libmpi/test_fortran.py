"""What differs in Fortran: strings, logicals, indices, sentinels, callbacks and handles."""

import pytest

CHECKS = """
  integer :: rank, total, error, index, info, length, grid, key, op, dims(1), coords(1)
  integer :: requests(2), status(mpi_status_size), pair(2), best(2), pointed
  integer(mpi_address_kind) :: value, address(1)
  integer, volatile :: far
  logical :: flag, periods(1)
  character(12) :: text
  external :: digits
  call mpi_init(error)
  call mpi_comm_rank(mpi_comm_world, rank, error)

  total = rank + 1
  call mpi_allreduce(mpi_in_place, total, 1, mpi_integer, mpi_sum, mpi_comm_world, error)
  if (total /= 3) error stop 1
  pair = (/ 5 - rank, rank /)
  call mpi_allreduce(pair, best, 1, mpi_2integer, mpi_minloc, mpi_comm_world, error)
  if (any(best /= (/ 4, 1 /))) error stop 2
  call mpi_op_create(digits, .false., op, error)
  call mpi_allreduce(rank + 1, total, 1, mpi_integer, op, mpi_comm_world, error)
  if (total /= 12) error stop 3

  requests(1) = mpi_request_null
  call mpi_irecv(total, 1, mpi_integer, 1 - rank, 7, mpi_comm_world, requests(2), error)
  call mpi_send(rank, 1, mpi_integer, 1 - rank, 7, mpi_comm_world, error)
  call mpi_waitany(2, requests, index, status, error)
  if (index /= 2 .or. status(mpi_source) /= 1 - rank .or. status(mpi_tag) /= 7) error stop 4
  call mpi_waitany(2, requests, index, mpi_status_ignore, error)
  if (index /= mpi_undefined) error stop 5

  call mpi_info_create(info, error)
  call mpi_info_set(info, ' key  ', '  a b ', error)
  text = repeat('x', 12)
  call mpi_info_get(info, 'key', 12, text, flag, error)
  if (.not. flag .or. text /= 'a b') error stop 6
  call mpi_comm_set_name(mpi_comm_world, 'all  ', error)
  call mpi_comm_get_name(mpi_comm_world, text, length, error)
  if (text /= 'all' .or. length /= 3) error stop 7

  call mpi_cart_create(mpi_comm_world, 1, (/ 2 /), (/ .true. /), .false., grid, error)
  call mpi_cart_get(grid, 1, dims, periods, coords, error)
  if (.not. periods(1) .or. coords(1) /= rank) error stop 8

  call mpi_comm_get_attr(mpi_comm_world, mpi_tag_ub, value, flag, error)
  if (value /= huge(1)) error stop 9
  call mpi_comm_create_keyval(mpi_comm_dup_fn, mpi_comm_null_delete_fn, key, value, error)
  call mpi_comm_set_attr(mpi_comm_world, key, -2_mpi_address_kind**40, error)
  call mpi_comm_dup(mpi_comm_world, grid, error)
  call mpi_comm_get_attr(grid, key, value, flag, error)
  if (.not. flag .or. value /= -2_mpi_address_kind**40) error stop 10

  far = 10 * (rank + 1)
  call mpi_get_address(far, address(1), error)
  call mpi_type_create_hindexed(1, (/ 1 /), address, mpi_integer, pointed, error)
  call mpi_type_commit(pointed, error)
  call mpi_bcast(mpi_bottom, 1, pointed, 1, mpi_comm_world, error)
  if (far /= 20) error stop 11

  call mpi_comm_set_errhandler(grid, mpi_errors_return, error)
  call mpi_send(rank, 1, mpi_integer, 9, 0, grid, error)
  if (error /= mpi_err_rank .or. mpi_wtime() <= 0) error stop 12
  call mpi_finalize(error)
  print '(a)', 'ok'
end program

subroutine digits(earlier, later, count, datatype)
  integer :: count, datatype, earlier(count), later(count)
  later = 10 * earlier + later
end subroutine
"""


@pytest.mark.parametrize(
    ("heading", "flags"),
    [
        ("use mpi\n  implicit none", []),
        ("implicit none\n  include 'mpif.h'", ["-fallow-argument-mismatch"]),
        ("implicit none\n  include 'mpif.h'", ["-fallow-argument-mismatch", "-fsecond-underscore"]),
    ],
    ids=["module", "header", "two underscores"],
)
def test_a_program(build, run, heading, flags):
    program = build(f"program checks\n  {heading}{CHECKS}", *flags, name="checks.f90")
    assert run(program).check().lines == ["ok", "ok"]


def test_the_header_suits_fixed_form(build, run):
    lines = ["INCLUDE 'mpif.h'", "CALL MPI_INIT(I)", "CALL MPI_COMM_SIZE(MPI_COMM_WORLD, N, I)"]
    lines += ["CALL MPI_FINALIZE(I)", "PRINT '(I1)', N", "END"]
    text = "C     Fixed form\n" + "".join(f"      {line}\n" for line in lines)
    assert run(build(text, name="fixed.f")).check().lines == ["2", "2"]


def test_sizeof_is_generic(build, run):
    text = """
        use mpi
        integer :: sizes(2), error
        call mpi_sizeof(1d0, sizes(1), error)
        call mpi_sizeof((/ 1_2, 2_2 /), sizes(2), error)
        print '(2i1)', sizes
        end
    """
    assert run(build(text, name="sizes.f90"), None).check().lines == ["82"]


def test_memory_comes_as_a_c_pointer(build, run):
    text = """
        use mpi
        use iso_c_binding
        type(c_ptr) :: base, found
        integer, pointer :: value
        integer :: window, unit, error
        integer(mpi_address_kind) :: nbytes = 4
        call mpi_init(error)
        call mpi_win_allocate_shared(nbytes, 4, mpi_info_null, mpi_comm_world, base, window, error)
        call mpi_win_shared_query_cptr(window, 0, nbytes, unit, found, error)
        call c_f_pointer(found, value)
        if (c_associated(base, found)) value = 7
        call mpi_win_fence(0, window, error)
        call mpi_f_sync_reg(value)
        print '(i1)', value
        call mpi_win_free(window, error)
        call mpi_finalize(error)
        end
    """
    assert run(build(text, name="shared.f90")).check().lines == ["7", "7"]


def test_handles_and_statuses_pass_between_the_languages(build, run):
    in_c = """
        #include <mpi.h>
        void describe_(MPI_Fint *comm, MPI_Fint *status, MPI_Fint *file, int *out) {
            MPI_Status converted;
            MPI_Comm_size(MPI_Comm_f2c(*comm), &out[0]);
            MPI_Status_f2c(status, &converted), MPI_Get_count(&converted, MPI_INT, &out[1]);
            MPI_File_get_amode(MPI_File_f2c(*file), &out[2]);
        }
    """
    in_fortran = """
        use mpi
        integer :: comm, file, error, status(mpi_status_size), out(3)
        call mpi_init(error)
        call mpi_comm_dup(mpi_comm_world, comm, error)
        call mpi_file_open(comm, 'a', mpi_mode_create + mpi_mode_rdwr, mpi_info_null, file, error)
        call mpi_file_write(file, out, 3, mpi_integer, status, error)
        call describe(comm, status, file, out)
        print '(i1, i2, l2)', out(1:2), out(3) == mpi_mode_create + mpi_mode_rdwr
        call mpi_file_close(file, error)
        call mpi_finalize(error)
        end
    """
    part = build(in_c, "-c", name="part.c")
    assert run(build(in_fortran, part, name="whole.f90")).check().lines == ["2 3 T"] * 2
