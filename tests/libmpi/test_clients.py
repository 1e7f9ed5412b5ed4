"""conda-forge's packages that are built for MPICH, unchanged. `.ci/full clients` installs them."""

import os
from importlib.util import find_spec

import pytest

CLIENTS = ("h5py", "netCDF4", "petsc4py", "dolfinx")
if not os.environ.get("MPIAIO_REQUIRE_CLIENTS") and not all(map(find_spec, CLIENTS)):
    pytest.skip("it needs h5py, netCDF4, petsc4py and dolfinx for MPICH", allow_module_level=True)

pytestmark = pytest.mark.timeout(400)

# The communicator that the library gets is awaited before and after.
AROUND = """
import asyncio, sys
import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD.Dup()
assert comm.size == 3

async def total(value):
    return await comm.iallreduce(value)

def check_awaiting():
    assert MPI.get_vendor()[0] != "mpiaio" or asyncio.run(total(comm.rank)) == 3

check_awaiting()
{}
check_awaiting()
print("ok")
"""

PROGRAMS = {
    "h5py": """
import h5py
assert h5py.get_config().mpi
with h5py.File("data.h5", "w", driver="mpio", comm=comm) as file:
    rows = file.create_dataset("rows", (3, 1000), "f8")
    rows[comm.rank] = comm.rank
    columns = file.create_dataset("columns", (500, 3), "i8", chunks=(100, 3), compression="gzip")
    with columns.collective:
        columns[:, comm.rank] = np.arange(500) * comm.rank
with h5py.File("data.h5") as file:
    assert file["rows"][:].sum() == 3000
    assert (file["columns"][:] == np.outer(np.arange(500), np.arange(3))).all()
left_open = h5py.File("open.h5", "w", driver="mpio", comm=comm)
left_open.create_dataset("ranks", (3,), "i4")[comm.rank] = comm.rank
""",
    "netCDF4": """
import netCDF4
with netCDF4.Dataset("data.nc", "w", parallel=True, comm=comm, info=MPI.Info.Create()) as file:
    file.createDimension("x", 30)
    values = file.createVariable("values", "i4", ("x",))
    values.set_collective(True)
    values[10 * comm.rank : 10 * comm.rank + 10] = comm.rank
with netCDF4.Dataset("data.nc", parallel=True, comm=comm) as file:
    assert file["values"][:].tolist() == [0] * 10 + [1] * 10 + [2] * 10
""",
    "petsc4py": """
from petsc4py import PETSc
matrix = PETSc.Mat().createAIJ((300, 300), nnz=3, comm=comm)
for row in range(*matrix.getOwnershipRange()):
    columns = [column for column in (row - 1, row, row + 1) if 0 <= column < 300]
    matrix.setValues(row, columns, [2.5 if column == row else -1 for column in columns])
matrix.assemble()
solution, right = matrix.createVecs()
solution.set(1)
matrix.mult(solution, right)
for method, preconditioner in ("cg", "jacobi"), ("cg", "hypre"), ("preonly", "lu"):
    solver = PETSc.KSP().create(comm)
    solver.setOperators(matrix)
    solver.setType(method)
    solver.setTolerances(rtol=1e-12)
    solver.getPC().setType(preconditioner)
    if preconditioner == "lu":
        solver.getPC().setFactorSolverType("mumps")  # which is written in Fortran
    solution.set(0)
    solver.solve(right, solution)
    assert np.allclose(solution.array, 1), preconditioner
assert matrix.comm.tompi4py().Compare(comm) == MPI.CONGRUENT
""",
    "dolfinx": """
import ufl
from dolfinx import fem, io, mesh
from dolfinx.fem.petsc import LinearProblem
for cells in range(4, 24):  # this hangs unless constructors synchronize
    square = mesh.create_unit_square(comm, cells, cells)
space = fem.functionspace(square, ("Lagrange", 2))
exact = fem.Function(space)
exact.interpolate(lambda x: 1 + x[0] ** 2 + 2 * x[1] ** 2)
square.topology.create_connectivity(1, 2)
boundary = fem.locate_dofs_topological(space, 1, mesh.exterior_facet_indices(square.topology))
u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
problem = LinearProblem(
    ufl.dot(ufl.grad(u), ufl.grad(v)) * ufl.dx,
    -6 * v * ufl.dx,
    bcs=[fem.dirichletbc(exact, boundary)],
    petsc_options_prefix="poisson_",
    petsc_options={"ksp_type": "preonly", "pc_type": "lu"},
)
assert np.allclose(problem.solve().x.array, exact.x.array)
with io.XDMFFile(comm, "square.xdmf", "w") as file:
    file.write_mesh(square)
assert square.comm.allreduce(1) == 3
""",
}


@pytest.mark.parametrize("options", [["--mpi4py"], []], ids=["drop-in", "real mpi4py"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_runs(launch, client, options):
    result = launch(AROUND.format(PROGRAMS[client]), 3, options=options, timeout=300).check()
    assert (result.lines, result.stderr) == (["ok"] * 3, "")


def test_a_file_that_is_left_open_is_whole(launch, tmp_path):
    launch(AROUND.format(PROGRAMS["h5py"]), 3, options=["--mpi4py"]).check()
    read = "import h5py; print(h5py.File('open.h5')['ranks'][:].tolist())"
    assert launch(read, 1).check().lines == ["[0, 1, 2]"]


def test_clients_get_libmpi_without_the_launcher(launch):
    text = """
        import mpiaio
        mpiaio.replace_mpi4py()
        import h5py
        from petsc4py import PETSc
        from mpi4py import MPI
        with h5py.File("data.h5", "w", driver="mpio", comm=MPI.COMM_WORLD.Dup()) as file:
            file["size"] = PETSc.Vec().createMPI(5).getSize()
        print(MPI.get_vendor()[0], "libmpi.so.12.5" in open("/proc/self/maps").read())
    """
    assert launch(text, None).check().lines == ["mpiaio False"]
