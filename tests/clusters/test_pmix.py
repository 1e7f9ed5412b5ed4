"""Jobs under the two PMIx launchers. test_pmi.py has the cases that all launchers share."""

import ctypes
import sys

import pytest
from clusters.needs import need_libpmix
from launching import Running, is_alive, wait_until

from mpiaio.runtime.bootstrap import libpmix

SRUN = ["srun", "--mpi=pmix", "-N2", "-n4"]

TOUR = """
    import os, subprocess, sys
    early = dict(os.environ)
    from mpiaio import MPI
    world = MPI.COMM_WORLD
    rank = world.rank
    assert world.alltoall([rank] * 4) == [0, 1, 2, 3]
    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    facts = [rank, node.size, world.Get_attr(MPI.APPNUM), world.Get_attr(MPI.UNIVERSE_SIZE)]

    if rank == 0:
        MPI.Publish_name("name", "port")
    world.Barrier()
    try:
        facts.append(MPI.Lookup_name("name"))
    except MPI.Exception as error:
        facts.append("carries no names" in str(error) and "refused")
    world.Barrier()
    sys.stdout.write(" ".join(map(str, facts)) + "\\n")
    sys.stdout.flush()

    if rank == 1:
        alone = [sys.executable, "-c", "from mpiaio import MPI; assert MPI.COMM_WORLD.size == 1"]
        for env in (None, early):
            subprocess.run(alone, check=True, env=env)
    elif rank == 2:
        if not (pid := os.fork()):
            sys.exit(MPI.COMM_WORLD.size - 1)
        assert os.waitpid(pid, 0)[1] == 0
    elif rank == 3:
        text = "from mpiaio import MPI; MPI.Comm.Get_parent().send(MPI.COMM_WORLD.size, 0)"
        assert MPI.COMM_SELF.Spawn(sys.executable, ["-c", text], 2).recv(source=0) == 2
    else:
        try:
            world.recv(source=2)
        except MPI.ProcessFailed as error:
            assert "has finished" in str(error)
"""

ABORT = """
    import time
    from mpiaio import MPI
    if MPI.COMM_WORLD.rank == 1:
        MPI.COMM_WORLD.Abort(7)
    time.sleep(600)
"""


def test_srun(slurm):
    need_libpmix()
    result = slurm.run(*SRUN, "python", slurm.script(TOUR)).check()
    assert result.lines == ["0 2 0 4 port", "1 2 0 4 port", "2 2 0 4 refused", "3 2 0 4 refused"]
    assert result.stderr == ""
    assert slurm.run(*SRUN, "python", slurm.script(ABORT)).status == 7


def test_the_programs_of_a_single_task_do_not_take_its_rank(slurm):
    """As in the shell of `srun --pty bash`, which must outlive a program that fails."""
    need_libpmix()
    script = slurm.script("from mpiaio import MPI; print(MPI.COMM_WORLD.size); 1 / 0")
    command = f"python {script}; mpiaio-launch -n 2 python -c 'from mpiaio import MPI'; echo $?"
    assert slurm.run("srun", "--mpi=pmix", "-n1", "sh", "-c", command).stdout == "1\n0\n"


def test_open_mpi(openmpi):
    program = ["python", openmpi.script(TOUR)]
    result = openmpi.run("mpiexec", "-H", "localhost:6", "-n", 3, *program, ":", "-n", 1, *program)
    assert result.check().lines == [f"{rank} 4 {rank // 3} 6 port" for rank in range(4)]
    assert result.stderr == ""
    assert openmpi.run("mpiexec", "-n", 2, "python", openmpi.script(ABORT)).status == 7


