"""Jobs under srun, Hydra and Open MPI's launcher, and mpiaio-launch inside an allocation."""

import re
import sys
import textwrap
from pathlib import Path

import pytest
from clusters.needs import need_libpmix, need_programs
from compiling import compile_text, in_main
from launching import CHECKPOINT, CLIENT, wait_until

SRUN = ["srun", "--mpi=pmi2", "-N2", "-n4"]
SRUN_PMIX = ["srun", "--mpi=pmix", "-N2", "-n4"]
LAUNCHERS = {  # each with the fixture for it
    "pmi2": ("slurm", SRUN),
    "pmix": ("slurm", SRUN_PMIX),
    "hydra": ("hydra", ["mpiexec.hydra", "-n", "4"]),
    "openmpi": ("openmpi", ["mpiexec", "-n", "4"]),
}

WHO = """
    import os, subprocess, sys
    from mpiaio import MPI
    world = MPI.COMM_WORLD
    assert world.alltoall([world.rank] * world.size) == list(range(world.size))
    alone = "from mpiaio import MPI; assert MPI.COMM_WORLD.size == 1"
    subprocess.run([sys.executable, "-c", alone], check=True)
    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    name = os.getenv("SLURMD_NODENAME")
    sys.stdout.write(f"{world.rank} {world.size} {node.size} {name}\\n")  # in one piece
"""
ON_TWO_NODES = ["0 4 2 n1", "1 4 2 n1", "2 4 2 n2", "3 4 2 n2"]

NAMES = CLIENT + textwrap.dedent("""
    world = MPI.COMM_WORLD
    port = "a long port " * 100
    if world.rank == 0:
        time.sleep(0.3)
        run(client.publish(job, "a name", port))
    assert run(client.lookup(job, "a name", 30)) == port
    assert error_of(client.publish(job, "a name", "mine")).startswith("ERR_SERVICE")
    world.Barrier()
    if world.rank == 0:
        run(client.unpublish(job, "a name", port))
    world.Barrier()
    assert error_of(client.lookup(job, "a name")).startswith("ERR_NAME")
    if world.rank == world.size - 1:
        spawn("print('child on', os.getenv('SLURMD_NODENAME'))", host=sys.argv[1])
""")


@pytest.fixture(params=LAUNCHERS)
def under_pmi(request):
    if request.param == "pmix":
        need_libpmix()
    fixture, launcher = LAUNCHERS[request.param]
    cluster = request.getfixturevalue(fixture)
    cluster.launcher = launcher
    return cluster


def test_srun(slurm):
    result = slurm.run(*SRUN, "python", slurm.script(WHO)).check()
    assert (result.lines, result.stderr) == (ON_TWO_NODES, "")


def test_hydra(hydra):
    result = hydra.run("mpiexec.hydra", "-n", 3, "python", hydra.script(WHO)).check()
    assert (result.lines, result.stderr) == ([f"{rank} 3 3 None" for rank in range(3)], "")


def test_hydra_across_hosts(hydra, ssh_hosts):
    ssh_hosts.environment["PATH"] = hydra.environment["PATH"]
    launcher = ["mpiexec.hydra", "-hosts", "hostA,hostB", "-ppn", 2, "-n", 4]
    result = ssh_hosts.run(*launcher, "python", ssh_hosts.script(NAMES), "").check()
    assert result.lines == ["child on None"]


def test_failing_rank_ends_the_job(under_pmi):
    for action, words in [("1 / 0", "ZeroDivisionError"), ("os.kill(os.getpid(), 9)", "")]:
        script = under_pmi.script(f"""
            import os, time
            from mpiaio import MPI
            if MPI.COMM_WORLD.rank == 2:
                {action}
            time.sleep(600)
        """)
        result = under_pmi.run(*under_pmi.launcher, "python", script, timeout=30)
        assert result.status != 0
        assert words in result.stderr
        wait_until(lambda script=script: not under_pmi.is_running(script))


def test_gforker_which_ignores_requests_about_names(hydra):
    need_programs("mpiexec.gforker", path=hydra.environment["PATH"])
    result = hydra.run("mpiexec.gforker", "-n", 3, "python", hydra.script(WHO)).check()
    assert (result.lines, result.stderr) == ([f"{rank} 3 3 None" for rank in range(3)], "")


