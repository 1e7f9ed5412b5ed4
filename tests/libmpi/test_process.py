"""A compiled rank as a process: how it starts and ends, and what stays its own."""

import signal
import subprocess

import pytest
from compiling import C_PROLOGUE, in_main, need
from launching import BIN, LAUNCHER

from mpiaio.libmpi import INCLUDE

WHO = in_main('printf("%d of %d\\n", rank, size);')


def test_a_program_runs_alone_whatever_pythons_variables_say(build, run):
    result = run(build(WHO), None, env={"PYTHONHOME": "/nowhere", "PATH": "/nowhere"})
    assert (result.check().stdout, result.stderr) == ("0 of 1\n", "")


@pytest.fixture
def build_elsewhere(tmp_path):
    """Link a program to another library of the given name, which makes a world of one."""

    def build_elsewhere(soname):
        other, source = tmp_path / "other" / soname, tmp_path / "elsewhere.c"
        other.parent.mkdir()
        source.write_text("""
            int MPI_Init(void) { return 0; }
            int MPI_Finalize(void) { return 0; }
            int MPI_Comm_rank(int comm, int *rank) { return *rank = 0; }
            int MPI_Comm_size(int comm, int *size) { return !(*size = 1); }
            int PMPI_Get_version(void) { return 0; }
        """)
        library = ["-shared", "-fPIC", f"-Wl,-soname,{soname}", "-o", other]
        subprocess.run(["cc", source, *library], check=True)
        source.write_text(WHO)
        rpath = f"-Wl,--disable-new-dtags,-rpath,{other.parent},-z,now"
        subprocess.run(["cc", f"-I{INCLUDE}", source, other, rpath], cwd=tmp_path, check=True)
        return tmp_path / "a.out"

    return build_elsewhere


@pytest.mark.parametrize("soname", ["libmpi.so.12", "libmpich.so.12"])
def test_a_program_that_was_built_for_mpich_gets_libmpi_despite_its_rpath(
    build_elsewhere, run, soname
):
    program = build_elsewhere(soname)
    assert run(program, None).check().lines == ["0 of 1"]
    assert run(program).check().lines == ["0 of 2", "1 of 2"]
    assert run("sh", args=["-c", program]).check().lines == ["0 of 2", "1 of 2"]


def test_a_program_that_was_built_for_open_mpi_is_refused(build_elsewhere, run):
    result = run(build_elsewhere("libmpi.so.40"))
    assert (result.status, result.stdout) == (1, "")
    assert "libmpi.so.40" in result.stderr and "mpiaio-cc" in result.stderr


