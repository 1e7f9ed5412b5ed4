"""Programs that import mpi4py, with and without the real package."""

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
import textwrap

import pytest
from launching import LAUNCHER
from mpi_checks import unavailable

FLAG = ["--mpi4py"]
needs_mpi4py = pytest.mark.skipif(
    importlib.util.find_spec("mpi4py") is None, reason="mpi4py is not installed"
)

HIDE_MPI4PY = """
import importlib.machinery
find = importlib.machinery.PathFinder.find_spec
importlib.machinery.PathFinder.find_spec = lambda name, *more: (
    None if name == "mpi4py" else find(name, *more)
)
"""


@pytest.fixture(params=[pytest.param("", marks=needs_mpi4py), HIDE_MPI4PY], ids=["real", "absent"])
def prepared(request):
    """Gives a program that sees the real mpi4py, or none."""
    return lambda text: request.param + textwrap.dedent(text)


def test_the_flag_gives_mpiaio_and_honours_rc(launch, prepared):
    program = """
        import os
        import mpi4py.rc
        mpi4py.rc.initialize = False
        from mpi4py import MPI
        import mpi4py.MPI
        import mpiaio.MPI

        assert MPI is mpi4py.MPI is mpiaio.MPI and not MPI.Is_initialized()
        MPI.Init()
        print(MPI.COMM_WORLD.allreduce(1), os.environ["PMI_RANK"], os.environ["PMI_SIZE"])
    """
    assert launch(prepared(program), options=FLAG).check().lines == ["2 0 2", "2 1 2"]


def test_without_the_flag_or_mpi4py_a_program_is_told_and_never_runs_alone(launch):
    program = """
        try:
            from mpi4py import MPI
        except Exception:
            pass
        print("running")
    """
    result = launch(HIDE_MPI4PY + textwrap.dedent(program))
    assert result.status != 0
    assert "add --mpi4py" in result.stderr
    assert "running" not in result.stdout


@needs_mpi4py
@pytest.mark.parametrize("first", ["", "import mpiaio.MPI"])
def test_without_the_flag_the_real_mpi4py_runs_on_libmpi(launch, first):
    program = f"""
        {first}
        from mpi4py import MPI
        import mpiaio.MPI

        comm = MPI.COMM_WORLD.Dup()
        ours = mpiaio.MPI.Comm.fromhandle(comm.handle)
        print(MPI is mpiaio.MPI, comm.allgather(comm.rank), ours.iallreduce(1).wait())
    """
    result = launch(program).check()
    assert (result.lines, result.stderr) == (["False [0, 1] 2"] * 2, "")


def test_replace_mpi4py_needs_no_flag_and_reaches_children(launch, prepared):
    program = """
        import subprocess, sys
        import mpiaio
        mpiaio.replace_mpi4py()
        mpiaio.replace_mpi4py()
        from mpi4py import MPI

        child = "from mpi4py import MPI; print(MPI.get_vendor()[0], MPI.COMM_WORLD.size)"
        subprocess.run([sys.executable, "-c", child], check=True)
        print("size", MPI.COMM_WORLD.size)
    """
    assert launch(prepared(program), ranks=None).check().lines == ["mpiaio 1", "size 1"]
    assert launch(prepared(program)).check().lines == ["mpiaio 1"] * 2 + ["size 2"] * 2


def test_a_native_program_survives_an_optional_import(launch):
    program = """
        from mpiaio import MPI
        try:
            import mpi4py.MPI
        except ImportError as error:
            print(error)
    """
    result = launch(HIDE_MPI4PY + textwrap.dedent(program), ranks=1)
    assert "add --mpi4py" in result.check().stdout


def test_replacing_too_late_is_an_error(launch):
    program = """
        import sys, types
        import mpiaio
        sys.modules["mpi4py.MPI"] = types.ModuleType("mpi4py.MPI")
        mpiaio.replace_mpi4py()
    """
    assert "loaded already" in launch(program, ranks=None).stderr


@pytest.mark.parametrize("options", [[], FLAG])
def test_the_users_sitecustomize_runs_and_mpi_is_not_imported(launch, script, tmp_path, options):
    script("import sys; sys.customized = True", "sitecustomize.py")
    program = """
        import sys, heapq, sitecustomize
        print(sys.customized, "mpiaio.MPI" in sys.modules, sitecustomize.__file__)
    """
    result = launch(program, ranks=1, options=options, env={"PYTHONPATH": str(tmp_path)})
    assert result.check().lines == [f"True False {tmp_path / 'sitecustomize.py'}"]


