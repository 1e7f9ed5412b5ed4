"""A process that another launcher calls one of several is never a silent world of one."""

import sys

import pytest
from launching import LAUNCHER

WHO = "from mpiaio import MPI; print(MPI.COMM_WORLD.size)"
WITHOUT_LIBPMIX = "PMIX_RANK=0 PMIX_NAMESPACE=job PMIX_SERVER_URI4=none MPIAIO_LIBPMIX=/no/such.so"


def variables(text):
    return dict(word.split("=") for word in text.split())


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("PMI_RANK=0 PMI_SIZE=4", "a PMI launcher"),
        ("PMI_RANK=1 PMI_SIZE=4 PMI_FD=99", "a PMI launcher"),
        ("PMI_PORT=localhost:1 PMI_ID=0", "-pmi-port"),
        ("PMIX_RANK=0 PMIX_NAMESPACE=job", "a PMIx launcher"),
        ("PMIX_RANK=2 SLURM_STEP_NUM_TASKS=1", "a PMIx launcher"),
        ("PMIX_RANK=0 SLURM_STEP_NUM_TASKS=2", "srun --mpi=pmi2"),
        ("SLURM_PROCID=3 SLURM_NTASKS=4", "srun --mpi=pmi2"),
        ("OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1", "Open MPI"),
        ("FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2", "Flux"),
        ("ALPS_APP_PE=0", "aprun"),
        ("PALS_RANKID=1", "mpiexec --pmi=pmix"),
        ("JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=6", "jsrun"),
        ("MV2_COMM_WORLD_RANK=0 MV2_COMM_WORLD_SIZE=2", "MVAPICH"),
    ],
)
def test_one_of_several_stops_with_advice(launch, text, name):
    result = launch(WHO, None, env=variables(text))
    assert (result.status, result.stdout) == (1, "")
    assert name in result.stderr and "use `" in result.stderr


@pytest.mark.parametrize("library", ["/no/such.so", "libm.so.6"])
def test_a_missing_libpmix_names_the_setting(launch, library):
    result = launch(WHO, None, env=variables(f"{WITHOUT_LIBPMIX} MPIAIO_LIBPMIX={library}"))
    assert (result.status, result.stdout) == (1, "")
    assert library in result.stderr and "set MPIAIO_LIBPMIX to its path" in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "SLURM_JOB_ID=1 SLURM_PROCID=0 SLURM_NTASKS=8",  # a batch script
        "PMI_RANK=0 PMI_SIZE=1",
        "PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0",
        "OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1",
        "PMIX_RANK=3 MPIAIO_SINGLETON=1",
        f"{WITHOUT_LIBPMIX} OMPI_COMM_WORLD_SIZE=1",
        f"{WITHOUT_LIBPMIX} OMPI_COMM_WORLD_SIZE=2 MPIAIO_SINGLETON=1",
    ],
)
def test_single_process_is_a_world_of_one(launch, text):
    result = launch(WHO, None, env=variables(text)).check()
    assert (result.stdout, result.stderr) == ("1\n", "")


def test_children_of_a_rank_ignore_its_variables_but_not_a_new_launchers(start, script):
    path = script(f"""
        import os, subprocess, sys
        early = {{name: value for name, value in os.environ.items() if name != "MPIAIO_JOIN"}}
        from mpiaio import MPI
        for env in (None, early, os.environ | {{"PMIX_NAMESPACE": "another"}}):
            status = subprocess.run([sys.executable, "-c", {WHO!r}], env=env).returncode
            print("status", status)
    """)
    job = start(*LAUNCHER, "-n", 2, "-x", "PMIX_RANK=1", sys.executable, path)
    assert job.finish().check().lines == ["1"] * 4 + ["status 0"] * 4 + ["status 1"] * 2


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        ({"SLURM_STEP_NUM_TASKS": "2"}, "srun --mpi=pmi2"),
        ({"OMPI_COMM_WORLD_SIZE": "2"}, "mpiaio-launch -n"),
        ({"PMI_PORT": "x:1"}, "leave out -pmi-port"),
    ],
)
def test_a_launch_of_ours_hides_the_variables_that_stop_plain_python(launch, env, advice):
    text = "from mpiaio import MPI; print(MPI.COMM_WORLD.size)"
    result = launch(text, None, env=env)
    assert (result.status, result.stdout) == (1, "")
    assert advice in result.stderr
    assert launch(text, 2, env=env).check().lines == ["2", "2"]