def test_cmake_finds_the_wrappers(start, run, tmp_path):
    for program in "cmake", "make", "c++", "gfortran":
        need(program)
    (tmp_path / "who.c").write_text(WHO)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.18)
        project(who C CXX Fortran)
        find_package(MPI 4 REQUIRED)
        if(NOT MPI_Fortran_HAVE_F90_MODULE OR NOT MPI_Fortran_HAVE_F77_HEADER)
          message(FATAL_ERROR "a Fortran interface is missing")
        endif()
        add_executable(who who.c)
        target_link_libraries(who MPI::MPI_C)
    """)
    wrappers = {"C": "cc", "CXX": "cxx", "Fortran": "fort"}
    options = [f"-DMPI_{name}_COMPILER={BIN}/mpiaio-{tool}" for name, tool in wrappers.items()]
    start("cmake", "-B", "out", *options).finish().check()
    start("cmake", "--build", "out").finish().check()
    assert run(tmp_path / "out/who").check().lines == ["0 of 2", "1 of 2"]


def test_a_wrapper_shows_its_command_and_names_a_missing_compiler(start):
    shown = start(BIN / "mpiaio-cc", "-show", "-c", "a b.c", env={"MPIAIO_CC": "gcc -m64"}).finish()
    assert shown.check().stdout == f"gcc -m64 -I{INCLUDE} -c 'a b.c'\n"
    missing = start(BIN / "mpiaio-fort", "a.f90", env={"MPIAIO_FC": "absent"}).finish()
    assert missing.status == 1 and "cannot run absent" in missing.stderr


def test_signals_locale_and_floating_point_traps_stay_the_programs(build, run):
    text = """
        #include <fenv.h>
        #include <locale.h>
        #include <signal.h>
        int main(void) {
            feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
            int traps = fegetexcept();
            struct sigaction before[32], after;
            for (int number = 1; number < 32; number++) sigaction(number, 0, &before[number]);
            MPI_Init(0, 0);
            MPI_Comm comm;
            MPI_Comm_split(WORLD, 0, 0, &comm);
            for (int number = 1; number < 32; number++) {
                sigaction(number, 0, &after);
                if (after.sa_handler != before[number].sa_handler) printf("signal %d\\n", number);
            }
            CHECK(fegetexcept() == traps && !strcmp(setlocale(LC_ALL, 0), "C"));
            return MPI_Finalize();
        }
    """
    program = build(C_PROLOGUE + text, "-D_GNU_SOURCE", "-lm")
    assert run(program, env={"LC_ALL": "C.UTF-8"}).check().stdout == ""


def test_ctrl_c_ends_a_program_that_waits(build, start):
    body = (
        'puts("ready"), fflush(stdout);\nMPI_Recv(0, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);'
    )
    program = start(build(in_main(body)), env={"MPIAIO_DEADLOCK_SECONDS": "0"})
    assert program.line() == "ready"
    program.signal(signal.SIGINT)
    assert program.finish().status == -signal.SIGINT


@pytest.mark.parametrize(
    ("ending", "status"),
    [("MPI_Abort(WORLD, 7)", 7), ("exit(3)", 3), ("fflush(stdout), *(volatile int *)0 = 0", 139)],
    ids=["abort", "exit", "crash"],
)
def test_a_failed_rank_is_named_and_its_output_is_kept(run_main, ending, status):
    result = run_main(f'if (rank) printf("last words"), {ending};\nMPI_Barrier(WORLD);')
    assert (result.status, result.stdout.strip()) == (status, "last words")
    assert "rank 1" in result.stderr


def test_waiting_for_a_rank_that_has_finished_is_an_error(run_main):
    result = run_main("if (rank) MPI_Recv(0, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);")
    assert result.status != 0
    assert "MPI_Recv at" in result.stderr and "rank 0" in result.stderr


def test_a_large_send_completes_while_its_receiver_computes(run_main):
    run_main(
        """
        static char data[1 << 24];
        MPI_Request request;
        if (rank) MPI_Irecv(data, sizeof data, MPI_BYTE, 0, 0, WORLD, &request);
        if (rank) while (access("sent", F_OK)) usleep(1000);
        if (rank) MPI_Wait(&request, MPI_STATUS_IGNORE);
        else MPI_Ssend(data, sizeof data, MPI_BYTE, 1, 0, WORLD), fclose(fopen("sent", "w"));
        """
    ).check()


def test_inquiries_work_before_the_start_and_after_the_end(build, run):
    text = """
        static void show(void) {
            int started, ended;
            MPI_Initialized(&started), MPI_Finalized(&ended), printf("%d%d ", started, ended);
        }
        int main(void) { atexit(show), show(), MPI_Init(0, 0), show(), MPI_Finalize(); }
    """
    assert run(build(C_PROLOGUE + text), None).check().stdout == "00 10 11 "


def test_an_exit_handler_can_open_an_encrypted_link(build, run):
    text = """
        static void finish(void) {
            int sum = 1;
            MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            printf("%d\\n", sum), MPI_Finalize();
        }
        int main(void) { atexit(finish), MPI_Init(0, 0); }
    """
    settings = {"MPIAIO_TRANSPORT": "tcp", "MPIAIO_ENCRYPT": "1"}
    assert run(build(C_PROLOGUE + text), 2, env=settings).check().lines == ["2", "2"]


def test_c_and_python_ranks_share_a_job(build, start, script):
    in_c = """
        MPI_Comm comm;
        double value = rank, total;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Allreduce(&value, &total, 1, MPI_DOUBLE, MPI_SUM, comm);
        MPI_Send(&total, 1, MPI_DOUBLE, 0, 0, comm);
    """
    in_python = """
        import numpy as np
        import mpiaio
        from mpiaio import MPI

        async def main(comm):
            value = np.array([10.0])
            await comm.Iallreduce(MPI.IN_PLACE, value)
            print((await comm.Irecv(value, 1)).Get_count(MPI.DOUBLE), value[0])
            try:
                await comm.Irecv(np.zeros(1, "i8"), 2)
            except MPI.Exception as error:
                print(error.Get_error_class() == MPI.ERR_TYPE)

        mpiaio.run(main(MPI.COMM_WORLD.Dup()))
    """
    job = start(*LAUNCHER, "-n", 1, script(in_python), ":", "-n", 2, build(in_main(in_c)))
    assert job.finish().check().lines == ["1 13.0", "True"]


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_library_works_on_a_communicator_that_python_awaits(build, launch, ranks):
    text = """
        #include <mpi.h>
        int start_receive(MPI_Comm comm, int *value) {
            MPI_Request request;
            MPI_Irecv(value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &request);
            return request;
        }
    """
    library = build(text, "-shared", "-fPIC", name="library.c")
    in_python = f"""
        import asyncio, ctypes
        import numpy as np
        from mpiaio import MPI

        async def main(comm):
            value = ctypes.c_int()
            handle = ctypes.CDLL("{library}").start_receive(comm.py2f(), ctypes.byref(value))
            send = comm.Isend(np.array([7], "i"), comm.size - 1 - comm.rank)
            await asyncio.gather(MPI.Request.f2py(handle), send)
            print(value.value)

        asyncio.run(main(MPI.COMM_WORLD.Dup()))
    """
    assert launch(in_python, ranks).check().lines == ["7"] * (ranks or 1)


def test_a_constructor_waits_for_all_members(run_main):
    run_main(
        """
        MPI_Comm comm;
        if (rank) usleep(200000), fclose(fopen("arrived", "w"));
        MPI_Dist_graph_create_adjacent(WORLD, 0, 0, MPI_UNWEIGHTED, 0, 0, MPI_UNWEIGHTED,
                                       MPI_INFO_NULL, 0, &comm);
        CHECK(!access("arrived", F_OK));
        """
    ).check()