def test_open_mpi_across_hosts_carries_names(openmpi, ssh_hosts):
    script = ssh_hosts.script("""
        from mpiaio import MPI
        world, port = MPI.COMM_WORLD, "a long port" * 80
        assert world.Split_type(MPI.COMM_TYPE_SHARED).size == 1

        def fails(call, *arguments):
            try:
                call(*arguments)
            except MPI.Exception as error:
                return error.Get_error_class()

        for owner in range(2):
            if world.rank == owner:
                MPI.Publish_name("name", port)
            assert MPI.Lookup_name("name", {"timeout": 30}) == port
            assert fails(MPI.Publish_name, "name", "mine") == MPI.ERR_SERVICE
            world.Barrier()
            if world.rank == owner:
                MPI.Unpublish_name("name", port)
            world.Barrier()
            assert fails(MPI.Lookup_name, "name") == MPI.ERR_NAME
            world.Barrier()
        for name in "abcdefgh":  # of two that publish at once, one succeeds
            errors = world.allgather(fails(MPI.Publish_name, name, str(world.rank)))
            assert errors.count(None) == 1 and MPI.Lookup_name(name) == str(errors.index(None))
    """)
    ssh_hosts.environment = openmpi.environment | {
        "MPIAIO_RUNTIME_DIR": "/tmp/run",
        "TMPDIR": "/tmp",
    }
    launcher = ["mpiexec", "-H", "hostA,hostB", "-n", 2, "--map-by", "node"]
    ssh_hosts.run(*launcher, sys.executable, script).check()


def test_the_nearer_of_two_launchers_makes_the_job(openmpi):
    size = ["python", "-c", "from mpiaio import MPI; print(MPI.COMM_WORLD.allreduce(1))"]
    outer, inner = ["mpiexec", "-n"], ["mpiaio-launch", "-n"]
    for _ in range(2):
        assert openmpi.run(*outer, 1, *inner, 2, *size).check().stdout.split() == ["2", "2"]
        outer, inner = inner, outer


def test_open_mpi_with_a_rank_that_is_late_or_a_policy_that_it_lacks(openmpi):
    script = openmpi.script("""
        import os, time
        time.sleep(600 * (os.environ["PMIX_RANK"] == "1"))
        from mpiaio import MPI
    """)
    for setting, words in [
        ("MPIAIO_JOIN_TIMEOUT=2", "has not started MPI within 2 s"),
        ("MPIAIO_ON_FAILURE=continue", "MPIAIO_ON_FAILURE=continue needs mpiaio-launch"),
    ]:
        result = openmpi.run("mpiexec", "-x", setting, "-n", 2, "python", script)
        assert result.status == 1 and words in result.stderr


@pytest.mark.parametrize("ending", ["pass", "world.Abort(7)"])
def test_a_launcher_that_is_stopped_holds_no_rank(openmpi, ending):
    script = openmpi.script(f"""
        import os, signal
        from pathlib import Path
        from mpiaio import MPI
        from mpiaio.runtime import process
        world = MPI.COMM_WORLD
        process.job()._client.seconds = 1
        Path("new").write_text(str(os.getpid()))
        os.kill(os.getppid(), signal.SIGSTOP)
        os.rename("new", "pid")
        {ending}
    """)
    openmpi.start("mpiexec", "-n", 1, "python", script)
    wait_until((openmpi.folder / "pid").exists, 30)
    wait_until(lambda: not is_alive(int((openmpi.folder / "pid").read_text())), 30)


def test_the_declarations_agree_with_the_header(tmp_path):
    include = need_libpmix()
    facts = {f"PMIX_{name}": value for name, value in vars(libpmix).items() if type(value) is int}
    for name, structure in [
        ("pmix_proc_t", libpmix.Proc),
        ("pmix_byte_object_t", libpmix.ByteObject),
        ("pmix_value_t", libpmix.Value),
        ("pmix_info_t", libpmix.Info),
        ("pmix_pdata_t", libpmix.PublishedData),
    ]:
        facts[f"sizeof({name})"] = ctypes.sizeof(structure)
        for field, _ in structure._fields_:
            facts[f"offsetof({name}, {field})"] = getattr(structure, field).offset
    checks = [f'_Static_assert({fact} == {value}, "{fact}");' for fact, value in facts.items()]
    source = tmp_path / "checks.c"
    source.write_text("\n".join(["#include <stddef.h>", "#include <pmix.h>", *checks]))
    Running(["cc", "-fsyntax-only", "-I", include, source]).finish().check()