def test_environment_variables_override_rc(launch):
    program = "from mpi4py import MPI; print(MPI.Is_initialized())"
    result = launch(program, ranks=1, options=FLAG, env={"MPI4PY_RC_INITIALIZE": "no"})
    assert result.check().lines == ["False"]


@needs_mpi4py
def test_mpi4pys_own_python_parts_run(start, script):
    program = script("""
        import ctypes
        import numpy
        from mpi4py import MPI
        from mpi4py.futures import MPICommExecutor
        from mpi4py.util import dtlib, pkl5

        world = pkl5.Intracomm(MPI.COMM_WORLD)
        assert world.allgather(world.rank) == [0, 1, 2]
        side = min(world.rank, 1)
        inter = pkl5.Intercomm(world.Split(side).Create_intercomm(0, world, 1 - side))
        assert inter.allgather(world.rank) == ([0] if side else [1, 2])
        assert inter.bcast("x", 0 if side else MPI.ROOT) == ("x" if side else None)
        assert dtlib.from_numpy_dtype(numpy.dtype("i4,f8")).size == 12
        assert MPI._sizeof(MPI.Comm) == 4
        assert ctypes.c_uint32.from_address(MPI._addressof(inter)).value == MPI._handleof(inter)
        with MPICommExecutor() as pool:
            if pool is not None:
                print(sum(pool.map(abs, range(-4, 0))), flush=True)
        if world.rank == 0:
            raise SystemExit(3)
        world.recv()
    """)
    command = [*LAUNCHER, *FLAG, "-n", 3, sys.executable, "-m", "mpi4py", program]
    result = start(*command).finish()
    assert (result.status, result.lines) == (3, ["10"]), result.stderr


def test_an_extension_that_is_linked_to_another_mpi_is_refused(launch, tmp_path):
    if shutil.which("cc") is None:
        unavailable("it needs a C compiler named cc")

    def compile_library(name, source, *more):
        command = ["cc", "-shared", "-fPIC", "-o", tmp_path / name, "-xc", "-", *more]
        subprocess.run(command, input=source, text=True, check=True, timeout=60)

    compile_library("libmpi.so", "int MPI_Init(void) { return 0; }", "-Wl,-soname,libmpi.so.40")
    source = "int MPI_Init(void); int PyInit_solver(void) { return MPI_Init(); }"
    name = "solver" + sysconfig.get_config_var("EXT_SUFFIX")
    compile_library(name, source, f"-L{tmp_path}", "-lmpi")
    result = launch("import solver", ranks=1, options=FLAG)
    assert "ImportError: solver is linked to libmpi.so.40. mpiaio stands in" in result.stderr


@pytest.mark.parametrize(
    ("ranks", "options", "first"),
    [(1, FLAG, "pass"), (None, [], "import mpiaio; mpiaio.replace_mpi4py()")],
)
def test_spawned_children_get_the_drop_in(launch, ranks, options, first):
    child = "from mpi4py import MPI; MPI.Comm.Get_parent().send(MPI.get_vendor()[0], 0)"
    program = f"""
        {first}
        import sys
        from mpi4py import MPI
        print(MPI.COMM_SELF.Spawn(sys.executable, ["-c", {child!r}]).recv())
    """
    assert launch(program, ranks=ranks, options=options).check().lines == ["mpiaio"]


def test_a_killed_worker_of_a_pool_ends_the_job(start, script):
    program = script("""
        import signal
        from mpi4py.futures import MPIPoolExecutor

        if __name__ == "__main__":
            with MPIPoolExecutor(2) as pool:
                pool.submit(signal.raise_signal, signal.SIGKILL).result()
    """)
    result = start(*LAUNCHER, *FLAG, "-n", 1, program).finish()
    assert result.status and "was killed by SIGKILL" in result.stderr


def test_a_daemon_thread_may_listen_to_a_rank_that_finishes(start, script):
    program = script("""
        import threading
        from mpi4py import MPI

        if MPI.COMM_WORLD.rank == 0:
            listener = threading.Thread(target=MPI.COMM_WORLD.recv, args=(None, 1), daemon=True)
            listener.start()
            listener.join()
            print("went on")
    """)
    assert start(*LAUNCHER, *FLAG, "-n", 2, program).finish().check().lines == ["went on"]
