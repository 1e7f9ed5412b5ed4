"""A C and a Fortran program under a PMPI tool, which sees their calls and no others."""

import pytest

from mpiaio.libmpi.generate.c import prototype
from mpiaio.libmpi.table import signatures


def tool_source():
    """It wraps every call, and prints the name of each."""
    lines = ["#include <mpi.h>", "#include <stdio.h>"]
    for each in signatures():
        if each.language != "fortran" and "unsupported" not in each.flags:
            arguments = ", ".join(parameter.name for parameter in each.parameters)
            lines += [
                f'{prototype(each)} {{ puts("{each.name}"); return P{each.name}({arguments}); }}'
            ]
    return "\n".join(lines)


CALLS = "Init Comm_dup Allreduce Irecv Send Wait File_open File_write_all File_close Finalize"

IN_C = """
#include <mpi.h>

int main(void) {
    MPI_Comm comm;
    MPI_Request request;
    MPI_File file;
    int rank, one = 1, total, got;
    MPI_Init(0, 0);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, comm);
    MPI_Irecv(&got, 1, MPI_INT, 1 - rank, 0, comm, &request);
    MPI_Send(&total, 1, MPI_INT, 1 - rank, 0, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_all(file, &got, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    return MPI_Finalize();
}
"""

IN_FORTRAN = """
program profiled
  use mpi
  integer :: comm, request, file, rank, total, got, error
  call mpi_init(error)
  call pmpi_comm_rank(mpi_comm_world, rank, error)
  call mpi_comm_dup(mpi_comm_world, comm, error)
  call mpi_allreduce(1, total, 1, mpi_integer, mpi_sum, comm, error)
  call mpi_irecv(got, 1, mpi_integer, 1 - rank, 0, comm, request, error)
  call mpi_send(total, 1, mpi_integer, 1 - rank, 0, comm, error)
  call mpi_wait(request, mpi_status_ignore, error)
  call mpi_file_open(comm, 'data  ', mpi_mode_create + mpi_mode_wronly, mpi_info_null, file, error)
  call mpi_file_write_all(file, got, 1, mpi_integer, mpi_status_ignore, error)
  call mpi_file_close(file, error)
  call mpi_finalize(error)
end program
"""


@pytest.mark.parametrize("is_preloaded", [False, True], ids=["linked", "preloaded"])
@pytest.mark.parametrize(("name", "text"), [("a.c", IN_C), ("a.f90", IN_FORTRAN)], ids=["C", "f90"])
def test_a_tool_sees_the_programs_calls(build, run, tmp_path, name, text, is_preloaded):
    tool = build(tool_source(), "-shared", "-fPIC", name="tool.c")
    if is_preloaded:
        result = run(build(text, name=name), options=["-x", f"LD_PRELOAD={tool}"])
    else:
        result = run(build(text, "-Wl,--no-as-needed", tool, name=name))
    seen = [line for line in result.check().lines if not line.endswith(("_c2f", "_f2c"))]
    assert seen == sorted([f"MPI_{call}" for call in CALLS.split()] * 2)
    assert (tmp_path / "data").read_bytes() == (2).to_bytes(4, "little")