def test_rank_that_never_joins_ends_the_job(slurm):
    slurm.environment["MPIAIO_JOIN_TIMEOUT"] = "2"
    script = slurm.script("import os\nif os.environ['PMI_RANK'] != '1': from mpiaio import MPI")
    result = slurm.run(*SRUN, "python", script)
    assert result.status != 0
    assert "has not started MPI within 2 s" in result.stderr


def test_plain_srun_is_refused_unless_it_has_one_task(slurm):
    script = slurm.script(WHO)
    result = slurm.run("srun", "-n2", "python", script)
    assert (result.status, result.stdout) == (1, "")
    assert "srun --mpi=pmi2" in result.stderr
    assert slurm.run("srun", "-n1", "python", script).check().lines == ["0 1 1 n1"]


def test_launcher_takes_the_allocation(slurm):
    salloc = ["salloc", "--quiet", "-N2", "--ntasks-per-node=2"]
    assert slurm.run(*salloc, "mpiaio-launch", slurm.script(WHO)).check().lines == ON_TWO_NODES


@pytest.mark.parametrize("launcher", [SRUN, ["salloc", "-N2", "-n4", "mpiaio-launch"]])
def test_names_and_spawn_across_nodes(slurm, launcher):
    result = slurm.run(*launcher, "python", slurm.script(NAMES), "n1").check()
    assert result.lines == ["child on n1"]


def test_rank_waits_for_its_children_and_takes_their_failure(under_pmi):
    script = under_pmi.script("""
        import sys, time
        from mpiaio import MPI
        if parent := MPI.Comm.Get_parent():
            parent.Disconnect()
            time.sleep(2.5)
            sys.exit("the child got this far")
        MPI.COMM_WORLD.Spawn(sys.executable, [__file__]).Disconnect()
    """)
    result = under_pmi.run(*under_pmi.launcher, "python", script)
    assert result.status == 1 and "the child got this far" in result.stderr


def test_batch_script_of_the_manual(slurm):
    manual = (Path(__file__).parents[2] / "docs/clusters.md").read_text()
    (slurm.folder / "job.sh").write_text(re.search(r"```bash\n(#!.*?)```", manual, re.S)[1])
    slurm.script(WHO).rename(slurm.folder / "app.py")
    slurm.run("sbatch", "--wait", "--output=out", "job.sh").check()
    assert sorted((slurm.folder / "out").read_text().splitlines()) == ON_TWO_NODES


@pytest.mark.parametrize("how", [[], ["--signal=TERM"], ["--signal=TERM", "--batch"]])
def test_cancelled_batch_job_writes_its_checkpoint(slurm, how):
    script = slurm.script(CHECKPOINT.format(before="", after="time.sleep(1.5)"))
    options = ["--parsable", "--output=out", "-N2", "--ntasks-per-node=1"]
    job = slurm.run("sbatch", *options, "--wrap", f"exec mpiaio-launch {script}").check().stdout
    output = slurm.folder / "out"
    wait_until(lambda: output.exists() and output.read_text().count("ready") == 2, 60)
    slurm.run("scancel", *how, job.strip()).check()
    wait_until(lambda: not slurm.is_running(script), 60)
    assert output.read_text().count("saved after") == 2, output.read_text()


def test_launcher_in_a_batch_job(slurm):
    command = f"mpiaio-launch {slurm.script(WHO)}"
    options = ["--wait", "--output=out", "-N2", "--ntasks-per-node=2"]
    slurm.run("sbatch", *options, "--wrap", command).check()
    assert sorted((slurm.folder / "out").read_text().splitlines()) == ON_TWO_NODES


def test_a_c_program(under_pmi):
    body = """
        int total;
        MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, WORLD);
        printf("%d of %d: %d\\n", rank, size, total);
        /* libpmix's thread must not pass for one that could still send. */
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        if (rank == 0 && !MPI_Recv(&total, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE))
            return 1;
    """
    result = under_pmi.run(*under_pmi.launcher, compile_text(under_pmi.folder, in_main(body)))
    assert (result.check().lines, result.stderr) == ([f"{rank} of 4: 6" for rank in range(4)], "")


def test_surviving_a_death_is_refused(hydra):
    command = ["env", "MPIAIO_ON_FAILURE=continue", "mpiexec.hydra", "-n", 2, sys.executable]
    result = hydra.run(*command, "-c", "from mpiaio import MPI")
    assert result.status != 0
    assert "MPIAIO_ON_FAILURE=continue needs mpiaio-launch" in result.stderr
