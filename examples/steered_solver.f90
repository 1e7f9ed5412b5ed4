! Relaxes Poisson's equation on a line, under the orders of world rank 0: see steer.py.
program steered_solver
  use mpi
  implicit none
  integer, parameter :: cells = 32, controller = 0  ! cells on each rank
  integer :: solvers, rank, ranks, left, right, sweep, ierror
  double precision :: orders(2)  ! the relaxation factor, and how many sweeps to make: 0 to stop
  double precision :: u(0:cells + 1), source, own, largest

  call MPI_Init(ierror)
  call MPI_Comm_split(MPI_COMM_WORLD, 1, 0, solvers, ierror)
  call MPI_Comm_rank(solvers, rank, ierror)
  call MPI_Comm_size(solvers, ranks, ierror)
  left = merge(rank - 1, MPI_PROC_NULL, rank > 0)
  right = merge(rank + 1, MPI_PROC_NULL, rank < ranks - 1)
  u = 0
  source = 1d0 / (cells * ranks + 1)**2

  do
    call MPI_Bcast(orders, 2, MPI_DOUBLE_PRECISION, controller, MPI_COMM_WORLD, ierror)
    if (orders(2) == 0) exit
    do sweep = 1, nint(orders(2))
      call relax(1)
      call relax(2)
    end do
    own = maxval(abs(u(0:cells - 1) - 2 * u(1:cells) + u(2:cells + 1) + source)) / source
    call MPI_Reduce(own, largest, 1, MPI_DOUBLE_PRECISION, MPI_MAX, controller, MPI_COMM_WORLD, &
                    ierror)
  end do

  call MPI_Gatherv(u(1), cells, MPI_DOUBLE_PRECISION, u, [0], [0], MPI_DOUBLE_PRECISION, &
                   controller, MPI_COMM_WORLD, ierror)
  call MPI_Comm_free(solvers, ierror)
  call MPI_Finalize(ierror)

contains

  ! Update every second cell, and then the halos.
  subroutine relax(first)
    integer, intent(in) :: first
    integer :: i
    do i = first, cells, 2
      u(i) = u(i) + orders(1) * ((u(i - 1) + u(i + 1) + source) / 2 - u(i))
    end do
    call MPI_Sendrecv(u(cells), 1, MPI_DOUBLE_PRECISION, right, 0, u(0), 1, MPI_DOUBLE_PRECISION, &
                      left, 0, solvers, MPI_STATUS_IGNORE, ierror)
    call MPI_Sendrecv(u(1), 1, MPI_DOUBLE_PRECISION, left, 0, u(cells + 1), 1, &
                      MPI_DOUBLE_PRECISION, right, 0, solvers, MPI_STATUS_IGNORE, ierror)
  end subroutine

end program
